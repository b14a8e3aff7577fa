//! State shared between threads, in place of `std::sync`.
//!
//! In simulation each operation here is a point where another thread may run, and a thread that
//! blocks lets virtual time pass.
//!
//! The locks are never poisoned, so `lock` returns the guard itself. A simulated crash unwinds
//! threads wherever they stand, and would otherwise poison what a test shares between its hosts.

pub mod atomic;
mod condvar;
mod contention;
mod host_local;
pub mod mpsc;
mod mutex;
pub(crate) mod primitive;
mod rwlock;

pub use std::sync::{Arc, Weak};

pub use condvar::{Condvar, WaitTimeoutResult};
pub use host_local::HostLocal;
pub use mutex::{Mutex, MutexGuard};
pub use rwlock::{RwLock, RwLockReadGuard, RwLockWriteGuard};

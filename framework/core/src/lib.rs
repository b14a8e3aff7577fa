//! A Netty-style network framework whose programs also run, unchanged, in a deterministic simulator.

mod error;
pub mod platform;
pub mod random;
pub mod sync;
pub mod thread;
pub mod time;
mod unwind;

pub use error::{Blame, Error, ErrorKind, Result};

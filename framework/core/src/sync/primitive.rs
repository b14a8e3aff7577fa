//! The primitives under [`crate::sync`]: std's, or loom's under `cfg(loom)`. loom sees no others.

#![allow(clippy::disallowed_types)]

#[cfg(not(loom))]
pub(crate) use std::sync::{Mutex, MutexGuard, RwLock, RwLockReadGuard, RwLockWriteGuard, atomic};

#[cfg(loom)]
pub(crate) use loom::sync::{Mutex, MutexGuard, RwLock, RwLockReadGuard, RwLockWriteGuard, atomic};

/// Declares a constructor that is `const`, except on loom's types, which cannot be.
macro_rules! constructor {
    ($(#[$doc:meta])* $visibility:vis fn $($rest:tt)*) => {
        #[cfg(not(loom))]
        $(#[$doc])* $visibility const fn $($rest)*
        #[cfg(loom)]
        $(#[$doc])* $visibility fn $($rest)*
    };
}

/// Declares a thread-local of the OS thread, or of loom's thread.
macro_rules! per_thread {
    (static $name:ident: $type:ty = $value:expr;) => {
        #[cfg(not(loom))]
        std::thread_local!(static $name: $type = const { $value });
        #[cfg(loom)]
        loom::thread_local!(static $name: $type = $value);
    };
}

pub(crate) use {constructor, per_thread};

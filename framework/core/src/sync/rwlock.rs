//! Many readers or one writer.

#![allow(clippy::disallowed_types)]

use std::fmt;
use std::sync::PoisonError;

use super::contention::{Contention, Release, impl_guard};
use super::primitive::{self, constructor};
use crate::platform::Wait;

/// A lock that many may hold to read, or one to write. It is not fair, and never poisoned.
#[derive(Default)]
pub struct RwLock<T> {
    inner: primitive::RwLock<T>,
    contention: Contention,
}

/// Shared access to an [`RwLock`]'s value, until dropped.
#[must_use = "the lock is released when the guard is dropped"]
pub struct RwLockReadGuard<'a, T> {
    inner: primitive::RwLockReadGuard<'a, T>,
    _release: Release<'a>,
}

/// Exclusive access to an [`RwLock`]'s value, until dropped.
#[must_use = "the lock is released when the guard is dropped"]
pub struct RwLockWriteGuard<'a, T> {
    inner: primitive::RwLockWriteGuard<'a, T>,
    _release: Release<'a>,
}

impl_guard!(RwLockReadGuard);
impl_guard!(mut RwLockWriteGuard);

impl<T> RwLock<T> {
    constructor! {
        /// An unlocked lock.
        pub fn new(value: T) -> Self {
            Self { inner: primitive::RwLock::new(value), contention: Contention::new() }
        }
    }

    /// Blocks until there is no writer.
    #[track_caller]
    pub fn read(&self) -> RwLockReadGuard<'_, T> {
        let wait = Wait::new("a read lock");
        let inner = self.contention.acquire(wait, || self.inner.read(), || self.inner.try_read());
        RwLockReadGuard { inner, _release: Release(&self.contention) }
    }

    /// Blocks until there is no reader and no writer.
    #[track_caller]
    pub fn write(&self) -> RwLockWriteGuard<'_, T> {
        let wait = Wait::new("a write lock");
        let inner = self.contention.acquire(wait, || self.inner.write(), || self.inner.try_write());
        RwLockWriteGuard { inner, _release: Release(&self.contention) }
    }

    /// The value.
    pub fn into_inner(self) -> T {
        self.inner.into_inner().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<T: fmt::Debug> fmt::Debug for RwLock<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inner.fmt(f)
    }
}

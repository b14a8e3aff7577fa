//! Mutual exclusion.

#![allow(clippy::disallowed_types)]

use std::fmt;
use std::sync::PoisonError;

use super::contention::{Contention, Release, acquired, impl_guard};
use super::primitive::{self, constructor};
use crate::platform::{self, Wait};

/// A lock around a value. It is not fair, and never poisoned.
///
/// ```
/// let total = tickwire::sync::Mutex::new(0);
/// *total.lock() += 1;
/// assert_eq!(total.into_inner(), 1);
/// ```
#[derive(Default)]
pub struct Mutex<T> {
    inner: primitive::Mutex<T>,
    contention: Contention,
}

/// Access to a [`Mutex`]'s value, until dropped.
#[must_use = "the mutex is unlocked when the guard is dropped"]
pub struct MutexGuard<'a, T> {
    inner: primitive::MutexGuard<'a, T>,
    _release: Release<'a>,
    pub(super) mutex: &'a Mutex<T>,
}

impl_guard!(mut MutexGuard);

impl<T> Mutex<T> {
    constructor! {
        /// An unlocked mutex.
        pub fn new(value: T) -> Self {
            Self { inner: primitive::Mutex::new(value), contention: Contention::new() }
        }
    }

    /// Blocks until the lock is free, and takes it.
    #[inline]
    #[track_caller]
    pub fn lock(&self) -> MutexGuard<'_, T> {
        let wait = Wait::new("a mutex");
        self.guard(self.contention.acquire(wait, || self.inner.lock(), || self.inner.try_lock()))
    }

    /// Takes the lock if it is free.
    pub fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        platform::preempt();
        acquired(self.inner.try_lock()).map(|inner| self.guard(inner))
    }

    /// The value, with no locking, since the borrow is exclusive.
    pub fn get_mut(&mut self) -> &mut T {
        self.inner.get_mut().unwrap_or_else(PoisonError::into_inner)
    }

    /// The value.
    pub fn into_inner(self) -> T {
        self.inner.into_inner().unwrap_or_else(PoisonError::into_inner)
    }

    #[inline]
    fn guard<'a>(&'a self, inner: primitive::MutexGuard<'a, T>) -> MutexGuard<'a, T> {
        MutexGuard { inner, _release: Release(&self.contention), mutex: self }
    }
}

impl<T: fmt::Debug> fmt::Debug for Mutex<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inner.fmt(f)
    }
}

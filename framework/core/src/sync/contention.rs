//! Waiting for a lock.
//!
//! Real threads wait in the lock itself. Simulated threads share one OS thread, where that would
//! stop the holder too, so they park, and are listed here for the holder to wake.

use std::cell::RefCell;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{LockResult, PoisonError, TryLockError, TryLockResult};
use std::task::Waker;

use crate::platform::{self, Wait};

thread_local! {
    /// The parked threads of this OS thread, oldest first, with the address of their lock.
    static PARKED: RefCell<Vec<(usize, Waker)>> = const { RefCell::new(Vec::new()) };
}

/// Whether a simulated thread is parked on a lock. Only threads of one OS thread ever set it.
#[derive(Default)]
pub(super) struct Contention(AtomicBool);

/// Wakes the lock's waiters when dropped. Guards declare it after the lock's own guard.
pub(super) struct Release<'a>(pub(super) &'a Contention);

impl Contention {
    pub(super) const fn new() -> Self {
        Self(AtomicBool::new(false))
    }

    #[inline]
    pub(super) fn acquire<G>(
        &self,
        wait: Wait,
        lock: impl FnOnce() -> LockResult<G>,
        try_lock: impl Fn() -> TryLockResult<G>,
    ) -> G {
        if cfg!(loom) || !platform::is_entered() {
            return lock().unwrap_or_else(PoisonError::into_inner);
        }
        platform::preempt();
        loop {
            match acquired(try_lock()) {
                Some(guard) => return guard,
                None => self.park(wait),
            }
        }
    }

    #[cold]
    fn park(&self, wait: Wait) {
        let spawner = platform::current().spawner;
        let waiter = (self.address(), spawner.unparker());
        self.0.store(true, Ordering::Relaxed);
        PARKED.with_borrow_mut(|parked| parked.push(waiter));
        spawner.park_for_lock(wait);
    }

    /// All of them race for the lock, so the schedule picks the winner, as the kernel's would.
    #[cold]
    fn wake_all(&self) {
        self.0.store(false, Ordering::Relaxed);
        let waiters: Vec<_> = PARKED.with_borrow_mut(|parked| {
            parked.extract_if(.., |(lock, _)| *lock == self.address()).collect()
        });
        waiters.into_iter().for_each(|(_, waiter)| waiter.wake());
    }

    fn address(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }
}

impl Drop for Release<'_> {
    #[inline]
    fn drop(&mut self) {
        if self.0.0.load(Ordering::Relaxed) {
            self.0.wake_all();
        }
    }
}

#[inline]
pub(super) fn acquired<G>(attempt: TryLockResult<G>) -> Option<G> {
    match attempt {
        Ok(guard) => Some(guard),
        Err(TryLockError::Poisoned(poisoned)) => Some(poisoned.into_inner()),
        Err(TryLockError::WouldBlock) => None,
    }
}

/// Makes a guard with a field `inner` dereference, and print, as the value that it guards.
macro_rules! impl_guard {
    ($guard:ident) => {
        impl<T> std::ops::Deref for $guard<'_, T> {
            type Target = T;

            #[inline]
            fn deref(&self) -> &T {
                &self.inner
            }
        }

        impl<T: std::fmt::Debug> std::fmt::Debug for $guard<'_, T> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                T::fmt(self, f)
            }
        }
    };
    (mut $guard:ident) => {
        impl_guard!($guard);

        impl<T> std::ops::DerefMut for $guard<'_, T> {
            #[inline]
            fn deref_mut(&mut self) -> &mut T {
                &mut self.inner
            }
        }
    };
}

pub(super) use impl_guard;

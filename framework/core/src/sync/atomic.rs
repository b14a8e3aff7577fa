//! Atomics, in place of `std::sync::atomic`. Each method is std's method of the same name.
//!
//! The simulator interleaves them but does not reorder them; that is loom's job.

use std::fmt;
pub use std::sync::atomic::Ordering;

use super::primitive::{self, constructor};
use crate::platform::preempt;

macro_rules! updates {
    ($value:ty: $($method:ident),*) => {$(
        #[doc = concat!("As std's `", stringify!($method), "`. Returns the previous value.")]
        #[inline]
        pub fn $method(&self, value: $value, order: Ordering) -> $value {
            preempt();
            self.0.$method(value, order)
        }
    )*};
}

macro_rules! atomic {
    ($name:ident($value:ty): $($extra:ident),*) => {
        #[doc = concat!("A `", stringify!($value), "` that threads can share.")]
        #[derive(Default)]
        pub struct $name(primitive::atomic::$name);

        impl $name {
            constructor! {
                /// An atomic that holds `value`.
                pub fn new(value: $value) -> Self {
                    Self(primitive::atomic::$name::new(value))
                }
            }

            /// Reads the value.
            #[inline]
            pub fn load(&self, order: Ordering) -> $value {
                preempt();
                self.0.load(order)
            }

            /// Writes the value.
            #[inline]
            pub fn store(&self, value: $value, order: Ordering) {
                preempt();
                self.0.store(value, order);
            }

            /// Writes `new` if the value is `current`. Returns the previous value either way.
            #[inline]
            pub fn compare_exchange(
                &self,
                current: $value,
                new: $value,
                success: Ordering,
                failure: Ordering,
            ) -> Result<$value, $value> {
                preempt();
                self.0.compare_exchange(current, new, success, failure)
            }

            /// Writes what `update` makes of the value, unless that is `None`. Returns the
            /// previous value either way.
            #[inline]
            pub fn fetch_update(
                &self,
                set: Ordering,
                fetch: Ordering,
                update: impl FnMut($value) -> Option<$value>,
            ) -> Result<$value, $value> {
                preempt();
                self.0.fetch_update(set, fetch, update)
            }

            /// The value.
            pub fn into_inner(self) -> $value {
                self.0.into_inner()
            }

            updates!($value: swap, fetch_and, fetch_or, fetch_xor $(, $extra)*);
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    };
}

macro_rules! integers {
    ($($name:ident($value:ty)),*) => {
        $(atomic!($name($value): fetch_add, fetch_sub, fetch_max, fetch_min);)*
    };
}

atomic!(AtomicBool(bool):);
integers!(AtomicU8(u8), AtomicU16(u16), AtomicU32(u32), AtomicU64(u64), AtomicUsize(usize));
integers!(AtomicI32(i32), AtomicI64(i64), AtomicIsize(isize));

/// Relaxed access that is no preemption point: for a value that is written under a lock, where the
/// simulator must not switch, and read in every turn of a loop.
impl AtomicU64 {
    #[inline]
    pub(crate) fn peek(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }

    #[inline]
    pub(crate) fn poke(&self, value: u64) {
        self.0.store(value, Ordering::Relaxed);
    }
}

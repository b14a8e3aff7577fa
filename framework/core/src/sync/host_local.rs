//! Storage for each process of the platform.

use std::any::Any;
use std::fmt;

use super::{Arc, Mutex};
use crate::platform;

/// A static with a value for each process, in place of `std::sync::LazyLock`.
///
/// In production there is one value. In simulation each host has its own, which is lost when its
/// process ends; a plain static would be shared by all hosts, and outlive crashes and runs.
///
/// ```
/// # use tickwire::sync::{HostLocal, Mutex};
/// static SESSIONS: HostLocal<Mutex<Vec<u32>>> = HostLocal::new(Mutex::default);
///
/// SESSIONS.get().lock().push(7);
/// assert_eq!(*SESSIONS.get().lock(), [7]);
/// ```
pub struct HostLocal<T> {
    make: fn() -> T,
    /// Gives each static an address of its own, and has clippy object to a `const` of this type.
    _identity: std::sync::atomic::AtomicBool,
}

type Slot = Arc<Mutex<Option<Arc<dyn Any + Send + Sync>>>>;

/// One process's values, under the addresses of their statics. Each has a lock of its own, so that
/// making one can use another.
#[derive(Default)]
struct Slots(Mutex<Vec<(usize, Slot)>>);

impl<T: Send + Sync + 'static> HostLocal<T> {
    /// Each process calls `make` once, at its first use.
    pub const fn new(make: fn() -> T) -> Self {
        Self { make, _identity: std::sync::atomic::AtomicBool::new(false) }
    }

    /// The calling process's value.
    pub fn get(&'static self) -> Arc<T> {
        let slot = self.slot();
        let value = slot.lock().get_or_insert_with(|| Arc::new((self.make)())).clone();
        value.downcast().expect("a static has one type")
    }

    fn slot(&'static self) -> Slot {
        let address = std::ptr::from_ref(self).addr();
        let slots = platform::current().spawner.process().get::<Slots>();
        let mut slots = slots.0.lock();
        let place = slots.iter().position(|(key, _)| *key == address).unwrap_or_else(|| {
            slots.push((address, Slot::default()));
            slots.len() - 1
        });
        slots[place].1.clone()
    }
}

impl<T> fmt::Debug for HostLocal<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HostLocal").finish_non_exhaustive()
    }
}

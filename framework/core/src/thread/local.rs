//! Storage for each thread of the platform.

use std::any::Any;
use std::cell::RefCell;
use std::fmt;
use std::rc::Rc;

use crate::platform::with_thread_state;

/// A static with a value for each thread, in place of `std::thread_local!`, whose values all the
/// simulated threads of a run would share. A value is dropped when its thread ends.
///
/// ```
/// # use std::cell::Cell;
/// # use tickwire::thread::{self, ThreadLocal};
/// static DEPTH: ThreadLocal<Cell<u32>> = ThreadLocal::new(|| Cell::new(0));
///
/// DEPTH.with(|depth| depth.set(3));
/// assert_eq!(thread::spawn(|| DEPTH.with(Cell::get)).join().unwrap(), 0);
/// ```
pub struct ThreadLocal<T> {
    make: fn() -> T,
    /// Gives each static an address of its own, and has clippy object to a `const` of this type.
    _identity: std::sync::atomic::AtomicBool,
}

/// One thread's values, under the addresses of their statics.
#[derive(Default)]
struct Values(RefCell<Vec<(usize, Rc<dyn Any>)>>);

impl<T: 'static> ThreadLocal<T> {
    /// Each thread calls `make` at its first use.
    pub const fn new(make: fn() -> T) -> Self {
        Self { make, _identity: std::sync::atomic::AtomicBool::new(false) }
    }

    /// Calls `visit` with the calling thread's value.
    pub fn with<R>(&'static self, visit: impl FnOnce(&T) -> R) -> R {
        let values = with_thread_state(|state| state.get::<Values>());
        let address = std::ptr::from_ref(self).addr();
        let found = values
            .0
            .borrow()
            .iter()
            .find(|(key, _)| *key == address)
            .map(|(_, value)| value.clone());
        let value = found.unwrap_or_else(|| {
            let value: Rc<dyn Any> = Rc::new((self.make)());
            values.0.borrow_mut().push((address, value.clone()));
            value
        });
        visit(value.downcast_ref().expect("a static has one type"))
    }
}

impl<T> fmt::Debug for ThreadLocal<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ThreadLocal").finish_non_exhaustive()
    }
}

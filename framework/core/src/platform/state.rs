//! Storage that belongs to a thread or a process of the platform, not to the OS thread or process
//! that happens to run it.

use std::any::{Any, TypeId};
use std::cell::{Cell, OnceCell, RefCell};
use std::fmt;
use std::rc::Rc;
use std::sync::Arc;

use crate::sync::{Mutex, primitive};
use crate::thread::Thread;

/// What Tickwire keeps for one thread. A new thread starts with the default.
#[derive(Default)]
pub struct ThreadState(Option<Rc<ThreadSlots>>);

#[derive(Default)]
pub(crate) struct ThreadSlots {
    pub(crate) thread: OnceCell<Thread>,
    /// The event loop's own state has a slot to itself, since every submission looks for it.
    pub(crate) event_loop: RefCell<Option<Rc<dyn Any>>>,
    values: RefCell<Vec<Rc<dyn Any>>>,
}

primitive::per_thread! {
    static SLOTS: Cell<Option<Rc<ThreadSlots>>> = Cell::new(None);
}

impl ThreadState {
    /// Exchanges this state with that of the running thread.
    #[inline]
    pub fn swap(&mut self) {
        self.0 = SLOTS.with(|slots| slots.replace(self.0.take()));
    }
}

/// Calls `visit` with the running thread's slots. It may block.
#[inline]
pub(crate) fn with_thread_state<T>(visit: impl FnOnce(&ThreadSlots) -> T) -> T {
    let slots = SLOTS.try_with(|cell| {
        let slots = cell.take().unwrap_or_default();
        cell.set(Some(slots.clone()));
        slots
    });
    // Destructors of other thread-locals can get here after ours has run.
    visit(&slots.unwrap_or_default())
}

impl ThreadSlots {
    /// This thread's `T`, made on first use.
    pub(crate) fn get<T: Default + 'static>(&self) -> Rc<T> {
        let found = self.values.borrow().iter().find(|value| value.is::<T>()).cloned();
        found.and_then(|value| value.downcast().ok()).unwrap_or_else(|| {
            let value = Rc::new(T::default());
            self.values.borrow_mut().push(value.clone());
            value
        })
    }
}

/// What Tickwire keeps for one process. A process that starts, or starts again, has the default.
#[derive(Default)]
pub struct ProcessState {
    values: Mutex<Vec<(TypeId, Arc<dyn Any + Send + Sync>)>>,
}

impl ProcessState {
    /// This process's `T`, made on first use. `T::default` must not block.
    pub(crate) fn get<T: Default + Send + Sync + 'static>(&self) -> Arc<T> {
        let mut values = self.values.lock();
        if let Some((_, value)) = values.iter().find(|(id, _)| *id == TypeId::of::<T>()) {
            return value.clone().downcast().expect("values are filed under their type");
        }
        let value = Arc::new(T::default());
        values.push((TypeId::of::<T>(), value.clone()));
        value
    }
}

impl fmt::Debug for ThreadState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ThreadState").finish_non_exhaustive()
    }
}

impl fmt::Debug for ProcessState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ProcessState").finish_non_exhaustive()
    }
}

//! What only a loop's own thread touches.
//!
//! No borrow of these cells is held while users' code runs.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use super::EventLoop;
use super::drivers::Drivers;
use super::futures::Futures;

use crate::Result;
use crate::inbox::Inbox;
use crate::platform::{Poller, Source, with_thread_state};

pub(crate) struct Local {
    pub(crate) event_loop: EventLoop,
    /// None on a loop for tasks alone.
    pub(super) poller: RefCell<Option<Box<dyn Poller>>>,
    pub(super) drivers: Drivers,
    pub(super) futures: Futures,
    /// Set once the tasks queued before the shutdown have run, and the drivers have been told.
    pub(super) shutdown_announced: Cell<bool>,
}

impl Local {
    /// The loop that is running the caller.
    #[inline]
    pub(crate) fn current() -> Option<Rc<Self>> {
        with_thread_state(|state| state.event_loop.borrow().clone()?.downcast().ok())
    }

    /// The loop that is running the caller, if `inbox` is its own.
    #[inline]
    pub(crate) fn behind(inbox: &Inbox) -> Option<Rc<Self>> {
        Self::current().filter(|local| std::ptr::eq(&**local.inbox(), inbox))
    }

    /// For a task of the framework's own, which only ever runs on its loop.
    #[inline]
    pub(crate) fn of_task() -> Rc<Self> {
        Self::current().expect("tasks run on their loop")
    }

    #[inline]
    pub(crate) fn inbox(&self) -> &Arc<Inbox> {
        self.event_loop.inbox()
    }

    pub(crate) fn is_shutting_down(&self) -> bool {
        self.shutdown_announced.get()
    }

    /// Has the readiness of `source` reported to the driver at `key`.
    pub(crate) fn register(&self, source: &mut dyn Source, key: super::Key) -> Result<()> {
        let mut poller = self.poller.borrow_mut();
        let poller = poller.as_deref_mut().ok_or_else(|| self.event_loop.serves_no_socket())?;
        Ok(source.register(poller, key.token())?)
    }
}

//! Running a finished promise's listeners.

use std::cell::{Cell as Flag, RefCell};
use std::collections::VecDeque;
use std::sync::Arc;

use super::cell::Cell;
use crate::inbox::Inbox;
use crate::platform::{self, with_thread_state};
use crate::unwind;

/// How many listeners run before other tasks get their turn.
const LISTENERS_PER_TASK: usize = 1024;

/// The duty to run a promise's listeners. If the loop refuses or drops it, the thread that holds
/// it then runs them.
pub(super) struct Notification<T: Send + 'static>(Option<Arc<Cell<T>>>);

impl<T: Send + 'static> Notification<T> {
    #[inline]
    pub(super) fn send(cell: &Arc<Cell<T>>) {
        let notification = Self(Some(cell.clone()));
        cell.home.push_with(move |inbox| notification.run_on_loop(inbox));
    }

    #[inline]
    fn run_on_loop(mut self, inbox: &Inbox) {
        let Some(cell) = &self.0 else { return };
        // While the inbox is open, a listener added during the last one is queued behind it.
        let release = inbox.is_open_to_its_loop();
        let finished = (0..LISTENERS_PER_TASK).any(|_| !run_next(cell, release));
        if let Some(cell) = self.0.take().filter(|_| !finished) {
            Self::send(&cell);
        }
    }
}

impl<T: Send + 'static> Drop for Notification<T> {
    fn drop(&mut self) {
        if let Some(cell) = self.0.take() {
            Orphans::run(Box::new(move || while run_next(&cell, false) {}));
        }
    }
}

/// Runs one listener, and says whether the notification goes on.
#[inline]
fn run_next<T>(cell: &Cell<T>, release: bool) -> bool {
    let Some((listener, result, more)) = cell.next_listener(release) else { return false };
    if !platform::is_killed() {
        let _ = unwind::logged("a listener", || listener(result));
    }
    more
}

/// A thread's queue of notifications that have no loop, so that a chain of them uses no stack.
#[derive(Default)]
struct Orphans {
    queue: RefCell<VecDeque<Box<dyn FnOnce()>>>,
    running: Flag<bool>,
}

impl Orphans {
    fn run(notification: Box<dyn FnOnce()>) {
        let orphans = with_thread_state(|state| state.get::<Self>());
        orphans.queue.borrow_mut().push_back(notification);
        if orphans.running.replace(true) {
            return;
        }
        let _running = Running(&orphans);
        orphans.drain();
    }

    fn drain(&self) {
        let next = || self.queue.borrow_mut().pop_front();
        while let Some(notification) = next() {
            notification();
        }
    }
}

/// Finishes the queue also when the host is killed inside a listener.
struct Running<'a>(&'a Orphans);

impl Drop for Running<'_> {
    fn drop(&mut self) {
        self.0.drain();
        self.0.running.set(false);
    }
}

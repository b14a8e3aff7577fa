//! Calling the test's conditions after every step, without changing the run.
//!
//! A watcher runs on whichever thread has come to a step. No other thread runs meanwhile, and its
//! own steps do not count.

use std::panic::{self, AssertUnwindSafe};

use tickwire::platform::Wait;

use crate::world::verdict::Cause;
use crate::world::{World, with};

/// Says whether it wants to be called again.
pub(crate) type Watcher = Box<dyn FnMut() -> bool>;

#[derive(Default)]
pub(crate) struct Watch {
    /// All ones while there is a watcher. Set in the count of steps, it sends each the slow way.
    pub(super) mask: u64,
    pub(in crate::world) watchers: Vec<Watcher>,
    /// Whether a watcher is running.
    pub(in crate::world) is_looking: bool,
}

/// The payload of the unwind that ends a watcher which has found a lock taken.
struct Busy;

impl World {
    pub(crate) fn add_watcher(&mut self, watcher: Watcher) {
        self.scheduler.watch.watchers.push(watcher);
        self.scheduler.watch.mask = u64::MAX;
    }

    /// Fails the run, since a watcher is about to block.
    #[cold]
    pub(super) fn refuse_wait(&mut self, wait: Wait) {
        self.scheduler.watch.is_looking = false;
        let message = format!(
            "the condition of an invariant or an `eventually` waits for {}\n\
             It must not block. For shared state use a lock of tickwire::sync, or `try_lock`.",
            wait.what
        );
        self.fail(Cause::Check, message);
    }
}

/// Calls the watchers at a step. Unless the step would have gone the slow way without them, it is
/// then over, and this says whether the thread has just been killed.
#[cold]
pub(super) fn at_step(preemptible: bool) -> Option<bool> {
    if with(|world| world.scheduler.watch.is_looking) {
        return Some(false);
    }
    if look() {
        return Some(true);
    }
    with(|world| !preemptible && world.scheduler.steps < world.scheduler.next_check)
        .then_some(false)
}

/// Calls each watcher, and says whether that has killed the running thread.
pub(crate) fn look() -> bool {
    let taken = with(|world| {
        let scheduler = &mut world.scheduler;
        let watch = &mut scheduler.watch;
        // A second unwind would abort the process.
        if watch.mask == 0 || watch.is_looking || scheduler.dying || std::thread::panicking() {
            return None;
        }
        watch.is_looking = true;
        Some((std::mem::take(&mut watch.watchers), scheduler.steps))
    });
    let Some((mut watchers, steps)) = taken else { return false };
    watchers.retain_mut(|watcher| {
        with(|world| world.scheduler.dying)
            || panic::catch_unwind(AssertUnwindSafe(watcher)).unwrap_or(true)
    });
    with(|world| {
        let scheduler = &mut world.scheduler;
        watchers.append(&mut scheduler.watch.watchers);
        let mask = if watchers.is_empty() { 0 } else { u64::MAX };
        (scheduler.watch, scheduler.steps) = (Watch { mask, watchers, is_looking: false }, steps);
        scheduler.dying
    })
}

/// Ends the running watcher's turn. What a held lock guards is in the middle of a change.
pub(super) fn skip_turn() -> ! {
    panic::resume_unwind(Box::new(Busy))
}

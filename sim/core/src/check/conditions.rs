//! Conditions that are looked at after every step.

use std::cell::{Cell, RefCell};
use std::panic::Location;
use std::rc::Rc;
use std::time::Duration;

use tickwire::platform::Wait;

use crate::world::threads::{blocking, watch};
use crate::world::{nanos, with};
use crate::{Cause, Sim};

impl Sim {
    /// Fails the run as soon as `holds` is false. It is called now, after every step of every
    /// thread, and when the test returns.
    ///
    /// No other thread runs during a call, so it sees all hosts at one instant. It must not block.
    /// A call that finds a lock of `tickwire::sync` taken is skipped, since what the lock guards
    /// is in the middle of a change. Adding an invariant does not change what a seed does.
    ///
    /// ```
    /// # use tickwire::sync::{Arc, Mutex};
    /// # tickwire_sim::Simulation::new(|sim| {
    /// let leaders = Arc::new(Mutex::new(Vec::<String>::new()));
    /// let seen = leaders.clone();
    /// sim.invariant("there is at most one leader", move || seen.lock().len() <= 1);
    /// # Ok(()) }).run(0).unwrap();
    /// ```
    #[track_caller]
    pub fn invariant(&self, name: &str, mut holds: impl FnMut() -> bool + 'static) {
        let message = format!("an invariant is broken: {name}\nat {}", Location::caller());
        self.watch(move || {
            if !holds() {
                with(|world| world.fail(Cause::Check, message.clone()));
            }
            true
        });
    }

    /// Blocks until `holds` is true, and gives the simulated time that this took. Fails the run if
    /// that does not come about `within` the bound.
    ///
    /// The condition is called as an [`invariant`](Self::invariant) is, so a state that lasts for
    /// one step counts.
    #[track_caller]
    pub fn eventually(
        &self,
        name: &str,
        within: Duration,
        holds: impl FnMut() -> bool + 'static,
    ) -> Duration {
        let (start, waiter) = self.ask(|world| Ok((world.now, world.scheduler.running)));
        // The condition is this thread's, so it ends with it and is dropped by it.
        let state = Rc::new((RefCell::new(holds), Cell::new(None)));
        let (held_at, awaited) = (&state.1, Rc::downgrade(&state));
        self.watch(move || {
            let Some(state) = awaited.upgrade() else { return false };
            let holds = state.0.borrow_mut()();
            if holds {
                with(|world| {
                    state.1.set(Some(world.now));
                    world.scheduler.wake(waiter);
                });
            }
            !holds
        });
        let deadline = start.saturating_add(nanos(within));
        blocking::wait_until(deadline, Wait::new("a condition"), |_| held_at.get().is_some());
        look();
        // A thread that was held up may find that it came about too late.
        if let Some(at) = held_at.get().filter(|at| *at <= deadline) {
            return Duration::from_nanos(at - start);
        }
        self.fail_check(format!("not within {within:?}: {name}\nat {}", Location::caller()));
        within
    }

    /// Ends the run, and with it the caller.
    #[track_caller]
    pub(super) fn fail_check(&self, message: String) {
        self.change(|world| {
            world.fail(Cause::Check, message);
            Ok(())
        });
    }

    #[track_caller]
    fn watch(&self, watcher: impl FnMut() -> bool + 'static) {
        self.ask(|world| {
            world.add_watcher(Box::new(watcher));
            Ok(())
        });
        look();
    }
}

fn look() {
    if watch::look() {
        blocking::die();
    }
}

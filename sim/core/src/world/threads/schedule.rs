//! Who runs next, and when time moves.

use std::time::Duration;

use super::{Fiber, State, ThreadKey};
use crate::world::choices::{Class, Odds};
use crate::world::fault::Fault;
use crate::world::trace::EventKind;
use crate::world::verdict::Cause;
use crate::world::{MICROSECOND, Time, World};

/// How often the budget and the need for time to pass are looked at.
const REVIEW_STEPS: u64 = 1000;

/// How long the world may stay busy at one instant. Beyond that, someone may be spinning until
/// another thread acts or a deadline passes, so threads take turns and work starts to take time.
const FREE_STEPS: u64 = 500_000;

impl World {
    /// Takes back the fiber that has just run, and gives the next, with whether it is killed.
    #[inline]
    pub(in crate::world) fn next_turn(
        &mut self,
        last: Option<Box<Fiber>>,
    ) -> Option<(Box<Fiber>, bool)> {
        if last.is_some() {
            self.running_mut().fiber = last;
        }
        let last_turn = self.now;
        loop {
            if self.agenda.next() <= self.now {
                self.catch_up();
            }
            let key = if let Some(key) = self.scheduler.doomed.pop_front() {
                key
            } else if self.verdict.is_some() {
                return None;
            } else if let Some(key) = self.pick() {
                key
            } else if self.agenda.next() <= self.limits.time {
                self.now = self.agenda.next();
                self.scheduler.last_idle = self.scheduler.steps;
                continue;
            } else {
                #[cfg(interpose)]
                if self.recheck_futexes() {
                    continue;
                }
                self.fail_idle(last_turn);
                continue;
            };
            let scheduler = &mut self.scheduler;
            let thread = &mut scheduler.threads[key];
            if thread.killed {
                scheduler.next_check = 0;
            } else {
                scheduler.rivals[thread.host.index()] -= 1;
                if thread.stalled_until > self.now || self.hosts[thread.host].paused {
                    thread.state = State::Held;
                    continue;
                }
            }
            scheduler.running = key;
            scheduler.running_number = thread.number;
            scheduler.running_host = thread.host;
            scheduler.dying = thread.killed;
            return Some((
                thread.fiber.take().expect("a thread at rest has its fiber"),
                thread.killed,
            ));
        }
    }

    #[inline]
    fn pick(&mut self) -> Option<ThreadKey> {
        let ready = &mut self.scheduler.ready;
        if ready.len() > 1 && self.scheduler.shuffled {
            let place = self.choices.up_to(Class::Schedule, ready.len() as u64 - 1);
            return ready.swap_remove_front(place as usize);
        }
        ready.pop_front()
    }

    /// Counts a step, and says whether it needs [`Self::should_switch`].
    #[inline(always)]
    pub(in crate::world) fn step(&mut self) -> bool {
        self.scheduler.steps += 1;
        self.scheduler.steps >= self.scheduler.next_check
    }

    /// As [`Self::step`], at a point where another thread may run.
    #[inline(always)]
    pub(in crate::world) fn preemptible_step(&mut self) -> bool {
        self.step()
            || self.agenda.next() <= self.now
            || (self.scheduler.has_rival() && self.scheduler.preemption != Odds::NEVER)
    }

    /// Whether the running thread gives way here. If so, it has been queued.
    pub(super) fn should_switch(&mut self, preemptible: bool) -> bool {
        let mut forced = self.scheduler.steps >= self.scheduler.next_check && self.check();
        if self.agenda.next() <= self.now {
            self.catch_up();
        }
        // Others would see this thread's unwind as their own, and poison their locks.
        if self.scheduler.dying || self.is_unwinding() {
            return false;
        }
        forced |= self.running().stalled_until > self.now
            || self.hosts[self.scheduler.running_host].paused;
        if !forced {
            if !preemptible
                || !self.scheduler.has_rival()
                || !self.choices.chance(Class::Schedule, self.scheduler.preemption)
            {
                return false;
            }
            self.emit(self.scheduler.running_host, EventKind::Preempted);
        }
        self.requeue_running();
        true
    }

    pub(super) fn requeue_running(&mut self) {
        self.running_mut().unwinding = false;
        self.scheduler.enqueue(self.scheduler.running, self.scheduler.running_host);
    }

    /// Does what is due at this step, and says whether the running thread must give way.
    #[cold]
    fn check(&mut self) -> bool {
        let steps = self.scheduler.steps;
        if let Some((_, time)) = self.scheduler.ambush.take_if(|(step, _)| *step <= steps) {
            let (host, thread) = (self.scheduler.running_host, self.scheduler.running_number);
            if self.may_stall(host) {
                self.inject(Fault::Stall(host, thread, Duration::from_nanos(time)));
            }
        }
        let spinning = steps >= self.scheduler.next_review && self.review();
        let ambush = self.scheduler.ambush.map_or(u64::MAX, |(step, _)| step);
        self.scheduler.next_check =
            if self.scheduler.dying { 0 } else { self.scheduler.next_review.min(ambush) };
        spinning
    }

    fn review(&mut self) -> bool {
        let (steps, limit) = (self.scheduler.steps, self.limits.steps);
        self.scheduler.next_review = steps + REVIEW_STEPS;
        if steps > limit {
            self.fail(Cause::StepLimit, format!("still running after {limit} steps (step_limit)"));
        }
        let Some(excess) = (steps - self.scheduler.last_idle).checked_sub(FREE_STEPS) else {
            return false;
        };
        // The cost grows from nothing, so that hard work is cheap and a spin reaches a far deadline.
        let cost = 10 * MICROSECOND * ((1 << (excess / (50 * REVIEW_STEPS)).min(14)) - 1);
        self.now = (self.now + cost).min(self.agenda.next().max(self.now));
        true
    }

    /// Stalls whichever thread is running `steps` from now.
    pub(in crate::world) fn lay_ambush(&mut self, steps: u64, time: Time) {
        self.scheduler.ambush = Some((self.scheduler.steps + steps, time));
        self.scheduler.next_check = 0;
    }
}

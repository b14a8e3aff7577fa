//! Who runs next, and when time moves.

use super::{Fiber, State};

use crate::world::trace::EventKind;
use crate::world::verdict::Cause;
use crate::world::{MICROSECOND, World};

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
                self.advance_to(self.agenda.next());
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

    /// Counts a step, and says whether it needs [`Self::should_switch`].
    #[inline(always)]
    pub(in crate::world) fn step(&mut self) -> bool {
        self.scheduler.steps += 1;
        self.scheduler.steps | self.scheduler.watch.mask >= self.scheduler.next_check
    }

    /// As [`Self::step`], at a point where another thread may run.
    #[inline(always)]
    pub(in crate::world) fn preemptible_step(&mut self) -> bool {
        self.step()
            || self.agenda.next() <= self.now
            || (self.scheduler.has_rival() && self.scheduler.strategy.preempts)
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
            let is_point =
                preemptible && self.scheduler.has_rival() && self.scheduler.strategy.preempts;
            if !is_point || !self.draw_preemption() {
                return false;
            }
            self.note_preemption();
        }
        self.requeue_running();
        true
    }

    fn note_preemption(&mut self) {
        self.tally.preemptions += 1;
        self.before_intervention();
        self.emit(self.scheduler.running_host, EventKind::Preempted);
        #[cfg(glibc)]
        if self.explains {
            self.tracer.annotate(crate::world::linux::callers_place());
        }
    }

    pub(super) fn requeue_running(&mut self) {
        self.running_mut().unwinding = false;
        self.scheduler.enqueue(self.scheduler.running, self.scheduler.running_host);
    }

    /// Does what is due at this step, and says whether the running thread must give way.
    #[cold]
    fn check(&mut self) -> bool {
        let steps = self.scheduler.steps;
        if self.scheduler.ambush.take_if(|step| *step <= steps).is_some() {
            self.spring_ambush();
        }
        let spinning = steps >= self.scheduler.next_review && self.review();
        let ambush = self.scheduler.ambush.unwrap_or(u64::MAX);
        self.scheduler.next_check =
            if self.scheduler.dying { 0 } else { self.scheduler.next_review.min(ambush) };
        spinning
    }

    pub(crate) fn check_step_limit(&mut self) {
        let limit = self.limits.steps;
        if self.scheduler.steps > limit {
            self.fail(Cause::StepLimit, format!("still running after {limit} steps (step_limit)"));
        }
    }

    fn review(&mut self) -> bool {
        let steps = self.scheduler.steps;
        self.scheduler.next_review = steps + REVIEW_STEPS;
        self.check_step_limit();
        let Some(excess) = (steps - self.scheduler.last_idle).checked_sub(FREE_STEPS) else {
            return false;
        };
        // The cost grows from nothing, so that hard work is cheap and a spin reaches a far deadline.
        let cost = 10 * MICROSECOND * ((1 << (excess / (50 * REVIEW_STEPS)).min(14)) - 1);
        self.advance_to((self.now + cost).min(self.agenda.next().max(self.now)));
        self.scheduler.fall_behind();
        true
    }

    /// Has chaos stall whichever thread is running `steps` from now.
    pub(in crate::world) fn lay_ambush(&mut self, steps: u64) {
        self.scheduler.ambush = Some(self.scheduler.steps + steps);
        self.scheduler.next_check = 0;
    }
}

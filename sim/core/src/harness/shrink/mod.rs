//! Cutting a failure down to the few things that cause it.
//!
//! It goes in layers: whole families, single faults, preemptions, then the workload, and last the
//! noise. Taking a fault out moves the later ones away from what they hit. So when no deletion works,
//! it searches the failure's neighbourhood for a run that fails in the same way with less.

mod interventions;
mod polish;
mod variation;
mod workload;

use std::time::Instant;

use serde::{Deserialize, Serialize};

pub(super) use variation::vary;

use super::reason::Reason;
use super::{Failure, Shrinking, Simulation};
use crate::world::choices::{By, Dice, Story};
use crate::world::driver::{Detail, Plan};
use crate::world::threads;
use crate::{Cause, Record};

/// Each abandoned thread takes two of the 65,530 mappings that Linux allows a process.
const MOST_ABANDONED: usize = 10_000;

/// The best that shrinking has found so far.
#[derive(Serialize, Deserialize)]
pub(super) struct Shrunk {
    pub(super) record: Record,
    pub(super) shrinking: Shrinking,
}

struct Shrinker<'a> {
    /// Runs a record within a number of steps, and gives its story and whether it fails as it should.
    run: &'a mut dyn FnMut(Record, u64) -> (Story, bool),
    /// Hears of each new best.
    on_gain: &'a mut dyn FnMut(&Story),
    best: Story,
    /// The story of the latest attempt that was not kept.
    rejected: Option<Story>,
    deadline: Instant,
    dice: Dice,
}

impl<T: Send + 'static> Simulation<T> {
    /// The shortest run that fails for the same reason, of those found within
    /// [`shrink_time`](Self::shrink_time). Its [`record`](Failure::record) replays it.
    ///
    /// The same reason is the same kind of failure and line of source, and the same first line of
    /// its message but for numbers, quoted text and lists.
    #[must_use]
    pub fn shrink(&self, failure: &Failure) -> Failure {
        let Shrunk { record, shrinking } = self.shrink_with(failure, &mut |_| ());
        match self.execute(self.explanation(&record)).result {
            Err(shrunk)
                if record != failure.record && Reason::of(&shrunk) == Reason::of(failure) =>
            {
                Failure { shrinking: Some(shrinking), ..shrunk }
            }
            _ => failure.clone(),
        }
    }

    pub(super) fn shrink_with(&self, failure: &Failure, on_gain: &mut dyn FnMut(Shrunk)) -> Shrunk {
        let (start, reason, runs) = (Instant::now(), Reason::of(failure), std::cell::Cell::new(0));
        let shrunk = |record| {
            let Failure { drawn_faults, preemptions, .. } = *failure;
            let (runs, took) = (runs.get(), start.elapsed());
            Shrunk { record, shrinking: Shrinking { drawn_faults, preemptions, runs, took } }
        };
        // A run that cannot be simulated may have left a lock held, or may take seconds to refuse.
        if self.shrink_time.is_zero()
            || matches!(failure.cause, Cause::Unsupported | Cause::Nondeterminism)
        {
            return shrunk(failure.record.clone());
        }
        let mut run = |record, steps: u64| {
            let mut plan = Plan { record, ..self.plan(&Record::default(), Detail::Story) };
            plan.limits.steps = plan.limits.steps.min(steps);
            runs.set(runs.get() + 1);
            let run = self.execute(plan);
            let fails_alike = run.result.is_err_and(|failure| Reason::of(&failure) == reason);
            (*run.story.expect("the plan asks for the story"), fails_alike)
        };
        let (best, true) = run(failure.record.clone(), u64::MAX) else {
            return shrunk(failure.record.clone());
        };
        let mut shrinker = Shrinker {
            run: &mut run,
            on_gain: &mut |story| on_gain(shrunk(story.replay())),
            best,
            rejected: None,
            deadline: start + self.shrink_time,
            dice: Dice::at(failure.seed, 0),
        };
        shrinker.shrink();
        shrunk(shrinker.best.replay())
    }
}

impl Shrinker<'_> {
    fn shrink(&mut self) {
        self.within_share(0.85, |this| {
            this.drop_interventions();
            this.within_share(0.4, Self::search);
            this.shrink_inputs();
            loop {
                let before = this.size();
                this.shrink_values();
                this.drop_interventions();
                this.search();
                if this.size() >= before {
                    break;
                }
            }
        });
        self.polish();
    }

    fn size(&self) -> (usize, u64) {
        (self.best.interventions.len(), self.best.steps)
    }

    /// Gives a layer a share of the time that is left, so that the later ones get their turn.
    fn within_share(&mut self, share: f64, layer: impl FnOnce(&mut Self)) {
        let (now, deadline) = (Instant::now(), self.deadline);
        self.deadline = now + deadline.saturating_duration_since(now).mul_f64(share);
        layer(self);
        self.deadline = deadline;
    }

    fn is_late(&self) -> bool {
        Instant::now() >= self.deadline || threads::abandoned() > MOST_ABANDONED
    }

    /// Runs a draft, and keeps it if it fails alike and `is_better` than the best.
    fn attempt(&mut self, draft: &Story, by: By, is_better: fn(&Story, &Story) -> bool) -> bool {
        if self.is_late() {
            return false;
        }
        // A draft that goes on and on is no use, however it ends.
        let steps = self.best.steps.saturating_mul(4) + 100_000;
        let (story, fails_alike) = (self.run)(draft.record(by), steps);
        if !fails_alike || !is_better(&story, &self.best) {
            self.rejected = Some(story);
            return false;
        }
        self.best = story;
        (self.on_gain)(&self.best);
        true
    }

    /// Keeps a change if the run still fails, with its interventions at the same times or counts.
    fn try_change(&mut self, change: impl FnOnce(&mut Story)) -> bool {
        self.try_change_reaiming(0, change)
    }

    /// As [`Self::try_change`], and then with up to `tries` variations of the changed run.
    fn try_change_reaiming(&mut self, tries: u32, change: impl FnOnce(&mut Story)) -> bool {
        let mut draft = self.best.clone();
        change(&mut draft);
        if self.attempt(&draft, By::Time, |_, _| true) {
            return true;
        }
        if draft.interventions.is_empty() {
            return false;
        }
        if let Some(tried) = &self.rejected {
            (draft.activity, draft.occasions) = (tried.activity, tried.occasions);
        }
        self.attempt(&draft, By::Index, |_, _| true)
            || (0..tries).any(|_| {
                let variation = vary(&draft, &mut self.dice);
                self.attempt(&variation, By::Index, |_, _| true)
            })
    }
}

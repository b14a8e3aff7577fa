//! The steps that wait for a call, and which of them go in the next.
//!
//! They go in order, except that a lease cannot wait: a step about one overtakes a backlog of puts.

use std::collections::VecDeque;

use tickwire::time::Instant;

use super::steps::{MAX_BYTES, MAX_ITEMS, Step};

/// Steps that go to the script as one.
pub(super) type Run = Vec<Step>;

#[derive(Default)]
pub(super) struct Backlog {
    /// Steps about leases, which a call had no room for.
    overtaking: VecDeque<Step>,
    /// The others that it had no room for.
    passed_over: VecDeque<Step>,
    fresh: VecDeque<Step>,
}

/// What a call carries so far.
#[derive(Default)]
struct Load {
    items: usize,
    bytes: usize,
}

impl Backlog {
    pub(super) fn push(&mut self, step: Step) {
        self.fresh.push_back(step);
    }

    /// Adds the rest of a step that a call has begun. That of a put keeps its place.
    pub(super) fn resume(&mut self, rest: Step) {
        if rest.name == "put" { self.passed_over.push_front(rest) } else { self.push(rest) }
    }

    /// When the step that has waited longest was accepted, unless there is none.
    pub(super) fn oldest(&self) -> Option<Instant> {
        let firsts = self.overtaking.front().into_iter().chain(self.next_in_order());
        firsts.map(|step| step.since).min()
    }

    /// Whether a call has had no room for some.
    pub(super) fn is_behind(&self) -> bool {
        !self.overtaking.is_empty() || !self.passed_over.is_empty()
    }

    /// The steps for one call, none of which was accepted after `latest`.
    pub(super) fn next_runs(&mut self, latest: Instant) -> Vec<Run> {
        if !self.passed_over.is_empty() {
            self.let_leases_pass();
        }
        let mut runs = Vec::new();
        // They have room of their own, or a busy consumer would keep a large put out for ever.
        Load::default().take(&mut self.overtaking, latest, &mut runs);
        if self.overtaking.front().is_none_or(|step| step.since > latest) {
            let mut load = Load::default();
            load.take(&mut self.passed_over, latest, &mut runs);
            if self.passed_over.is_empty() {
                load.take(&mut self.fresh, latest, &mut runs);
            }
        }
        self.let_leases_pass();
        runs
    }

    fn let_leases_pass(&mut self) {
        if self.next_in_order().is_some_and(|step| step.name == "put") {
            for step in self.fresh.drain(..) {
                match step.is_about_a_lease() {
                    true => self.overtaking.push_back(step),
                    false => self.passed_over.push_back(step),
                }
            }
        }
    }

    fn next_in_order(&self) -> Option<&Step> {
        self.passed_over.front().or(self.fresh.front())
    }
}

impl Load {
    /// Moves the steps that fit. A listing has a call to itself.
    fn take(&mut self, steps: &mut VecDeque<Step>, latest: Instant, runs: &mut Vec<Run>) {
        while let Some(step) = steps.pop_front_if(|step| {
            let fits = self.items + step.items <= MAX_ITEMS
                && (self.items == 0 || self.bytes + step.fields.size() <= MAX_BYTES);
            let mixes = runs.first().is_none_or(|run| run[0].name != "list" && step.name != "list");
            fits && mixes && step.since <= latest
        }) {
            self.items += step.items;
            self.bytes += step.fields.size();
            match runs.last_mut() {
                Some(run) if run[0].name == step.name && step.gives_verdicts() => run.push(step),
                _ => runs.push(vec![step]),
            }
        }
    }
}

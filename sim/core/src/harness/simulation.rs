//! Running one seed, or a range of them, in this process.

use std::cell::Cell;
use std::fmt;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use super::{Failure, divergence};
use crate::world::choices::Feed;
use crate::world::driver::{self, Plan};
use crate::world::{Limits, SECOND, nanos};
use crate::{Cause, Record, Sim, Trace};

type Body<T> = Arc<dyn Fn(&Sim) -> tickwire::Result<T> + Send + Sync>;

/// A test's body, ready to run under any seed.
pub struct Simulation<T = ()> {
    body: Body<T>,
    limits: Limits,
    pub(super) seeds: u64,
}

/// What came of one run.
#[derive(Debug)]
#[non_exhaustive]
#[must_use = "a run may have failed"]
pub struct Run<T = ()> {
    /// What the body returned, or why the run failed.
    pub result: Result<T, Failure>,
    /// A hash of every event. Equal runs have equal digests, in any process or build.
    pub digest: u64,
    /// The simulated time that it took.
    pub elapsed: Duration,
    /// The events, if the run was recorded.
    pub trace: Option<Trace>,
    /// The decisions, if the run was recorded.
    pub record: Option<Record>,
}

/// What came of a range of seeds.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Sweep {
    /// How many seeds passed.
    pub passed: u64,
    /// The failure that stopped the sweep.
    pub failure: Option<Failure>,
    /// A hash of the digests of the seeds that passed, in any order.
    pub digest: u64,
    /// The simulated time of those seeds together.
    pub elapsed: Duration,
}

impl<T: Send + 'static> Simulation<T> {
    /// A simulation whose `body` runs as the main thread of the host `"test"`.
    pub fn new(body: impl Fn(&Sim) -> tickwire::Result<T> + Send + Sync + 'static) -> Self {
        let limits = Limits {
            steps: 50_000_000,
            time: 30 * 86_400 * SECOND,
            stack_size: 1 << 20,
            real_time: Duration::from_secs(10),
        };
        Self { body: Arc::new(body), limits, seeds: 100 }
    }

    /// How many seeds, from zero, [`test`](Self::test) sweeps. 100 by default.
    #[must_use]
    pub fn seeds(mut self, count: u64) -> Self {
        self.seeds = count;
        self
    }

    /// Fails a run that needs more simulated time. 30 days by default, and at most 200 years.
    #[must_use]
    pub fn time_limit(mut self, limit: Duration) -> Self {
        self.limits.time = nanos(limit).min(200 * 365 * 86_400 * SECOND);
        self
    }

    /// Fails a run that takes more steps: operations on sockets, clocks and `tickwire::sync`.
    /// 50 million by default.
    #[must_use]
    pub fn step_limit(mut self, steps: u64) -> Self {
        self.limits.steps = steps;
        self
    }

    /// Fails a run in which a thread goes this long, in real time, between two steps. That is an
    /// endless loop, or a wait for something real. 10 s by default. Linux only.
    #[must_use]
    pub fn real_time_limit(mut self, limit: Duration) -> Self {
        self.limits.real_time = limit;
        self
    }

    /// The stack size of simulated threads in bytes. 1 MiB by default, and at least 64 KiB.
    #[must_use]
    pub fn stack_size(mut self, bytes: usize) -> Self {
        self.limits.stack_size = bytes.max(64 << 10);
        self
    }

    /// Runs one seed. If it fails, it is run again to record the events for the report.
    pub fn run(&self, seed: u64) -> Run<T> {
        let first = self.execute(self.plan(Feed::Seed(seed), false));
        let Err(mut failure) = first.result else { return first };
        let second = self.record(seed);
        if second.digest == first.digest && second.result.is_err() {
            return second;
        }
        let [one, other] = [second, self.record(seed)]
            .map(|run| divergence::timeline(&run.trace.unwrap_or_default()));
        failure.cause = Cause::Nondeterminism;
        failure.message =
            format!("{}\n\n{}", failure.message, divergence::describe(&[&one, &other]));
        Run { result: Err(failure), ..first }
    }

    /// Runs one seed, and keeps its events and decisions.
    pub fn record(&self, seed: u64) -> Run<T> {
        self.execute(self.plan(Feed::Seed(seed), true))
    }

    /// Runs with the decisions of `record` in place of a seed's, and records that run.
    pub fn replay(&self, record: &Record) -> Run<T> {
        self.execute(self.plan(Feed::Record(Box::new(record.clone())), true))
    }

    /// Runs each seed in turn, until one fails.
    #[must_use = "a seed may have failed"]
    pub fn sweep(&self, seeds: Range<u64>) -> Sweep {
        let mut sweep = Sweep::default();
        for seed in seeds {
            let run = self.run(seed);
            if let Err(failure) = run.result {
                sweep.failure = Some(failure);
                break;
            }
            sweep.count(seed, run.digest, run.elapsed);
        }
        sweep
    }

    pub(super) fn plan(&self, feed: Feed, recording: bool) -> Plan {
        Plan { feed, limits: self.limits, recording, loud: false, alone: false }
    }

    pub(super) fn execute(&self, plan: Plan) -> Run<T> {
        let body = self.body.clone();
        let seed = plan.feed.seed();
        #[cfg(glibc)]
        let is_worker = plan.alone;
        let run = move || {
            let value = Rc::new(Cell::new(None));
            let slot = value.clone();
            let (verdict, record) =
                driver::run(plan, move || body(&Sim::current()).map(|value| slot.set(Some(value))));
            (value.take(), verdict, record)
        };
        let (value, verdict, record) = on_fresh_thread(run);
        let trace = verdict.trace.map(|trace| *trace);
        let result = match verdict.problem {
            Some(problem) => Err(Failure::new(seed, problem, verdict.elapsed, trace.as_ref())),
            None => Ok(value.expect("a run passes only when its body has returned")),
        };
        #[cfg(glibc)]
        if let Err(failure @ Failure { cause: Cause::Unsupported, .. }) = &result
            && !is_worker
        {
            crate::world::linux::exit_if_output_is_stuck(failure);
        }
        Run {
            result,
            digest: verdict.digest,
            elapsed: verdict.elapsed,
            trace,
            record: record.map(|record| *record),
        }
    }
}

/// std keeps the keys of its hash maps for each thread, so only a fresh one starts alike.
fn on_fresh_thread<T: Send>(body: impl FnOnce() -> T + Send) -> T {
    let (mut body, mut value) = (Some(body), None);
    let run = || value = body.take().map(|body| body());
    #[cfg(glibc)]
    crate::world::linux::run_on_fresh_thread(run).expect("cannot start a thread for the run");
    #[cfg(not(glibc))]
    std::thread::scope(|scope| drop(scope.spawn(run)));
    value.expect("the simulator itself panicked")
}

impl<T> Run<T> {
    /// What the body returned.
    ///
    /// # Panics
    ///
    /// With the report, if the run failed.
    #[track_caller]
    pub fn unwrap(self) -> T {
        match self.result {
            Ok(value) => value,
            Err(failure) => panic!("{failure}"),
        }
    }
}

impl Sweep {
    pub(super) fn count(&mut self, seed: u64, digest: u64, elapsed: Duration) {
        self.passed += 1;
        self.digest = self.digest.wrapping_add(digest.wrapping_mul(seed << 1 | 1));
        self.elapsed += elapsed;
    }

    /// The sweep itself.
    ///
    /// # Panics
    ///
    /// With the report, if a seed failed.
    #[track_caller]
    pub fn unwrap(self) -> Self {
        match &self.failure {
            None => self,
            Some(failure) => panic!("{failure}"),
        }
    }
}

impl<T> fmt::Debug for Simulation<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Simulation").field("limits", &self.limits).finish_non_exhaustive()
    }
}

//! Running one seed, or a range of them, in this process.

use std::cell::Cell;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fmt, fs, io};

use super::{Failure, Sweep, divergence};
use crate::world::choices::{Class, Story};
use crate::world::driver::{self, Detail, Plan};
use crate::world::tally::Tally;
use crate::world::verdict::Verdict;
use crate::world::{Limits, SECOND, nanos};
use crate::{Cause, Record, Sim, Trace};

/// A replay names the line of source of each preemption, if its record lists no more than this.
const EXPLAINED_PREEMPTIONS: usize = 8;

type Body<T> = Arc<dyn Fn(&Sim) -> tickwire::Result<T> + Send + Sync>;

/// A test's body, ready to run under any seed.
pub struct Simulation<T = ()> {
    body: Body<T>,
    limits: Limits,
    pub(super) seeds: u64,
    pub(super) shrink_time: Duration,
    /// Whether this process is a worker, in which nothing else runs.
    pub(super) alone: bool,
}

/// What came of one run.
#[derive(Debug)]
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
    /// A record that lists the run's faults and preemptions, if the run was recorded.
    pub record: Option<Record>,
    pub(super) tally: Tally,
    pub(super) story: Option<Box<Story>>,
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
        Self {
            body: Arc::new(body),
            limits,
            seeds: 100,
            shrink_time: Duration::from_secs(4),
            alone: false,
        }
    }

    /// How many seeds, from zero, [`test`](Self::test) sweeps. 100 by default.
    #[must_use]
    pub fn seeds(mut self, count: u64) -> Self {
        self.seeds = count;
        self
    }

    /// How much real time may go on shrinking a failure. 4 s by default, and zero for none.
    #[must_use]
    pub fn shrink_time(mut self, time: Duration) -> Self {
        self.shrink_time = time;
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
        self.run_record(&seed.into())
    }

    pub(super) fn run_record(&self, record: &Record) -> Run<T> {
        let first = self.execute(self.plan(record, Detail::Digest));
        let Err(mut failure) = first.result else { return first };
        let recorded = || self.execute(self.plan(record, Detail::Trace));
        let second = recorded();
        if second.digest == first.digest && second.result.is_err() {
            return second;
        }
        let [one, other] =
            [second, recorded()].map(|run| divergence::timeline(&run.trace.unwrap_or_default()));
        failure.cause = Cause::Nondeterminism;
        failure.message =
            format!("{}\n\n{}", failure.message, divergence::describe(&[&one, &other]));
        Run { result: Err(failure), ..first }
    }

    /// Runs one seed, and keeps its events and decisions.
    pub fn record(&self, seed: u64) -> Run<T> {
        self.replay(&seed.into())
    }

    /// Runs with the decisions of `record` in place of a seed's, and records that run.
    pub fn replay(&self, record: &Record) -> Run<T> {
        self.execute(self.plan(record, Detail::Trace))
    }

    /// As [`replay`](Self::replay), with all that a report can show.
    pub(super) fn explanation(&self, record: &Record) -> Plan {
        let preemptions = &record[Class::Preemption];
        let are_few =
            preemptions.seed.is_none() && preemptions.edits.len() <= EXPLAINED_PREEMPTIONS;
        self.plan(record, if are_few { Detail::Places } else { Detail::Trace })
    }

    /// Runs each seed in turn, until one fails. [`shrink`](Self::shrink) cuts that failure down.
    #[must_use = "a seed may have failed"]
    pub fn sweep(&self, seeds: Range<u64>) -> Sweep {
        let (mut sweep, start) = (Sweep::default(), Instant::now());
        for seed in seeds {
            let run = self.run(seed);
            if let Err(failure) = run.result {
                sweep.failure = Some(failure);
                break;
            }
            sweep.count(seed, &run);
        }
        sweep.took = start.elapsed();
        sweep
    }

    pub(super) fn plan(&self, record: &Record, detail: Detail) -> Plan {
        Plan { record: record.clone(), limits: self.limits, detail, loud: false, alone: self.alone }
    }

    pub(super) fn execute(&self, plan: Plan) -> Run<T> {
        let (body, given, detail) = (self.body.clone(), plan.record.clone(), plan.detail);
        let run = move || {
            let value = Rc::new(Cell::new(None));
            let slot = value.clone();
            let verdict =
                driver::run(plan, move || body(&Sim::current()).map(|value| slot.set(Some(value))));
            (value.take(), verdict)
        };
        let (value, mut verdict) = on_fresh_thread(run);
        let result = match verdict.problem.take() {
            Some(problem) => Err(Failure::new(given, problem, &verdict)),
            None => Ok(value.expect("a run passes only when its body has returned")),
        };
        #[cfg(glibc)]
        if let Err(failure @ Failure { cause: Cause::Unsupported, .. }) = &result
            && !self.alone
        {
            crate::world::linux::exit_if_output_is_stuck(failure);
        }
        let Verdict { digest, elapsed, tally, story, trace, .. } = verdict;
        let record = story.as_ref().filter(|_| detail >= Detail::Trace).map(|story| story.replay());
        Run { result, digest, elapsed, trace: trace.map(|trace| *trace), record, tally, story }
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

    /// Writes the run's timeline page to `stem.html` and its packets to `stem.pcapng`, and gives the
    /// page's path. It makes the folder if need be. The run must have been recorded.
    pub fn save(&self, stem: &Path) -> io::Result<PathBuf> {
        let trace =
            self.trace.as_ref().ok_or_else(|| io::Error::other("the run was not recorded"))?;
        let [page, capture] = ["html", "pcapng"].map(|kind| stem.with_added_extension(kind));
        let title = stem.file_name().unwrap_or_default().to_string_lossy();
        stem.parent().into_iter().try_for_each(fs::create_dir_all)?;
        fs::write(&page, trace.timeline_page(&title, self.result.as_ref().err()))?;
        fs::write(capture, trace.capture())?;
        Ok(page)
    }
}

impl<T> Clone for Simulation<T> {
    fn clone(&self) -> Self {
        Self { body: self.body.clone(), ..*self }
    }
}

impl<T> fmt::Debug for Simulation<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Simulation").field("limits", &self.limits).finish_non_exhaustive()
    }
}

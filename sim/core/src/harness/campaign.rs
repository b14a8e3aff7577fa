//! A test's sweep, spread over worker processes.

use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::{panic, thread};

use super::worker::{Reply, Worker};
use super::{Sweep, TestName, divergence, failure};

/// One seed in this many runs twice.
const DOUBLED: u64 = 16;

/// A worker takes a few milliseconds to start, so a short sweep has few.
const SEEDS_PER_WORKER: u64 = 64;

pub(super) struct Campaign {
    name: TestName,
    /// Which of the test's sweeps this is.
    number: u32,
    seeds: Range<u64>,
    /// How many seeds have been handed out.
    taken: AtomicU64,
    /// The lowest seed that has gone wrong. Every lower one is still run.
    lowest: AtomicU64,
    totals: Mutex<Sweep>,
}

/// A seed that failed, killed its worker, or gave two different runs.
struct Suspect {
    seed: u64,
    /// Its runs in the worker. There are none if that died.
    runs: Vec<Reply>,
    worker: Worker,
}

impl Campaign {
    pub(super) fn new(name: TestName, number: u32, seeds: Range<u64>) -> Self {
        Self {
            name,
            number,
            lowest: seeds.end.into(),
            seeds,
            taken: 0.into(),
            totals: Mutex::default(),
        }
    }

    /// The totals, or the report of the lowest seed that went wrong.
    pub(super) fn run(self, jobs: usize) -> Result<Sweep, String> {
        let jobs = (self.seeds.end - self.seeds.start).div_ceil(SEEDS_PER_WORKER).min(jobs as u64);
        let outcomes: Result<Vec<_>, _> = thread::scope(|scope| {
            let jobs: Vec<_> = (0..jobs).map(|_| scope.spawn(|| self.work())).collect();
            jobs.into_iter()
                .map(|job| job.join().unwrap_or_else(|payload| panic::resume_unwind(payload)))
                .collect()
        });
        match outcomes?.into_iter().flatten().min_by_key(|suspect| suspect.seed) {
            Some(suspect) => Err(self.examine(suspect)?),
            None => Ok(self.totals.into_inner().expect("no job panicked")),
        }
    }

    fn start_worker(&self) -> Result<Worker, String> {
        Worker::start(self.name, self.number).inspect_err(|_| self.lowest.store(0, Relaxed))
    }

    /// Feeds seeds to one worker until there are no more, or one goes wrong.
    fn work(&self) -> Result<Option<Suspect>, String> {
        let mut worker = self.start_worker()?;
        loop {
            let index = self.taken.fetch_add(1, Relaxed);
            let seed = self.seeds.start.saturating_add(index);
            if seed >= self.lowest.load(Relaxed) {
                return Ok(None);
            }
            let times = if index.is_multiple_of(DOUBLED) { 2 } else { 1 };
            let mut runs = Vec::from_iter(worker.run(seed, false));
            if times == 2 && runs.first().is_some_and(Reply::passed) {
                runs.extend(worker.run(seed, false));
            }
            if runs.len() < times
                || !runs.iter().all(|run| run.passed() && run.agrees_with(&runs[0]))
            {
                self.lowest.fetch_min(seed, Relaxed);
                return Ok(Some(Suspect { seed, runs, worker }));
            }
            self.totals.lock().expect("no job panicked").count(
                seed,
                runs[0].digest,
                runs[0].elapsed,
            );
            if runs[0].worn {
                worker = self.start_worker()?;
            }
        }
    }

    /// Runs the seed in a fresh process, as its replay command will, and writes the report.
    fn examine(&self, Suspect { seed, runs, mut worker }: Suspect) -> Result<String, String> {
        let replay = failure::replay_section(&self.name.replay_command(seed));
        let mut fresh = self.start_worker()?;
        let Some(confirmed) = fresh.run(seed, true) else {
            return Ok(format!("seed {seed} failed: {}{replay}", fresh.finish()));
        };
        if !confirmed.passed()
            && !runs.is_empty()
            && runs.iter().all(|run| run.agrees_with(&confirmed))
        {
            let printed = fresh.finish().output;
            let printed =
                if printed.is_empty() { printed } else { format!("\nlast output:\n{printed}\n") };
            return Ok(format!("{}{printed}{replay}", confirmed.report));
        }
        let again: Vec<_> = (0..2).map_while(|_| worker.run(seed, true)).collect();
        let recorded = || [&confirmed].into_iter().chain(&again);
        let timelines: Vec<_> = recorded().map(|run| run.timeline.as_str()).collect();
        let mut report = format!("seed {seed} failed: {}\n", divergence::describe(&timelines));
        if let Some(failed) = recorded().chain(&runs).find(|run| !run.passed()) {
            report += &format!("\nin one of the runs, {}", failed.report);
        } else if again.is_empty() {
            report += &format!("\nin one of the runs, {}", worker.finish());
        }
        Ok(report)
    }
}

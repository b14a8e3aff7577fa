//! A test's sweep, spread over worker processes.

use std::convert::Infallible;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, mpsc};
use std::time::{Duration, Instant};
use std::{panic, thread};

use super::Sweep;
use super::environment::Seeds;
use super::inquest::Suspect;
use super::service::{Request, Swept};
use super::test::Test;
use super::worker::Worker;

/// One seed in this many runs twice.
const DOUBLED: u64 = 16;

/// A worker takes a few milliseconds to start, so a short sweep has few.
const SEEDS_PER_WORKER: u64 = 64;

/// The time between two lines of progress, in a sweep that was asked for.
const PROGRESS: Duration = Duration::from_secs(5);

pub(super) struct Campaign<'a> {
    test: &'a Test,
    seeds: &'a Seeds,
    start: Instant,
    /// How many seeds have been handed out.
    taken: AtomicU64,
    /// The lowest seed that has gone wrong. Every lower one is still run.
    lowest: AtomicU64,
    totals: Mutex<Sweep>,
}

impl<'a> Campaign<'a> {
    pub(super) fn new(test: &'a Test, seeds: &'a Seeds) -> Self {
        let (start, totals) = (Instant::now(), Mutex::default());
        Self { test, seeds, start, taken: 0.into(), lowest: u64::MAX.into(), totals }
    }

    /// The totals, or the report of the lowest seed that went wrong.
    pub(super) fn run(self, jobs: usize) -> Result<Sweep, String> {
        let jobs = self.seeds.count().div_ceil(SEEDS_PER_WORKER).min(jobs as u64);
        let outcomes: Result<Vec<_>, _> = thread::scope(|scope| {
            let (this, (working, ended)) = (&self, mpsc::channel::<Infallible>());
            let jobs: Vec<_> = std::iter::repeat_n(working, jobs as usize)
                .map(|working| scope.spawn(move || (this.work(), drop(working)).0))
                .collect();
            while self.seeds.are_asked_for
                && ended.recv_timeout(PROGRESS) == Err(mpsc::RecvTimeoutError::Timeout)
            {
                self.test.announce(&self.progress());
            }
            jobs.into_iter()
                .map(|job| job.join().unwrap_or_else(|payload| panic::resume_unwind(payload)))
                .collect()
        });
        match outcomes?.into_iter().flatten().min_by_key(|suspect| suspect.record.seed()) {
            Some(suspect) => Err(self.test.examine(suspect)?),
            None => {
                let mut sweep = self.totals.into_inner().expect("no job panicked");
                sweep.took = self.start.elapsed();
                Ok(sweep)
            }
        }
    }

    fn progress(&self) -> String {
        let (done, spent) =
            (self.taken.load(Relaxed).min(self.seeds.count()), self.start.elapsed().as_secs_f64());
        let rate = done as f64 / spent;
        let mut left = (self.seeds.count() - done) as f64 / rate;
        if let Some(time) = self.seeds.time {
            left = left.min(time.as_secs_f64() - spent);
        }
        let left = humantime::format_duration(Duration::from_secs(left as u64));
        format!("{done} seeds so far, {rate:.0} a second; about {left} to go")
    }

    fn start_worker(&self) -> Result<Worker, String> {
        self.test.start_worker().inspect_err(|_| self.lowest.store(0, Relaxed))
    }

    /// Feeds seeds to one worker until there are no more, or one goes wrong.
    fn work(&self) -> Result<Option<Suspect>, String> {
        let mut worker = self.start_worker()?;
        while let Some((index, seed)) = self.take_seed() {
            let runs =
                match worker.ask(&Request::Sweep { seed, twice: index.is_multiple_of(DOUBLED) }) {
                    Some(Swept::Passed) => continue,
                    Some(Swept::WornOut) => {
                        self.dismiss(std::mem::replace(&mut worker, self.start_worker()?))?;
                        continue;
                    }
                    Some(Swept::Suspect(runs)) => runs,
                    None => Vec::new(),
                };
            self.lowest.fetch_min(seed, Relaxed);
            return Ok(Some(Suspect { record: seed.into(), runs, worker }));
        }
        self.dismiss(worker).map(|()| None)
    }

    fn take_seed(&self) -> Option<(u64, u64)> {
        let is_over = self.seeds.time.is_some_and(|time| self.start.elapsed() >= time);
        // However short the time, a sweep that ran nothing has not passed.
        if is_over && self.taken.load(Relaxed) > 0 {
            return None;
        }
        let index = self.taken.fetch_add(1, Relaxed);
        self.seeds
            .nth(index)
            .filter(|seed| *seed < self.lowest.load(Relaxed))
            .map(|seed| (index, seed))
    }

    fn dismiss(&self, mut worker: Worker) -> Result<(), String> {
        let Some(totals) = worker.ask(&Request::Totals) else {
            return Err(format!("a worker died between two seeds: {}", worker.finish()));
        };
        self.totals.lock().expect("no job panicked").add(&totals);
        Ok(())
    }
}

//! A simulation as a `cargo test` test.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::campaign::Campaign;
use super::environment::{self, Environment, Seeds, Selection};
use super::inquest::Suspect;
use super::regressions::{self, Case, Revisit};
use super::service::{self, Outcome, Request};
use super::worker::Worker;
use super::{Failure, Simulation, TestName};
use crate::Record;
use crate::world::driver::Plan;

/// One sweep of one test.
pub(super) struct Test {
    pub(super) name: TestName,
    /// Which of the test's sweeps this is.
    number: u32,
    keep: bool,
}

impl Simulation {
    /// Runs the test's kept regressions, and then the seeds that the environment asks for or else
    /// the simulation's own. This is what [`#[tickwire_sim::test]`](crate::test) calls.
    ///
    /// A sweep runs in worker processes. Each runs the test of this name again, up to this call.
    ///
    /// # Panics
    ///
    /// With the shrunk report of the lowest seed that fails, or if a variable is not valid.
    #[track_caller]
    pub fn test(&self, name: TestName) {
        if let Err(report) = self.try_test(name) {
            panic!("{report}");
        }
    }

    fn try_test(&self, name: TestName) -> Result<(), String> {
        let number = name.count_sweep()?;
        let shrink_time = environment::shrink_time()?.unwrap_or(self.shrink_time);
        match environment::worker()? {
            Some(served) if served == number => {
                service::serve(self.clone().shrink_time(shrink_time))
            }
            Some(_) => return Ok(()),
            None => {}
        }
        let Environment { selection, jobs, keep } = Environment::read(self.seeds)?;
        let test = Test { name, number, keep };
        match selection {
            Selection::Replay(record) => self.show(&test, &record),
            Selection::Crash(path) => test.replay_crash(&path),
            Selection::Sweep(seeds) => {
                test.run_regressions().and_then(|()| test.sweep(&seeds, jobs))
            }
        }
    }

    /// Runs one record in this process, where a debugger can see it, and prints its timeline.
    fn show(&self, test: &Test, record: &Record) -> Result<(), String> {
        let mut run = self.execute(Plan { loud: true, ..self.explanation(record) });
        let (page, seed, digest) =
            (run.save_for_report(&test.output_stem()), record.seed(), run.digest);
        println!("{}seed {seed}: digest {digest:016x}", run.trace.take().unwrap_or_default());
        let Outcome { failure: Some(failure), lead_up, .. } = Outcome::of(run) else {
            println!("timeline: {page}");
            return Ok(());
        };
        Err(format!("{failure:#}{}", test.keep(&failure, lead_up)))
    }
}

impl Test {
    pub(super) fn start_worker(&self) -> Result<Worker, String> {
        Worker::start(self.name, self.number)
    }

    pub(super) fn output_stem(&self) -> PathBuf {
        self.name.output_stem(self.number)
    }

    /// Prints past the test harness, which would show it only if the test failed.
    pub(super) fn announce(&self, text: &str) {
        let _ = io::stdout().write_all(format!("{}: {text}\n", self.name.path()).as_bytes());
    }

    /// Keeps the failure if that is asked for, and gives the report's last line.
    pub(super) fn keep(&self, failure: &Failure, lead_up: u64) -> String {
        let path = self.name.regressions(self.number);
        match self.keep.then(|| regressions::keep(&path, failure, lead_up)) {
            None => "add TICKWIRE_KEEP=1 to keep it as a regression\n".into(),
            Some(Ok(())) => format!("kept in {}\n", path.display()),
            Some(Err(error)) => format!("not kept: {error}\n"),
        }
    }

    fn sweep(&self, seeds: &Seeds, jobs: usize) -> Result<(), String> {
        if seeds.time.is_some() {
            self.announce(&format!("sweeping from seed {}", seeds.range.start));
        }
        let sweep = Campaign::new(self, seeds).run(jobs)?;
        if seeds.are_asked_for {
            self.announce(&format!("{sweep:#}"))
        } else {
            println!("{sweep}")
        }
        Ok(())
    }

    fn replay_crash(&self, path: &Path) -> Result<(), String> {
        let bytes = fs::read(self.name.find(path))
            .map_err(|error| format!("cannot read TICKWIRE_CRASH={}: {error}", path.display()))?;
        self.check(self.start_worker()?, Record::from_bytes(&bytes))?;
        self.announce(&format!("the run of {} passes", path.display()));
        Ok(())
    }

    /// Gives the worker back if the record passes in it, and otherwise the report.
    fn check(&self, mut worker: Worker, record: Record) -> Result<Worker, String> {
        let outcome = worker.ask(&Request::Run(record.clone()));
        self.judge(worker, record, outcome)
    }

    fn judge(
        &self,
        worker: Worker,
        record: Record,
        outcome: Option<Outcome>,
    ) -> Result<Worker, String> {
        match outcome {
            Some(Outcome { failure: None, .. }) => Ok(worker),
            outcome => {
                Err(self.examine(Suspect { record, runs: Vec::from_iter(outcome), worker })?)
            }
        }
    }

    fn run_regressions(&self) -> Result<(), String> {
        let path = self.name.regressions(self.number);
        for case in regressions::load(&path)? {
            let place = format!("the regression at {}:{}", path.display(), case.line);
            self.revisit(case, &place).map_err(|report| format!("{place} fails\n\n{report}"))?;
        }
        Ok(())
    }

    fn revisit(&self, case: Case, place: &str) -> Result<(), String> {
        let mut worker = self.start_worker()?;
        let Some(Revisit { outcome, missed, variations }) =
            worker.ask(&Request::Revisit(case.record.clone()))
        else {
            return self.judge(worker, case.record, None).map(drop);
        };
        let has_moved = outcome.lead_up != case.lead_up;
        let worker = self.judge(worker, case.record, Some(outcome))?;
        variations.into_iter().try_fold(worker, |worker, record| self.check(worker, record))?;
        if !missed.is_empty() {
            let missed = missed.join(", and no ");
            self.announce(&format!(
                "{place} no longer matches the program: its run has no {missed}. Keep the failure afresh, or delete the line"
            ));
        } else if has_moved {
            println!(
                "{place} no longer matches the program exactly: the run differs before its first fault. It passes, and so do its variations"
            );
        }
        Ok(())
    }
}

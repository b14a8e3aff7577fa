//! A simulation as a `cargo test` test.

use std::collections::BTreeMap;
use std::env;
use std::sync::{Mutex, PoisonError};
use std::thread::{self, ThreadId};

use super::campaign::Campaign;
use super::environment::{self, Selection};
use super::{Simulation, Sweep, worker};
use crate::world::choices::Feed;
use crate::world::driver::Plan;

/// Where a test is, for the command that replays it. [`test_name!`](crate::test_name) makes one.
#[derive(Clone, Copy, Debug)]
pub struct TestName {
    #[doc(hidden)]
    pub package: Option<&'static str>,
    #[doc(hidden)]
    pub binary: Option<&'static str>,
    #[doc(hidden)]
    pub module: &'static str,
    #[doc(hidden)]
    pub function: &'static str,
}

/// The [`TestName`] of the `#[test]` function of this name in the calling module.
#[macro_export]
macro_rules! test_name {
    ($function:ident) => {
        $crate::TestName {
            package: ::core::option_env!("CARGO_PKG_NAME"),
            binary: ::core::option_env!("CARGO_BIN_NAME"),
            module: ::core::module_path!(),
            function: ::core::stringify!($function),
        }
    };
}

impl TestName {
    /// The name that the test harness knows it by.
    pub(super) fn path(&self) -> String {
        match self.module.split_once("::") {
            Some((_crate, module)) => format!("{module}::{}", self.function),
            None => self.function.to_owned(),
        }
    }

    /// How many sweeps this test has begun before this one. A worker finds its sweep by that number,
    /// so they must come in a fixed order.
    fn count_sweep(&self) -> Result<u32, String> {
        static BEGUN: Mutex<BTreeMap<String, (ThreadId, u32)>> = Mutex::new(BTreeMap::new());
        let (mut begun, me) =
            (BEGUN.lock().unwrap_or_else(PoisonError::into_inner), thread::current().id());
        let (thread, count) = begun.entry(self.path()).or_insert((me, 0));
        if *thread != me {
            return Err(format!("the sweeps of {} must all start on one thread", self.path()));
        }
        *count += 1;
        Ok(*count - 1)
    }

    pub(super) fn replay_command(&self, seed: u64) -> String {
        let package = self.package.map(|package| format!(" -p {package}")).unwrap_or_default();
        // Unless it is named, Cargo would skip an example, as the harness would an ignored test.
        let example = self.binary.filter(|_| is_example());
        let target = example.map(|name| format!(" --example {name}")).unwrap_or_default();
        let path = self.path();
        format!(
            "TICKWIRE_SEED={seed} cargo test{package}{target} -- --exact {path} --include-ignored --nocapture"
        )
    }
}

fn is_example() -> bool {
    env::current_exe().is_ok_and(|path| path.parent().is_some_and(|dir| dir.ends_with("examples")))
}

impl Simulation {
    /// Runs the seeds that the environment asks for, or else the simulation's own. This is what
    /// [`#[tickwire_sim::test]`](crate::test) calls.
    ///
    /// A sweep runs in worker processes. Each runs the test of this name again, up to this call.
    ///
    /// # Panics
    ///
    /// With the report of the lowest seed that fails, or if a variable is not valid.
    #[track_caller]
    pub fn test(&self, name: TestName) {
        if let Err(report) = self.try_test(name) {
            panic!("{report}");
        }
    }

    fn try_test(&self, name: TestName) -> Result<(), String> {
        let number = name.count_sweep()?;
        match environment::worker()? {
            Some(served) if served == number => worker::serve(self),
            Some(_) => return Ok(()),
            None => {}
        }
        let jobs = environment::jobs()?;
        match environment::selection(self.seeds)? {
            Selection::Replay(seed) => self.show(seed),
            Selection::Sweep(seeds) => {
                let Sweep { passed, digest, elapsed, .. } =
                    Campaign::new(name, number, seeds).run(jobs)?;
                println!(
                    "{passed} seeds passed, in {elapsed:.1?} of simulated time; digest {digest:016x}"
                );
                Ok(())
            }
        }
    }

    /// Runs one seed in this process, where a debugger can see it, and prints its timeline.
    fn show(&self, seed: u64) -> Result<(), String> {
        let run = self.execute(Plan { loud: true, ..self.plan(Feed::Seed(seed), true) });
        println!("{}seed {seed}: digest {:016x}", run.trace.unwrap_or_default(), run.digest);
        run.result.map_err(|failure| failure.to_string())
    }
}

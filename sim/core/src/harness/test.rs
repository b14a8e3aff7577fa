//! A simulation as a `cargo test` test.

use super::environment::{self, Selection};
use super::{Failure, Simulation};
use crate::world::choices::Feed;
use crate::world::driver::Plan;

/// Where a test is, for the command that replays it. [`test_name!`](crate::test_name) makes one.
#[derive(Clone, Copy, Debug)]
pub struct TestName {
    #[doc(hidden)]
    pub package: Option<&'static str>,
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
            module: ::core::module_path!(),
            function: ::core::stringify!($function),
        }
    };
}

impl TestName {
    /// The name that the test harness knows it by.
    fn path(&self) -> String {
        match self.module.split_once("::") {
            Some((_crate, module)) => format!("{module}::{}", self.function),
            None => self.function.to_owned(),
        }
    }

    fn replay_command(&self, seed: u64) -> String {
        let package = self.package.map(|package| format!(" -p {package}")).unwrap_or_default();
        format!("TICKWIRE_SEED={seed} cargo test{package} -- --exact {} --nocapture", self.path())
    }
}

impl Simulation {
    /// Runs the seeds that the environment asks for, or else the simulation's own. This is what
    /// [`#[tickwire_sim::test]`](crate::test) calls.
    ///
    /// # Panics
    ///
    /// With the report of the lowest seed that fails, or if a variable is not valid.
    #[track_caller]
    pub fn test(&self, name: TestName) {
        let failure = match environment::selection(self.seeds) {
            Ok(Selection::Replay(seed)) => self.show(seed),
            Ok(Selection::Sweep(seeds)) => self.sweep(seeds).failure,
            Err(message) => panic!("{message}"),
        };
        if let Some(mut failure) = failure {
            failure.replay = Some(name.replay_command(failure.seed));
            panic!("{failure}");
        }
    }

    /// Runs one seed, and prints its timeline.
    fn show(&self, seed: u64) -> Option<Failure> {
        let run = self.execute(Plan { loud: true, ..self.plan(Feed::Seed(seed), true) });
        println!("{}seed {seed}: digest {:016x}", run.trace.unwrap_or_default(), run.digest);
        run.result.err()
    }
}

//! Which test a simulation is, and so how it is run again and where its files go.

use std::collections::BTreeMap;
use std::env;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::thread::{self, ThreadId};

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
    #[doc(hidden)]
    pub file: &'static str,
    #[doc(hidden)]
    pub package_dir: Option<&'static str>,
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
            file: ::core::file!(),
            package_dir: ::core::option_env!("CARGO_MANIFEST_DIR"),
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
    pub(super) fn count_sweep(&self) -> Result<u32, String> {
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

    /// What the files of the test's sweep of this number are called, without their extensions.
    fn stem(&self, sweep: u32) -> String {
        let stem =
            format!("{}::{}", self.module, self.function).replace("::", ".").replace("r#", "");
        if sweep == 0 { stem } else { format!("{stem}.{}", sweep + 1) }
    }

    /// Where a run's timeline goes: beside the folder of the test's binary.
    pub(super) fn output_stem(&self, sweep: u32) -> PathBuf {
        let binary = env::current_exe().unwrap_or_default();
        binary.ancestors().nth(2).unwrap_or(Path::new("")).join("tickwire").join(self.stem(sweep))
    }

    pub(super) fn regressions(&self, sweep: u32) -> PathBuf {
        self.find(self.file.as_ref()).with_file_name("regressions").join(self.stem(sweep) + ".txt")
    }

    /// Cargo runs a test in its package's folder, but the compiler's paths, and those that a user
    /// types, start at the workspace's root.
    pub(super) fn find(&self, path: &Path) -> PathBuf {
        let folders = Path::new(self.package_dir.unwrap_or("")).ancestors();
        folders.map(|folder| folder.join(path)).find(|path| path.exists()).unwrap_or(path.into())
    }

    /// The command that runs the test with `TICKWIRE_SEED` set to `word`.
    pub(super) fn replay_command(&self, word: &str) -> String {
        let package = self.package.map(|package| format!(" -p {package}")).unwrap_or_default();
        // Unless it is named, Cargo would skip an example, as the harness would an ignored test.
        let example = self.binary.filter(|_| is_example());
        let target = example.map(|name| format!(" --example {name}")).unwrap_or_default();
        let path = self.path();
        format!(
            "TICKWIRE_SEED={word} cargo test{package}{target} -- --exact {path} --include-ignored --nocapture"
        )
    }
}

fn is_example() -> bool {
    env::current_exe().is_ok_and(|path| path.parent().is_some_and(|dir| dir.ends_with("examples")))
}

//! Failing a run for something that cannot be simulated, and saying where it was done.

use std::backtrace::Backtrace;
use std::path;

use crate::world::World;
use crate::world::verdict::Cause;

/// Frames of these crates lie between the program and the call that gave it away.
const LIBRARIES: [&str; 8] =
    ["std", "core", "alloc", "corosensei", "mio", "socket2", "libc", "tickwire_sim"];

/// The paths of std, of dependencies, and of Tickwire's thin layers over the platform hold one of these.
const FOREIGN_SOURCES: [&str; 5] = [
    "/rustc/",
    "/rustlib/src/",
    "/registry/src/",
    "framework/core/src/platform/",
    "framework/core/src/sync/",
];

impl World {
    #[cold]
    pub(super) fn refuse(&mut self, what: &str, advice: &str) {
        if !self.scheduler.dying {
            self.fail(Cause::Unsupported, format!("{what}{}\n{advice}", callers_place()));
        }
    }
}

/// Where the program is, as ", at FILE:LINE", if that can be told. The world must be held: libc is
/// then the real one, so the backtrace can take its locks.
pub(in crate::world) fn callers_place() -> String {
    place_in(&Backtrace::force_capture().to_string()).unwrap_or_default()
}

/// The innermost line of the program's own source, or its innermost function if there are no lines.
fn place_in(backtrace: &str) -> Option<String> {
    let lines = || backtrace.lines().map(str::trim);
    let is_library = |source: &str| {
        let simulator = concat!(env!("CARGO_MANIFEST_DIR"), "/src");
        FOREIGN_SOURCES.iter().any(|part| source.contains(part))
            || path::absolute(source).is_ok_and(|source| source.starts_with(simulator))
    };
    let mut sources = lines().filter_map(|line| line.strip_prefix("at "));
    if let Some(source) = sources.find(|source| source.contains(".rs:") && !is_library(source)) {
        return Some(format!(", at {source}"));
    }
    let mut functions = lines().filter_map(|line| Some(line.split_once(": ")?.1));
    let function = functions.find(|function| {
        let owner = function.trim_start_matches(['<', '&']).split_once("::");
        owner.is_some_and(|(owner, _)| !LIBRARIES.contains(&owner))
    });
    function.map(|function| format!(", in {function}"))
}

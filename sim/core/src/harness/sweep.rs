//! The totals of a range of seeds, and their summary.

use std::fmt;
use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tickwire::platform::Mark;

use super::{Failure, Run};
use crate::Family;
use crate::world::marks::GOALS;
use crate::world::tally::Tally;

/// How many unreached marks a summary lists, unless it is printed with `{:#}`.
const SHOWN_MARKS: usize = 10;

/// What came of a range of seeds. It prints as a summary.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Sweep {
    /// How many seeds passed.
    pub passed: u64,
    /// The failure that stopped the sweep.
    pub failure: Option<Failure>,
    /// A hash of the digests of the seeds that passed, in any order.
    pub digest: u64,
    /// The simulated time of those seeds together.
    pub elapsed: Duration,
    /// The real time that the sweep took.
    pub took: Duration,
    tally: Tally,
}

impl Sweep {
    pub(super) fn count<T>(&mut self, seed: u64, run: &Run<T>) {
        self.passed += 1;
        self.digest = self.digest.wrapping_add(run.digest.wrapping_mul(seed << 1 | 1));
        self.elapsed += run.elapsed;
        self.tally.add(&run.tally);
    }

    pub(super) fn add(&mut self, other: &Self) {
        self.passed += other.passed;
        self.digest = self.digest.wrapping_add(other.digest);
        self.elapsed += other.elapsed;
        self.tally.add(&other.tally);
    }

    /// How often chaos struck with this family, in the seeds that passed.
    pub fn faults(&self, family: Family) -> u64 {
        self.tally.strikes(family)
    }

    /// The families that chaos could draw, but that never touched a packet, a call or a process.
    pub fn without_effect(&self) -> Vec<Family> {
        Family::ALL.iter().copied().filter(|family| self.tally.was_in_vain(*family)).collect()
    }

    /// The [`sometimes!`](tickwire::sometimes) marks that no passing seed reached, whether or not
    /// their code ran. Those of crates from outside the workspace are left out.
    pub fn unreached(&self) -> Vec<&'static Mark> {
        // Cargo gives the compiler relative paths for a workspace's own crates alone.
        let goals = GOALS.iter().enumerate().filter(|(_, mark)| Path::new(mark.file).is_relative());
        goals.filter(|(goal, _)| !self.tally.has_reached(*goal)).map(|(_, mark)| *mark).collect()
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

impl fmt::Display for Sweep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { passed, digest, took, .. } = self;
        let elapsed = rounded(self.elapsed);
        writeln!(f, "{passed} seeds passed, in {elapsed} of simulated time; digest {digest:016x}")?;
        write!(f, "  {:.0} seeds a second, for {took:.1?}", *passed as f64 / took.as_secs_f64())?;
        let struck = Family::ALL.iter().filter(|family| self.faults(**family) > 0);
        let struck = struck.map(|family| format!("{} {}", self.faults(*family), family.name()));
        list(f, "faults", struck.collect())?;
        write!(f, "\n  preemptions: {}", self.tally.preemptions)?;
        let in_vain = self.without_effect().into_iter().map(|family| family.name().to_owned());
        list(f, "faults that never took effect", in_vain.collect())?;
        let unreached = self.unreached();
        let shown = if f.alternate() { usize::MAX } else { SHOWN_MARKS };
        for Mark { name, file, line, .. } in unreached.iter().take(shown) {
            write!(f, "\n  never reached: {name:?} at {file}:{line}")?;
        }
        match unreached.len().saturating_sub(shown) {
            0 => Ok(()),
            more => write!(f, "\n  never reached: {more} more"),
        }
    }
}

fn list(f: &mut fmt::Formatter<'_>, title: &str, items: Vec<String>) -> fmt::Result {
    if items.is_empty() { Ok(()) } else { write!(f, "\n  {title}: {}", items.join(", ")) }
}

fn rounded(time: Duration) -> impl fmt::Display {
    humantime::format_duration(match time.as_secs() {
        0..60 => Duration::from_millis(time.as_millis() as u64),
        seconds => Duration::from_secs(seconds),
    })
}

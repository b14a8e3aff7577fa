//! The variables that steer a test.

use std::hash::{BuildHasher, RandomState};
use std::num::NonZeroUsize;
use std::ops::Range;
use std::path::PathBuf;
use std::time::Duration;
use std::{env, thread};

use super::{service, worker};
use crate::Record;

pub(super) struct Environment {
    pub(super) selection: Selection,
    /// How many workers may run at once.
    pub(super) jobs: usize,
    /// Whether a failure is added to the test's regressions.
    pub(super) keep: bool,
}

pub(super) enum Selection {
    Replay(Box<Record>),
    /// A fuzzer's file.
    Crash(PathBuf),
    Sweep(Seeds),
}

pub(super) struct Seeds {
    pub(super) range: Range<u64>,
    /// This machine's share: the seeds that leave the first number when divided by the second.
    shard: (u64, u64),
    pub(super) time: Option<Duration>,
    /// Whether the user chose them, and so wants to see how the sweep goes.
    pub(super) are_asked_for: bool,
}

impl Environment {
    /// What the environment asks for. By default that is the first `seeds` seeds.
    pub(super) fn read(seeds: u64) -> Result<Self, String> {
        let jobs =
            read("TICKWIRE_JOBS", "a number of processes from 1 up", |text| text.parse().ok())?;
        let jobs =
            jobs.or_else(|| thread::available_parallelism().ok()).map_or(1, NonZeroUsize::get);
        let keep = read("TICKWIRE_KEEP", "1 or 0", |text| {
            ["0", "1"].contains(&text).then(|| text == "1")
        })?;
        let seeds = Seeds::read(seeds)?;
        let record = try_read("TICKWIRE_SEED", |text| {
            let expected = |why| format!("a seed such as 17, or a record from a report; {why}");
            text.parse::<Record>().map_err(expected)
        })?;
        let selection = match (record, env::var_os("TICKWIRE_CRASH")) {
            (Some(_), Some(_)) => {
                return Err("set TICKWIRE_SEED or TICKWIRE_CRASH, not both".into());
            }
            (Some(record), None) => Selection::Replay(Box::new(record)),
            (None, Some(path)) => Selection::Crash(path.into()),
            (None, None) if seeds.range.is_empty() => {
                return Err("`seeds = 0` would test nothing".into());
            }
            (None, None) => Selection::Sweep(seeds),
        };
        Ok(Self { selection, jobs, keep: keep.unwrap_or(false) })
    }
}

impl Seeds {
    fn read(count: u64) -> Result<Self, String> {
        let range =
            read("TICKWIRE_SEEDS", "a count such as 1000, or a range such as 500..600", range)?;
        let time = read("TICKWIRE_FOR", "a time such as 30s, 10m or 2h", |text| {
            duration(text).filter(|time| !time.is_zero())
        })?;
        let shard = read("TICKWIRE_SHARD", "a share such as 2/8, counted from 0 or from 1", shard)?;
        let are_asked_for = range.is_some() || time.is_some();
        let fresh = || RandomState::new().hash_one(()) % 1_000_000 * 1_000_000..u64::MAX;
        let range = range.or_else(|| time.map(|_| fresh())).unwrap_or(0..count);
        Ok(Self { range, shard: shard.unwrap_or((0, 1)), time, are_asked_for })
    }

    /// This machine's seed at `index`, if it has that many.
    pub(super) fn nth(&self, index: u64) -> Option<u64> {
        let (start, (share, shares)) = (self.range.start, self.shard);
        let offset = (share + shares - start % shares) % shares;
        let seed = index.checked_mul(shares)?.checked_add(offset)?.checked_add(start)?;
        self.range.contains(&seed).then_some(seed)
    }

    /// How many seeds this machine has.
    pub(super) fn count(&self) -> u64 {
        self.nth(0).map_or(0, |first| (self.range.end - first).div_ceil(self.shard.1))
    }
}

/// The time for shrinking that is asked for, in place of the test's own.
pub(super) fn shrink_time() -> Result<Option<Duration>, String> {
    read("TICKWIRE_SHRINK", "a time such as 30s, or 0 for no shrinking", duration)
}

/// Which of its test's sweeps this process serves, if it is a worker.
pub(super) fn worker() -> Result<Option<u32>, String> {
    // Any other process that took itself for one would skip its sweeps, and pass.
    let parse = |text: &str| text.parse().ok().filter(|_| service::is_connected());
    read(worker::VARIABLE, "to be unset: it is the simulator's own", parse)
}

fn read<T>(
    name: &str,
    expected: &str,
    parse: impl FnOnce(&str) -> Option<T>,
) -> Result<Option<T>, String> {
    try_read(name, |text| parse(text).ok_or_else(|| expected.to_owned()))
}

/// An error of `parse` says what was expected.
fn try_read<T>(
    name: &str,
    parse: impl FnOnce(&str) -> Result<T, String>,
) -> Result<Option<T>, String> {
    let Some(value) = env::var_os(name) else { return Ok(None) };
    let parsed = parse(value.to_string_lossy().trim());
    parsed
        .map(Some)
        .map_err(|expected| format!("{name}={value:?} is not valid: expected {expected}"))
}

fn range(text: &str) -> Option<Range<u64>> {
    let (start, end) = text.split_once("..").unwrap_or(("0", text));
    Some(start.parse().ok()?..end.parse().ok()?).filter(|range| !range.is_empty())
}

/// In lower case, since humantime would take "10M" for ten months.
fn duration(text: &str) -> Option<Duration> {
    let century = Duration::from_secs(100 * 365 * 86_400);
    humantime::parse_duration(&text.to_ascii_lowercase()).ok().filter(|time| *time < century)
}

/// Kubernetes counts its jobs from 0 and GitLab from 1, so `n/n` is the same share as `0/n`.
fn shard(text: &str) -> Option<(u64, u64)> {
    let (share, shares) = text.split_once('/')?;
    let [share, shares] = [share.parse::<u32>().ok()?, shares.parse().ok()?].map(u64::from);
    (share <= shares && shares > 0).then(|| (share % shares, shares))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shards_counted_from_either_end_cover_each_seed_once() {
        for shares in [["0/3", "1/3", "2/3"], ["1/3", "2/3", "3/3"]] {
            let mut all = Vec::new();
            for shard in shares.map(|text| shard(text).unwrap()) {
                let seeds = Seeds { range: 5..15, shard, time: None, are_asked_for: false };
                let own: Vec<_> = (0..).map_while(|index| seeds.nth(index)).collect();
                assert_eq!(own.len() as u64, seeds.count());
                all.extend(own);
            }
            all.sort_unstable();
            assert_eq!(all, Vec::from_iter(5..15));
        }
    }
}

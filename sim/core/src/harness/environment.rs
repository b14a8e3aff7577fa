//! The variables that steer a test.

use std::num::NonZeroUsize;
use std::ops::Range;
use std::{env, thread};

use super::worker;

/// Which seeds to run.
#[derive(Debug, PartialEq)]
pub(super) enum Selection {
    Replay(u64),
    Sweep(Range<u64>),
}

/// What the environment asks for, or else the first `seeds` seeds.
pub(super) fn selection(seeds: u64) -> Result<Selection, String> {
    let seed = read("TICKWIRE_SEED", "a seed, such as 17", |text| text.parse().ok())?;
    let range = read("TICKWIRE_SEEDS", "a count such as 1000, or a range such as 500..600", range)?;
    Ok(match seed {
        Some(seed) => Selection::Replay(seed),
        None if seeds == 0 && range.is_none() => {
            return Err("`seeds = 0` would test nothing".into());
        }
        None => Selection::Sweep(range.unwrap_or(0..seeds)),
    })
}

/// How many workers may run at once.
pub(super) fn jobs() -> Result<usize, String> {
    let asked = read("TICKWIRE_JOBS", "a number of processes from 1 up", |text| text.parse().ok())?;
    Ok(asked.or_else(|| thread::available_parallelism().ok()).map_or(1, NonZeroUsize::get))
}

/// Which of its test's sweeps this process serves, if it is a worker.
pub(super) fn worker() -> Result<Option<u32>, String> {
    // Any other process that took itself for one would skip its sweeps, and pass.
    let parse = |text: &str| text.parse().ok().filter(|_| worker::is_connected());
    read(worker::VARIABLE, "to be unset: it is the simulator's own", parse)
}

fn read<T>(
    name: &str,
    expected: &str,
    parse: impl FnOnce(&str) -> Option<T>,
) -> Result<Option<T>, String> {
    let Some(value) = env::var_os(name) else { return Ok(None) };
    let parsed = value.to_str().and_then(|text| parse(text.trim()));
    parsed.map(Some).ok_or_else(|| format!("{name}={value:?} is not valid: expected {expected}"))
}

fn range(text: &str) -> Option<Range<u64>> {
    let (start, end) = text.split_once("..").unwrap_or(("0", text));
    Some(start.parse().ok()?..end.parse().ok()?).filter(|range| !range.is_empty())
}

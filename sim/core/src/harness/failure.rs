//! The report of a failed run.

use std::fmt;
use std::time::Duration;

use crate::world::verdict::Problem;
use crate::{Cause, Event, EventKind, Trace, Waiting};

/// How many lines of each list a report shows.
const SHOWN_EVENTS: usize = 20;
const SHOWN_FAULTS: usize = 12;
const SHOWN_THREADS: usize = 30;

/// Why a run failed, and what led up to it. It prints as the report.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Failure {
    /// The seed that repeats it.
    pub seed: u64,
    /// What kind of failure it is.
    pub cause: Cause,
    /// The panic, the error or the limit, in words.
    pub message: String,
    /// The host to blame.
    pub host: String,
    /// The thread to blame.
    pub thread: String,
    /// The simulated time since the run began.
    pub at: Duration,
    /// What each thread was doing, after a deadlock or at a limit.
    pub waiting: Vec<Waiting>,
    /// The timeline's lines for faults and repairs.
    pub faults: Vec<String>,
    /// The timeline's last lines.
    pub last_events: Vec<String>,
    /// A command that replays it, for the caller to fill in. The report then ends with it.
    pub replay: Option<String>,
}

impl Failure {
    pub(super) fn new(seed: u64, problem: Problem, at: Duration, trace: Option<&Trace>) -> Self {
        let Problem { cause, message, host, thread, waiting } = problem;
        let (mut faults, mut last_events) = (Vec::new(), Vec::new());
        if let Some(trace) = trace {
            let line = |event| trace.line(event);
            let is_fault = |event: &&Event| matches!(event.kind, EventKind::Fault(_));
            faults.extend(trace.events().filter(is_fault).map(line));
            last_events.extend(trace.events().rev().take(SHOWN_EVENTS).rev().map(line));
        }
        Self { seed, cause, message, host, thread, at, waiting, faults, last_events, replay: None }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { seed, host, thread, .. } = self;
        writeln!(f, "seed {seed} failed at {:.6} s, on {host}/{thread}", self.at.as_secs_f64())?;
        self.message.lines().try_for_each(|line| writeln!(f, "  {line}"))?;
        let threads: Vec<_> = self.waiting.iter().map(|waiting| format!("  {waiting}")).collect();
        list(f, "threads", &threads[..threads.len().min(SHOWN_THREADS)], threads.len())?;
        let recent = self.faults.len().saturating_sub(SHOWN_FAULTS);
        list(f, "faults", &self.faults[recent..], self.faults.len())?;
        list(f, "last events", &self.last_events, self.last_events.len())?;
        self.replay.iter().try_for_each(|command| f.write_str(&replay_section(command)))
    }
}

pub(super) fn replay_section(command: &str) -> String {
    format!("\nreplay with:\n  {command}\n")
}

fn list(f: &mut fmt::Formatter<'_>, title: &str, shown: &[String], total: usize) -> fmt::Result {
    match shown.len() {
        0 => return Ok(()),
        count if count < total => writeln!(f, "\n{title} ({count} of {total}):")?,
        _ => writeln!(f, "\n{title}:")?,
    }
    shown.iter().try_for_each(|line| writeln!(f, "{line}"))
}

// `unwrap` and `main` print this form.
impl fmt::Debug for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Failure {}

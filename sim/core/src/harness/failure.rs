//! The report of a failed run.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::world::verdict::{Problem, Verdict};
use crate::{Cause, Event, EventKind, Record, Trace, Waiting};

/// How many lines of each part a report shows, so that it fits a screen. The timeline has the rest.
const SHOWN_MESSAGE: usize = 16;
const SHOWN_INPUTS: usize = 6;
const SHOWN_THREADS: usize = 12;
const SHOWN_FAULTS: usize = 10;
const SHOWN_EVENTS: usize = 15;

/// How many characters of a line it shows, unless it is printed with `{:#}`.
const SHOWN_WIDTH: usize = 400;

/// Why a run failed, and what led up to it. It prints as the report, and with `{:#}` in full.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Failure {
    /// The seed that it came from.
    pub seed: u64,
    /// What repeats it: that seed, or the shrunk record.
    pub record: Record,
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
    /// The test's generated inputs, each as `name = value`.
    pub inputs: Vec<String>,
    /// How many faults chaos drew, with each `buggify!` that fired. Repairs do not count.
    pub drawn_faults: u64,
    /// How often a thread was preempted.
    pub preemptions: u64,
    /// Faults and repairs in plain words, scripted ones too, and the preemptions if they were few.
    pub faults: Vec<String>,
    /// The timeline's last lines.
    pub last_events: Vec<String>,
    /// What it was shrunk from, if it was.
    pub shrinking: Option<Shrinking>,
    /// Where its timeline page is, for the caller to fill in.
    pub timeline: Option<String>,
    /// A command that replays it, likewise. The report then ends with it.
    pub replay: Option<String>,
}

/// What a failure was before it was shrunk, and what that took.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Shrinking {
    /// As [`Failure::drawn_faults`].
    pub drawn_faults: u64,
    /// As [`Failure::preemptions`].
    pub preemptions: u64,
    /// How many runs were tried.
    pub runs: u64,
    /// The real time that they took.
    pub took: Duration,
}

impl Failure {
    pub(super) fn new(record: Record, problem: Problem, verdict: &Verdict) -> Self {
        let Problem { cause, message, host, thread, waiting } = problem;
        let preemptions = verdict.tally.preemptions;
        let (mut faults, mut last_events) = (Vec::new(), Vec::new());
        if let Some(trace) = &verdict.trace {
            let are_few = preemptions <= SHOWN_FAULTS as u64 / 2;
            faults.extend(trace.events().filter_map(|event| fault_line(trace, event, are_few)));
            let last = trace.events().rev().take(SHOWN_EVENTS).rev();
            last_events.extend(last.map(|event| trace.line(event)));
        }
        let inputs = verdict.story.iter().flat_map(|story| &story.inputs);
        Self {
            seed: record.seed(),
            record,
            cause,
            message,
            host,
            thread,
            at: verdict.elapsed,
            waiting,
            inputs: inputs.map(|input| input.shown.clone()).collect(),
            drawn_faults: verdict.tally.faults(),
            preemptions,
            faults,
            last_events,
            shrinking: None,
            timeline: None,
            replay: None,
        }
    }
}

fn fault_line(trace: &Trace, event: &Event, with_preemptions: bool) -> Option<String> {
    let subject = match event.kind {
        EventKind::Fault(_) => String::new(),
        EventKind::Preempted if !with_preemptions => return None,
        EventKind::Preempted | EventKind::Buggified => {
            format!("{}/{} ", trace.host_name(event.host), trace.thread_name(event.thread)?)
        }
        _ => return None,
    };
    Some(format!("{:.3} s: {subject}{}", event.at.as_secs_f64(), trace.describe(event)))
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { seed, host, thread, .. } = self;
        writeln!(f, "seed {seed} failed at {:.6} s, on {host}/{thread}", self.at.as_secs_f64())?;
        lines(f, self.message.lines(), SHOWN_MESSAGE)?;
        if let Some(Shrinking { drawn_faults, preemptions, runs, took }) = self.shrinking {
            let (before, after) =
                (burden(drawn_faults, preemptions), burden(self.drawn_faults, self.preemptions));
            writeln!(f, "\nshrunk from {before} to {after}, in {runs} runs and {took:.1?}")?;
        }
        section(f, "inputs", &self.inputs, SHOWN_INPUTS)?;
        section(f, "threads", &self.waiting, SHOWN_THREADS)?;
        let recent = if f.alternate() { 0 } else { self.faults.len().saturating_sub(SHOWN_FAULTS) };
        let title =
            if recent == 0 { "faults".into() } else { format!("faults, after {recent} more") };
        section(f, &title, &self.faults[recent..], SHOWN_FAULTS)?;
        let events = self.last_events.iter().map(|event| event.lines().next().unwrap_or_default());
        section(f, "last events", &Vec::from_iter(events), SHOWN_EVENTS)?;
        self.timeline.iter().try_for_each(|page| writeln!(f, "\ntimeline: {page}"))?;
        self.replay.iter().try_for_each(|command| f.write_str(&replay_section(command)))
    }
}

pub(super) fn replay_section(command: &str) -> String {
    format!("\nreplay with:\n  {command}\n")
}

fn burden(faults: u64, preemptions: u64) -> String {
    let count = |count, what| format!("{count} {what}{}", if count == 1 { "" } else { "s" });
    match (faults, preemptions) {
        (0, 0) => "no fault".into(),
        (_, 0) => count(faults, "fault"),
        (0, _) => count(preemptions, "preemption"),
        _ => format!("{} and {}", count(faults, "fault"), count(preemptions, "preemption")),
    }
}

fn section(
    f: &mut fmt::Formatter<'_>,
    title: &str,
    items: &[impl fmt::Display],
    most: usize,
) -> fmt::Result {
    if items.is_empty() {
        return Ok(());
    }
    writeln!(f, "\n{title}:")?;
    lines(f, items.iter(), most)
}

fn lines(
    f: &mut fmt::Formatter<'_>,
    mut items: impl Iterator<Item = impl fmt::Display>,
    most: usize,
) -> fmt::Result {
    let (most, width) = if f.alternate() { (usize::MAX, usize::MAX) } else { (most, SHOWN_WIDTH) };
    for line in items.by_ref().take(most).map(|item| item.to_string()) {
        match line.char_indices().nth(width) {
            Some((end, _)) => writeln!(f, "  {}...", &line[..end])?,
            None => writeln!(f, "  {line}")?,
        }
    }
    match items.count() {
        0 => Ok(()),
        more => writeln!(f, "  ({more} more lines)"),
    }
}

// `unwrap` and `main` print this form.
impl fmt::Debug for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Failure {}

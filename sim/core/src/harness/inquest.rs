//! From a run that went wrong in a worker to its report: confirm it, shrink it, and explain it.

use std::fs;

use super::reason::Reason;
use super::service::{Outcome, Request};
use super::shrink::Shrunk;
use super::test::Test;
use super::worker::Worker;
use super::{Failure, divergence, failure};
use crate::Record;

/// A longer record goes in a file, which the command reads.
const LONGEST_IN_COMMAND: usize = 400;

/// Linux takes no variable of more than 128 KiB, so a longer record is no gain.
const LONGEST_RECORD: usize = 100_000;

/// How many lines of what the failing run printed a report shows.
const SHOWN_OUTPUT: usize = 10;

/// A run that failed, killed its worker, or came out differently the second time.
pub(super) struct Suspect {
    pub(super) record: Record,
    /// Its runs in the worker. There are none if that died.
    pub(super) runs: Vec<Outcome>,
    pub(super) worker: Worker,
}

impl Test {
    /// The report. Each run that it shows was made in a fresh process, as its replay will be.
    pub(super) fn examine(&self, suspect: Suspect) -> Result<String, String> {
        let mut fresh = self.start_worker()?;
        let Some(confirmed) = fresh.ask::<Outcome>(&Request::Trace(suspect.record.clone())) else {
            let replay = failure::replay_section(&self.replay_command(&suspect.record));
            return Ok(format!(
                "seed {} failed: {}{replay}",
                suspect.record.seed(),
                fresh.finish()
            ));
        };
        let agrees =
            !suspect.runs.is_empty() && suspect.runs.iter().all(|run| run.agrees_with(&confirmed));
        let Some(failure) = confirmed.failure.as_ref().filter(|_| agrees) else {
            return Ok(differences(suspect, &confirmed));
        };
        let shrunk = shrink(fresh, failure);
        let candidates = shrunk.map(|shrunk| (shrunk.record, Some(shrunk.shrinking)));
        for (record, shrinking) in candidates.into_iter().chain([(failure.record.clone(), None)]) {
            let mut fresh = self.start_worker()?;
            if let Some(Outcome { failure: Some(explained), lead_up, .. }) =
                fresh.ask(&Request::Explain(record, self.output_stem()))
                && Reason::of(&explained) == Reason::of(failure)
            {
                let printed = fresh.finish().output;
                return Ok(self.report(Failure { shrinking, ..explained }, lead_up, &printed));
            }
        }
        Ok(self.report(failure.clone(), confirmed.lead_up, ""))
    }

    fn report(&self, failure: Failure, lead_up: u64, printed: &str) -> String {
        let mut report = failure.to_string();
        if !printed.is_empty() {
            let lines = Vec::from_iter(printed.lines());
            let last = &lines[lines.len().saturating_sub(SHOWN_OUTPUT)..];
            report += &format!("\nlast output:\n  {}\n", last.join("\n  "));
        }
        report += &failure::replay_section(&self.replay_command(&failure.record));
        report + &self.keep(&failure, lead_up)
    }

    fn replay_command(&self, record: &Record) -> String {
        let (word, file) = (record.to_string(), self.output_stem().with_added_extension("record"));
        // Only a shrunk record can be long, and its report has made the folder.
        let quoted = shlex::try_quote(file.to_str().unwrap_or_default()).unwrap_or_default();
        if word.len() > LONGEST_IN_COMMAND && !quoted.is_empty() && fs::write(&file, &word).is_ok()
        {
            return self.name.replay_command(&format!("$(cat {quoted})"));
        }
        self.name.replay_command(&word)
    }
}

/// The best that the worker finds before it has finished or died.
fn shrink(mut worker: Worker, failure: &Failure) -> Option<Shrunk> {
    let first: Option<Shrunk> = worker.ask(&Request::Shrink(Box::new(failure.clone())))?;
    let best = std::iter::successors(first, |_| worker.listen()?).last()?;
    (best.record != failure.record && best.record.to_string().len() <= LONGEST_RECORD)
        .then_some(best)
}

fn differences(Suspect { record, runs, mut worker }: Suspect, confirmed: &Outcome) -> String {
    let again: Vec<Outcome> =
        (0..2).map_while(|_| worker.ask(&Request::Trace(record.clone()))).collect();
    let recorded = || [confirmed].into_iter().chain(&again);
    let timelines: Vec<_> = recorded().map(|run| run.timeline.as_str()).collect();
    let mut report =
        format!("seed {} failed: {}\n", record.seed(), divergence::describe(&timelines));
    if let Some(failure) = recorded().chain(&runs).find_map(|run| run.failure.as_ref()) {
        report += &format!("\nin one of the runs, {failure}");
    } else if again.is_empty() {
        report += &format!("\nin one of the runs, {}", worker.finish());
    }
    report
}

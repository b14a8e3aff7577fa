//! Failures that are kept in a file beside their test. `docs/failures.md` gives the format.

use std::io::ErrorKind;
use std::path::Path;
use std::{fs, iter};

use serde::{Deserialize, Serialize};

use super::service::Outcome;
use super::shrink::vary;
use super::{Failure, Simulation};
use crate::Record;
use crate::world::choices::{Anchor, By, Class, Dice, Story, What};
use crate::world::driver::Detail;

const HEADING: &str = "tickwire-regressions";
const VERSION: &str = "1";

/// A fix moves what the faults were aimed at, so each case is also run with this many other aims.
const VARIATIONS: usize = 32;

/// How many of a failure's faults are written above it, for whoever reads the file.
const NOTED_FAULTS: usize = 6;

pub(super) struct Case {
    pub(super) line: usize,
    pub(super) record: Record,
    /// The digest of the failing run just before its first fault or preemption.
    pub(super) lead_up: u64,
}

/// What came of a case.
#[derive(Serialize, Deserialize)]
pub(super) struct Revisit {
    pub(super) outcome: Outcome,
    /// What the record asks for that did not happen.
    pub(super) missed: Vec<String>,
    pub(super) variations: Vec<Record>,
}

/// The cases of a file, which need not exist.
pub(super) fn load(path: &Path) -> Result<Vec<Case>, String> {
    parse(&read(path)?).map_err(|(line, why)| format!("{}:{line}: {why}", path.display()))
}

fn read(path: &Path) -> Result<String, String> {
    match fs::read(path) {
        Ok(bytes) => Ok(String::from_utf8_lossy(&bytes).into_owned()),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(format!("{HEADING} {VERSION}\n")),
        Err(error) => Err(format!("cannot read {}: {error}", path.display())),
    }
}

fn parse(text: &str) -> Result<Vec<Case>, (usize, String)> {
    let text = text.trim_start_matches('\u{feff}').to_ascii_lowercase();
    let lines = (1..).zip(text.lines().map(|line| Vec::from_iter(line.split_whitespace())));
    let mut lines =
        lines.filter(|(_, words)| words.first().is_some_and(|word| !word.starts_with('#')));
    let (line, words) = lines.next().unwrap_or((1, Vec::new()));
    match words[..] {
        [HEADING, VERSION] => {}
        [HEADING, version] => {
            return Err((
                line,
                format!("the format is version {version}, and this release reads {VERSION}"),
            ));
        }
        _ => return Err((line, format!("expected the heading \"{HEADING} {VERSION}\", in UTF-8"))),
    }
    let case = |(line, words): (usize, Vec<&str>)| {
        let damaged = || (line, "expected a record, a space and 16 hexadecimal digits".to_owned());
        let [record, lead_up] = words[..] else { return Err(damaged()) };
        let lead_up = u64::from_str_radix(lead_up, 16)
            .ok()
            .filter(|_| lead_up.len() == 16)
            .ok_or_else(damaged)?;
        let record = record.parse::<Record>().map_err(|error| (line, error.to_string()))?;
        Ok(Case { line, record, lead_up })
    };
    lines.map(case).collect()
}

/// Adds a failure to the file, unless it is there already.
pub(super) fn keep(path: &Path, failure: &Failure, lead_up: u64) -> Result<(), String> {
    let record = failure.record.to_string();
    if load(path)?.iter().any(|case| case.record.to_string().eq_ignore_ascii_case(&record)) {
        return Ok(());
    }
    let message = Vec::from_iter(failure.message.lines().take(2)).join(" ");
    let faults = failure.faults.iter().take(NOTED_FAULTS);
    let notes = iter::once(&message).chain(&failure.inputs).chain(faults);
    let notes: String =
        notes.map(|note| format!("# {:.200}\n", note.replace(char::is_control, " "))).collect();
    let text = format!("{}\n\n{notes}{record} {lead_up:016x}\n", read(path)?.trim_end());
    // A write that fails half-way must not cost the cases that were there.
    let draft = path.with_added_extension("new");
    let written = path.parent().into_iter().try_for_each(fs::create_dir_all);
    let written =
        written.and_then(|()| fs::write(&draft, text)).and_then(|()| fs::rename(draft, path));
    written.map_err(|error| format!("cannot write {}: {error}", path.display()))
}

impl Simulation {
    pub(super) fn revisit(&self, record: &Record) -> Revisit {
        let run = self.execute(self.plan(record, Detail::Story));
        let story = run.story.as_ref().expect("the plan asks for the story");
        let missed = missed(record, story);
        let (kept, mut dice) = (story.with_interventions_of(record), Dice::at(record.seed(), 0));
        let mut variations: Vec<_> =
            (0..VARIATIONS).map(|_| vary(&kept, &mut dice).record(By::Index)).collect();
        variations.dedup();
        Revisit { outcome: Outcome::of(run), missed, variations }
    }
}

fn missed(record: &Record, story: &Story) -> Vec<String> {
    let describe = |what: &What| match what {
        What::Strike(strike) => format!("{} on {}", what.kind(), strike.host.to_ascii_lowercase()),
        What::Decision(Class::Preemption, _) => "preemption".into(),
        What::Decision(..) => "firing of a buggify!".into(),
    };
    let mut landed: Vec<_> =
        story.interventions.iter().map(|landed| describe(&landed.what)).collect();
    let planned = story.with_interventions_of(record).interventions;
    let mut missed: Vec<_> = planned.iter().map(|planned| describe(&planned.what)).collect();
    missed.retain(|one| {
        landed
            .iter()
            .position(|other| other == one)
            .map(|place| landed.swap_remove(place))
            .is_none()
    });
    let moves = record.moves.iter().enumerate().filter(|(_, moves)| !moves.is_empty());
    let unmoved =
        moves.filter(|(place, _)| !story.inputs.get(*place).is_some_and(|input| input.moved));
    missed.extend(unmoved.map(|(place, _)| format!("value of input {}", place + 1)));
    let draws = story.occasions[Class::Workload as usize];
    if record[Class::Workload].edits.iter().any(|(anchor, _)| *anchor >= Anchor::Index(draws)) {
        missed.push("draw of the workload".into());
    }
    missed.dedup();
    missed
}

#[cfg(test)]
mod tests {
    use super::*;

    const CASE: &str = "17/kill=server,test,3,0,1000000,0,0 00000000000000ff";

    fn cases(text: &str) -> Result<Vec<String>, (usize, String)> {
        let summary = |Case { line, record, lead_up }| format!("{line}: {record} {lead_up}");
        parse(text).map(|cases| cases.into_iter().map(summary).collect())
    }

    #[test]
    fn a_file_reads_alike_however_it_was_saved() {
        let clean = format!("tickwire-regressions 1\n\n# a note\n{CASE}\n");
        let expected = Ok(vec!["4: 17/kill=server,test,3,0,1000000,0,0 255".to_owned()]);
        let saved = [
            clean.replace('\n', "\r\n"),
            format!("\u{feff}{clean}\n\n"),
            clean.to_uppercase(),
            clean.replace(' ', " \t").trim_end().to_owned(),
        ];
        for text in saved.iter().chain([&clean]) {
            assert_eq!(cases(text), expected, "{text:?}");
        }
    }

    #[test]
    fn damage_is_named_with_its_line() {
        let no_heading = "expected the heading \"tickwire-regressions 1\", in UTF-8";
        let cut_short = "expected a record, a space and 16 hexadecimal digits";
        for (text, line, why) in [
            (String::new(), 1, no_heading),
            (format!("\n{CASE}"), 2, no_heading),
            (
                "tickwire-regressions 2".into(),
                1,
                "the format is version 2, and this release reads 1",
            ),
            (format!("tickwire-regressions 1\n{CASE}\n17/kill"), 3, cut_short),
            (format!("tickwire-regressions 1\n{}", &CASE[..CASE.len() - 1]), 2, cut_short),
            ("tickwire-regressions 1\n<<<<<<< HEAD".into(), 2, cut_short),
            ("tickwire-regressions 1\nx 0000000000000000".into(), 2, "\"x\" is not a number"),
        ] {
            assert_eq!(cases(&text), Err((line, why.to_owned())));
        }
    }
}

//! The timeline page: its rows as JSON, in one file with the script and the style that show them.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::payloads::Payloads;
use super::rows::{Row, Rows};
use crate::{Failure, Trace};

/// How much of each payload a page has, until the later ones have come to `GENEROUS_BYTES`.
const LONG_PAYLOAD: u64 = 4096;
const GENEROUS_BYTES: usize = 4 << 20;
/// How much it has of each earlier one.
const SHORT_PAYLOAD: u64 = 64;

const STYLE: &str = include_str!("page/style.css");
const BODY: &str = include_str!("page/body.html");
const SCRIPT: &str = concat!(
    include_str!("page/run.js"),
    include_str!("page/axis.js"),
    include_str!("page/chart.js"),
    include_str!("page/list.js"),
    include_str!("page/details.js"),
    include_str!("page/controls.js"),
);

pub(super) fn page(trace: &Trace, title: &str, failure: Option<&Failure>) -> String {
    let rows = Rows::new(trace, failure);
    let mut samples =
        Samples { kept: Payloads::new(&trace.wire), places: BTreeMap::new(), size: 0 };
    // The latest come first to the room for payloads.
    let mut encoded: Vec<_> = rows.all.iter().rev().map(|row| encode(row, &mut samples)).collect();
    encoded.reverse();
    let lanes = rows.lanes.all.iter().map(|(host, thread)| json!([host.index(), thread]));
    let mut run = json!({
        "title": title,
        "report": failure.map(Failure::to_string),
        "omitted": rows.omitted,
        "hosts": trace.hosts,
    });
    (run["lanes"], run["rows"], run["payloads"]) = (lanes.collect(), encoded.into(), samples.hex());
    // Only a `<` can end the element or change how it is parsed, and JSON has it only in strings.
    let run = run.to_string().replace('<', "\\u003c");
    format!(
        "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
         <meta http-equiv=\"Content-Security-Policy\" \
         content=\"default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         <title>Tickwire timeline</title>\n<style>\n{STYLE}</style>\n{BODY}\
         <script id=\"run\" type=\"application/json\">{run}</script>\n\
         <script>\n\"use strict\";\n{SCRIPT}</script>\n</html>\n"
    )
}

/// In the order in which `run.js` takes it apart.
fn encode(row: &Row, samples: &mut Samples) -> Value {
    let Row { at, lane, kind, text, to, until, end, .. } = row;
    let size = row.payload.as_ref().map(|(_, bytes)| bytes.end - bytes.start);
    json!([at, lane, kind, text, samples.add(row), size, to, until, end])
}

/// The starts of payloads. A write, its packet and its read mostly share one.
struct Samples<'a> {
    kept: Payloads<'a>,
    places: BTreeMap<Vec<u8>, usize>,
    size: usize,
}

impl Samples<'_> {
    fn add(&mut self, row: &Row) -> Option<usize> {
        let (flow, bytes) = row.payload.clone()?;
        let most = if self.size < GENEROUS_BYTES { LONG_PAYLOAD } else { SHORT_PAYLOAD };
        let sample = self.kept.get(flow, bytes.start..bytes.end.min(bytes.start + most));
        let next = self.places.len();
        Some(*self.places.entry(sample).or_insert_with_key(|sample| {
            self.size += sample.len();
            next
        }))
    }

    fn hex(self) -> Value {
        let mut samples: Vec<_> = self.places.into_iter().collect();
        samples.sort_unstable_by_key(|(_, place)| *place);
        let digit = |nibble: u8| char::from(b"0123456789abcdef"[usize::from(nibble)]);
        let hex = |bytes: &[u8]| -> String {
            bytes.iter().flat_map(|byte| [byte >> 4, byte & 15]).map(digit).collect()
        };
        samples.iter().map(|(bytes, _)| hex(bytes)).collect()
    }
}

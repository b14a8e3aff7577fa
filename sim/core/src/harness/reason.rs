//! Whether two runs failed for the same reason.

use std::collections::BTreeSet;

use super::Failure;
use crate::Cause;

/// What stays of a failure while it is shrunk.
#[derive(Debug, PartialEq)]
pub(super) struct Reason {
    cause: Cause,
    /// A panic's place in the source.
    place: String,
    /// The first line of the message, without its values.
    wording: String,
    /// After a deadlock, what is waited for and where, by however many threads.
    waits: BTreeSet<String>,
}

impl Reason {
    pub(super) fn of(failure: &Failure) -> Self {
        let mut lines = failure.message.lines().map(str::to_owned);
        let place = if failure.cause == Cause::Panic { lines.next() } else { None };
        let waiting = failure.waiting.iter().filter(|_| failure.cause == Cause::Deadlock);
        Self {
            cause: failure.cause,
            place: place.unwrap_or_default(),
            wording: without_values(&lines.next().unwrap_or_default()),
            waits: waiting.map(|waiting| waiting.state.clone()).collect(),
        }
    }
}

/// The words of a text, but for those with a digit and those in quotes or square brackets. Counts,
/// times, keys and lists change as a run shrinks; "timed out" must not turn into "refused".
fn without_values(text: &str) -> String {
    let (mut depth, mut quoted, mut escaped) = (0_u32, false, false);
    let mut outside = String::new();
    for character in text.chars() {
        match character {
            _ if std::mem::take(&mut escaped) => {}
            '\\' if quoted => escaped = true,
            '"' => quoted = !quoted,
            _ if quoted => {}
            '[' => depth += 1,
            ']' => depth = depth.saturating_sub(1),
            _ if depth == 0 => outside.push(character),
            _ => {}
        }
    }
    let words = outside.split(|character: char| !character.is_alphanumeric());
    let is_wording = |word: &&str| !word.is_empty() && !word.contains(char::is_numeric);
    Vec::from_iter(words.filter(is_wording)).join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_go_and_wording_stays() {
        let text =
            r#"client-2 lost "a \" [b" after 1.5ms and [Put([1]), Get]: Error { kind: TimedOut }"#;
        assert_eq!(without_values(text), "client lost after and Error kind TimedOut");
    }
}

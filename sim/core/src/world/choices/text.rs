//! A record as one word that needs no quoting in a shell. `docs/failures.md` gives the format.

use std::fmt::{self, Display};
use std::str::FromStr;

use super::{Anchor, Class, Record, Stream};
use crate::world::chaos::Family;
use crate::world::storm::Strike;

/// The part of a record that has no other.
const DULL: &str = "dull";

const MOVES: &str = "shrink";

/// The most moves that an input may have, which bounds what a damaged record can ask for.
const MOST_MOVES: usize = 1 << 20;

/// Why a text is not a [`Record`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ParseRecordError(String);

impl Class {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Setup => "setup",
            Self::Workload => "workload",
            Self::Input => "input",
            Self::Entropy => "entropy",
            Self::Fault => "chaos",
            Self::Order => "order",
            Self::Preemption => "preempt",
            Self::Buggify => "buggify",
            Self::Latency => "latency",
            Self::Segmentation => "split",
            Self::Packet => "packet",
            Self::Disk => "disk",
        }
    }
}

impl Display for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.seed)?;
        if *self == Self::from(self.seed) {
            return Ok(());
        } else if *self == Self::dull(self.seed) {
            return write!(f, "/{DULL}");
        }
        for class in Class::ALL.into_iter().filter(|class| !self[*class].is_dull()) {
            write!(f, "/{}", class.name())?;
            self[class].seed.iter().try_for_each(|seed| write!(f, "~{seed}"))?;
            for (place, (anchor, value)) in self[class].edits.iter().enumerate() {
                write!(f, "{}{anchor}:{value}", if place == 0 { '=' } else { ',' })?;
            }
        }
        for (anchor, Strike { family, host, other, lag, outage, variant, size }) in &self.strikes {
            let family = family.name();
            write!(f, "/{family}={host},{other},{anchor},{lag},{outage},{variant},{size}")?;
        }
        for moves in &self.moves {
            write!(f, "/{MOVES}=")?;
            for run in moves.chunk_by(PartialEq::eq) {
                f.write_str(if run[0] { "s" } else { "c" })?;
                if run.len() > 1 {
                    write!(f, "{}", run.len())?;
                }
            }
        }
        Ok(())
    }
}

impl fmt::Debug for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Record({self})")
    }
}

impl Display for Anchor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Index(index) => write!(f, "{index}"),
            Self::Time(at, nth) => write!(f, "{at}.{nth}"),
        }
    }
}

impl FromStr for Record {
    type Err = ParseRecordError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let Some((seed, parts)) = text.split_once('/') else {
            return number(text).map(Self::from).map_err(ParseRecordError);
        };
        let mut record = Self::dull(number(seed).map_err(ParseRecordError)?);
        for part in parts.split('/') {
            record.add(part).map_err(|why| ParseRecordError(format!("in {part:?}, {why}")))?;
        }
        Ok(record)
    }
}

impl Record {
    fn add(&mut self, part: &str) -> Result<(), String> {
        let (head, values) = part.split_once('=').unwrap_or((part, ""));
        let (name, seed) =
            head.split_once('~').map_or((head, None), |(name, seed)| (name, Some(seed)));
        if let Some(class) = Class::ALL.into_iter().find(|class| class.name() == name) {
            if !self[class].is_dull() {
                return Err(format!("{name} is given twice"));
            }
            self[class] = stream(seed, values)?;
        } else if let Some(family) = Family::ALL.iter().find(|family| family.name() == head) {
            self.strikes.push(strike(*family, values)?);
            self.strikes.sort_by_key(|(anchor, _)| *anchor);
        } else if head == MOVES {
            self.moves.push(moves(values)?);
        } else if part != DULL {
            return Err(format!("{head:?} is no kind of decision or fault"));
        }
        Ok(())
    }
}

fn stream(seed: Option<&str>, edits: &str) -> Result<Stream, String> {
    let edit = |text: &str| {
        let (place, value) = text.split_once(':').ok_or(format!("{text:?} is not PLACE:VALUE"))?;
        Ok::<_, String>((anchor(place)?, number(value)?))
    };
    let mut edits = edits.split_terminator(',').map(edit).collect::<Result<Vec<_>, _>>()?;
    edits.sort_unstable();
    let stream = Stream { seed: seed.map(number).transpose()?, edits };
    if stream.is_dull() { Err("a seed or a decision is missing".into()) } else { Ok(stream) }
}

fn strike(family: Family, fields: &str) -> Result<(Anchor, Strike), String> {
    let [host, other, place, lag, outage, variant, size] = Vec::from_iter(fields.split(','))[..]
    else {
        return Err("a fault takes HOST,OTHER,PLACE,LAG,OUTAGE,VARIANT,SIZE".into());
    };
    let (host, other) = (host.to_owned(), other.to_owned());
    let (lag, outage, variant, size) =
        (number(lag)?, number(outage)?, number(variant)?, number(size)?);
    if variant > Strike::LAST_VARIANT || size > Strike::LARGEST {
        return Err("the variant or the size is out of range".into());
    }
    Ok((anchor(place)?, Strike { family, host, other, lag, outage, variant, size }))
}

fn moves(mut text: &str) -> Result<Vec<bool>, String> {
    let mut moves = Vec::new();
    while let Some(rest) = text.strip_prefix(['s', 'c']) {
        let (count, rest) = rest.split_at(rest.find(['s', 'c']).unwrap_or(rest.len()));
        let count = if count.is_empty() { 1 } else { number(count)? };
        if count > (MOST_MOVES - moves.len()) as u64 {
            return Err(format!("there are more than {MOST_MOVES} moves"));
        }
        moves.extend(std::iter::repeat_n(text.starts_with('s'), count as usize));
        text = rest;
    }
    if text.is_empty() { Ok(moves) } else { Err("a move is s or c".into()) }
}

fn anchor(text: &str) -> Result<Anchor, String> {
    Ok(match text.split_once('.') {
        Some((at, nth)) => Anchor::Time(number(at)?, number(nth)?),
        None => Anchor::Index(number(text)?),
    })
}

fn number(text: &str) -> Result<u64, String> {
    text.parse().map_err(|_| format!("{text:?} is not a number"))
}

impl Display for ParseRecordError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for ParseRecordError {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_prints_as_it_was_written() {
        for text in [
            "17",
            "17/dull",
            "17/setup=2:4/order~9/preempt=3:1,40:2/latency~17=1000.2:5",
            "0/disk~0/power-cut=db-1,test,12,0,1000000,5,77/stall=a,a,13,9,1,0,1/shrink=/shrink=s12cs",
        ] {
            assert_eq!(text.parse::<Record>().unwrap().to_string(), text);
        }
    }

    #[test]
    fn damage_is_named() {
        for (text, expected) in [
            ("", r#""" is not a number"#),
            ("1/", r#"in "", "" is no kind of decision or fault"#),
            ("1/order", r#"in "order", a seed or a decision is missing"#),
            ("1/order~1/order~2", r#"in "order~2", order is given twice"#),
            ("1/preempt=3", r#"in "preempt=3", "3" is not PLACE:VALUE"#),
            (
                "1/kill=a,b,1",
                r#"in "kill=a,b,1", a fault takes HOST,OTHER,PLACE,LAG,OUTAGE,VARIANT,SIZE"#,
            ),
            (
                "1/kill=a,b,1,1,1,6,1",
                r#"in "kill=a,b,1,1,1,6,1", the variant or the size is out of range"#,
            ),
            (
                "1/shrink=s9999999999",
                r#"in "shrink=s9999999999", there are more than 1048576 moves"#,
            ),
            ("1/shrink=x", r#"in "shrink=x", a move is s or c"#),
        ] {
            assert_eq!(text.parse::<Record>().unwrap_err().to_string(), expected);
        }
    }
}

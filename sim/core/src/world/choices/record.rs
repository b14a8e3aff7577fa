//! What a run is given to decide by.

use std::cmp::Ordering;
use std::ops::{Index, IndexMut};

use serde::{Deserialize, Serialize};

use super::{CLASSES, Class};
use crate::world::Time;
use crate::world::storm::Strike;

/// All that decides a run, which [`Simulation::replay`](crate::Simulation::replay) repeats.
///
/// A seed is the simplest record. Shrinking makes ones that list a few faults and preemptions, and
/// leave the rest to the seed or to the dull choice. The default record is the dullest run there is.
///
/// A record prints as one word, which parses back and which `TICKWIRE_SEED` takes.
///
/// ```
/// # use tickwire_sim::Record;
/// assert_eq!("17".parse::<Record>()?, Record::from(17));
/// let shrunk: Record = "17/latency~17/kill=server,client,12,0,1000000,0,1".parse()?;
/// assert_eq!(shrunk.seed(), 17);
/// # Ok::<(), tickwire_sim::ParseRecordError>(())
/// ```
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Record {
    /// What `Sim::seed` gives.
    pub(super) seed: u64,
    streams: [Stream; CLASSES],
    /// Faults besides those that the stream of faults draws, each after a piece of activity.
    pub(crate) strikes: Vec<(Anchor, Strike)>,
    /// How each generated input has been shrunk: true to simplify, and false to take that back.
    pub(crate) moves: Vec<Vec<bool>>,
}

/// The decisions of one class.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Stream {
    /// What rolls those that are not edited. With none, they are zero.
    pub(crate) seed: Option<u64>,
    /// In order.
    pub(crate) edits: Vec<(Anchor, u64)>,
}

/// Names one of a series of occasions, such as the points where a thread could be preempted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Anchor {
    /// By how many came before it. That holds when the run's timing changes.
    Index(u64),
    /// By its time, and how many came before it at that time. That holds when there are fewer before.
    Time(Time, u64),
}

/// An occasion that has come, by both of its names.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Spot {
    pub(crate) index: u64,
    pub(crate) at: Time,
    pub(crate) nth: u64,
}

/// Counts a series of occasions.
#[derive(Clone, Copy, Default)]
pub(crate) struct Counter {
    total: u64,
    at: Time,
    /// How many came before the time `at`.
    earlier: u64,
}

impl Record {
    /// The seed that it came from, which [`Sim::seed`](crate::Sim::seed) gives.
    pub fn seed(&self) -> u64 {
        self.seed
    }

    pub(crate) fn dull(seed: u64) -> Self {
        Self { seed, ..Self::default() }
    }

    pub(super) fn is_edited(&self) -> bool {
        self.streams.iter().any(|stream| !stream.edits.is_empty())
            || !self.strikes.is_empty()
            || !self.moves.is_empty()
    }
}

impl From<u64> for Record {
    /// The record that leaves every decision to `seed`.
    fn from(seed: u64) -> Self {
        let streams = Class::ALL.map(|_| Stream { seed: Some(seed), edits: Vec::new() });
        Self { streams, ..Self::dull(seed) }
    }
}

impl Index<Class> for Record {
    type Output = Stream;

    fn index(&self, class: Class) -> &Stream {
        &self.streams[class as usize]
    }
}

impl IndexMut<Class> for Record {
    fn index_mut(&mut self, class: Class) -> &mut Stream {
        &mut self.streams[class as usize]
    }
}

impl Stream {
    pub(crate) fn is_dull(&self) -> bool {
        *self == Self::default()
    }
}

impl Anchor {
    /// Whether it names an occasion before `spot`, that very one, or a later one.
    pub(crate) fn compare(self, spot: Spot) -> Ordering {
        match self {
            Self::Index(index) => index.cmp(&spot.index),
            Self::Time(at, nth) => (at, nth).cmp(&(spot.at, spot.nth)),
        }
    }
}

impl Counter {
    #[inline(always)]
    pub(crate) fn advance(&mut self, now: Time) -> Spot {
        if self.at != now {
            (self.at, self.earlier) = (now, self.total);
        }
        self.total += 1;
        self.latest()
    }

    /// The latest occasion. There must have been one.
    #[inline(always)]
    pub(crate) fn latest(&self) -> Spot {
        Spot { index: self.total - 1, at: self.at, nth: self.total - 1 - self.earlier }
    }

    #[inline(always)]
    pub(crate) fn total(&self) -> u64 {
        self.total
    }
}

//! Every decision of a run, as a number in one of several streams.
//!
//! Zero is always the dull choice: no fault, no switch, no split, the shortest delay. Each class
//! has a stream of its own, so that editing one leaves the decisions of the others in place.

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};

use super::chaos::Family;

/// A kind of decision.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Class {
    /// What holds for the whole run or a whole host: rates, buffer sizes, uptimes, the date.
    Setup,
    /// Which thread runs, and where it is preempted.
    Schedule,
    /// How long a packet takes.
    Latency,
    /// Where a stream is split, and which writes are short.
    Segmentation,
    /// The test's own draws.
    Workload,
    /// The key behind the program's random numbers.
    Entropy,
    /// Which datagrams a faulty link loses, repeats or holds back.
    Datagram,
    /// How long a disk takes, how it lists a directory, and what it keeps through a power cut.
    Disk,
    /// Whether, when and where faults of one family strike.
    Fault(Family),
}

const FIRST_FAULT: usize = 8;
const STREAMS: usize = FIRST_FAULT + Family::ALL.len();

impl Class {
    #[inline(always)]
    fn index(self) -> usize {
        match self {
            Self::Setup => 0,
            Self::Schedule => 1,
            Self::Latency => 2,
            Self::Segmentation => 3,
            Self::Workload => 4,
            Self::Entropy => 5,
            Self::Datagram => 6,
            Self::Disk => 7,
            Self::Fault(family) => FIRST_FAULT + family as usize,
        }
    }
}

/// The decisions of a run, which [`Simulation::replay`](crate::Simulation::replay) repeats.
///
/// Any record can be replayed: a stream that has run out gives zeros, and a number that is too
/// large gives the largest allowed. So the default record is the dullest run there is.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Record([Vec<u64>; STREAMS]);

impl Record {
    /// The decisions of one class, in order.
    pub fn stream(&self, class: Class) -> &[u64] {
        &self.0[class.index()]
    }

    /// The decisions of one class, to edit.
    pub fn stream_mut(&mut self, class: Class) -> &mut Vec<u64> {
        &mut self.0[class.index()]
    }
}

/// A probability, in parts of 2^32.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Odds(u64);

impl Odds {
    pub(crate) const NEVER: Self = Self(0);
    pub(crate) const ALWAYS: Self = Self(1 << 32);

    pub(crate) const fn one_in(count: u64) -> Self {
        Self(Self::ALWAYS.0 / count)
    }

    pub(crate) const fn per_million(parts: u32) -> Self {
        Self(Self::ALWAYS.0 * parts as u64 / 1_000_000)
    }

    pub(crate) fn new(probability: f64) -> Result<Self, String> {
        if !(0.0..=1.0).contains(&probability) {
            return Err(format!("a probability is from 0 to 1, and {probability} is not"));
        }
        Ok(Self((probability * Self::ALWAYS.0 as f64) as u64))
    }
}

/// Where the decisions come from.
#[derive(Clone)]
pub(crate) enum Feed {
    Seed(u64),
    Record(Box<Record>),
}

impl Feed {
    /// The seed, or zero under another feed.
    pub(crate) fn seed(&self) -> u64 {
        if let Self::Seed(seed) = self { *seed } else { 0 }
    }
}

pub(crate) struct Choices {
    feed: Feed,
    /// Made on first use, since most runs touch few of them.
    generators: [Option<Box<ChaCha8Rng>>; STREAMS],
    positions: [usize; STREAMS],
    made: Option<Box<Record>>,
    entropy: Option<Box<ChaCha8Rng>>,
}

impl Choices {
    pub(crate) fn new(feed: Feed, recording: bool) -> Self {
        Self {
            feed,
            generators: Default::default(),
            positions: [0; STREAMS],
            made: recording.then(Box::default),
            entropy: None,
        }
    }

    pub(crate) fn seed(&self) -> u64 {
        self.feed.seed()
    }

    pub(crate) fn take_record(&mut self) -> Option<Box<Record>> {
        self.made.take()
    }

    /// A uniform number from zero to `most`.
    #[inline]
    pub(crate) fn up_to(&mut self, class: Class, most: u64) -> u64 {
        if most == 0 {
            return 0;
        }
        self.draw(class, most, |generator| uniform(generator, most))
    }

    /// A number from `least` to `most`, with each power of two as likely as the next.
    pub(crate) fn magnitude(&mut self, class: Class, least: u64, most: u64) -> u64 {
        let (least, most) = (least.max(1), most.max(least).max(1));
        least
            + self.draw(class, most - least, |generator| {
                let low = least << uniform(generator, (most / least).ilog2().into());
                low + uniform(generator, (low - 1).min(most - low)) - least
            })
    }

    #[inline]
    pub(crate) fn chance(&mut self, class: Class, odds: Odds) -> bool {
        odds != Odds::NEVER
            && self.draw(class, 1, |generator| (u64::from(generator.next_u32()) < odds.0).into())
                == 1
    }

    /// One of `options`, of which the first is the dullest.
    pub(crate) fn pick<T: Copy>(&mut self, class: Class, options: &[T]) -> T {
        options[self.up_to(class, options.len() as u64 - 1) as usize]
    }

    /// The program's randomness hangs on one choice, so that it stays random when that is zero.
    pub(crate) fn fill(&mut self, bytes: &mut [u8]) {
        let mut entropy = self.entropy.take().unwrap_or_else(|| {
            let key = self.up_to(Class::Entropy, u64::MAX);
            generator(key, STREAMS)
        });
        entropy.fill_bytes(bytes);
        self.entropy = Some(entropy);
    }

    #[inline(always)]
    fn draw(&mut self, class: Class, most: u64, roll: impl FnOnce(&mut ChaCha8Rng) -> u64) -> u64 {
        let stream = class.index();
        let value = match &self.feed {
            Feed::Seed(seed) => {
                roll(self.generators[stream].get_or_insert_with(|| generator(*seed, stream)))
            }
            Feed::Record(record) => {
                self.positions[stream] += 1;
                record.0[stream].get(self.positions[stream] - 1).map_or(0, |value| most.min(*value))
            }
        };
        if let Some(made) = &mut self.made {
            made.0[stream].push(value);
        }
        value
    }
}

#[cold]
fn generator(seed: u64, stream: usize) -> Box<ChaCha8Rng> {
    let mut key = [0; 32];
    key[..8].copy_from_slice(&seed.to_le_bytes());
    key[8..16].copy_from_slice(&(stream as u64).to_le_bytes());
    Box::new(ChaCha8Rng::from_seed(key))
}

/// Small ranges take half the random bits, at a bias of under one part in 256.
#[inline(always)]
fn uniform(generator: &mut ChaCha8Rng, most: u64) -> u64 {
    if most < 1 << 24 {
        (u64::from(generator.next_u32()) * (most + 1)) >> 32
    } else {
        ((u128::from(generator.next_u64()) * (u128::from(most) + 1)) >> 64) as u64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn draws_of_one_class_leave_the_others_in_place() {
        let [mut quiet, mut busy] = [(); 2].map(|()| Choices::new(Feed::Seed(3), false));
        busy.up_to(Class::Schedule, 10);
        assert_eq!(quiet.up_to(Class::Latency, u64::MAX), busy.up_to(Class::Latency, u64::MAX));
    }

    #[test]
    fn magnitudes_stay_in_range_and_reach_both_ends() {
        let mut choices = Choices::new(Feed::Seed(0), false);
        let drawn: Vec<_> = (0..2000).map(|_| choices.magnitude(Class::Setup, 3, 100)).collect();
        assert_eq!((drawn.iter().min(), drawn.iter().max()), (Some(&3), Some(&100)));
    }

    #[test]
    fn a_record_is_clamped_and_then_gives_zeros() {
        let mut record = Box::<Record>::default();
        record.stream_mut(Class::Workload).extend([4, 99]);
        let mut choices = Choices::new(Feed::Record(record), false);
        assert_eq!([(); 3].map(|()| choices.up_to(Class::Workload, 9)), [4, 9, 0]);
    }
}

//! Every decision of a run, as a number in one of several streams.
//!
//! Zero is always the dull choice: no fault, no switch, no split, the shortest delay. Each class has
//! a stream of its own, and most streams start afresh from their seed and the time at each instant.
//! So taking one fault or preemption out of a run leaves the decisions around it in place, where a
//! single sequence would shift them all.
//!
//! Rates and strategies shape only what a seed rolls. A number means the same wherever it is from.

mod dice;
mod record;
mod story;
mod text;

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};
use serde::{Deserialize, Serialize};

pub(crate) use dice::{Dice, Odds};
pub use record::Record;
pub(crate) use record::{Anchor, Counter, Spot, Stream};
#[cfg(feature = "proptest")]
pub(crate) use story::Input;
pub(crate) use story::{By, Story, What};
pub use text::ParseRecordError;

use super::Time;

/// A kind of decision.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Class {
    /// What holds for the whole run or a whole host: buffer sizes, uptimes, the date.
    Setup,
    /// The test's own draws.
    Workload,
    /// The keys behind its generated inputs.
    Input,
    /// The key behind the program's random numbers.
    Entropy,
    /// Whether, when and where chaos strikes.
    Fault,
    /// Which of the ready threads runs.
    Order,
    /// Whether a thread gives way where it could go on.
    Preemption,
    /// Whether a `buggify!` fires.
    Buggify,
    /// How long a packet takes.
    Latency,
    /// Where a stream is split, and which writes are short.
    Segmentation,
    /// Which packets a faulty link loses, repeats or holds back.
    Packet,
    /// How long a disk takes, how it lists a directory, and what it keeps through a power cut.
    Disk,
}

pub(crate) const CLASSES: usize = Class::ALL.len();

impl Class {
    pub(crate) const ALL: [Self; 12] = {
        use Class::*;
        [
            Setup,
            Workload,
            Input,
            Entropy,
            Fault,
            Order,
            Preemption,
            Buggify,
            Latency,
            Segmentation,
            Packet,
            Disk,
        ]
    };

    /// Whether its rolls hang on the time. The others hang on how many came before.
    #[inline(always)]
    const fn is_timed(self) -> bool {
        self as u8 >= Self::Order as u8
    }
}

pub(crate) struct Choices {
    seed: u64,
    /// The world's time.
    pub(super) now: Time,
    rollers: [Roller; CLASSES],
    /// Absent when the seed alone decides and nobody takes notes, which is the case to be fast.
    script: Option<Box<Script>>,
    entropy: Option<Box<ChaCha8Rng>>,
}

struct Roller {
    key: Option<u64>,
    dice: Dice,
    /// The time that the dice were set for.
    at: Time,
}

struct Script {
    /// The edits that are still to come, the last first.
    edits: [Vec<(Anchor, u64)>; CLASSES],
    counters: [Counter; CLASSES],
    story: Story,
}

impl Choices {
    pub(crate) fn new(record: &Record, noting: bool) -> Self {
        let rollers = Class::ALL.map(|class| {
            let key = record[class].seed.map(|seed| Dice::key(seed, class as u64));
            Roller { key, dice: Dice::at(key.unwrap_or(0), 0), at: 0 }
        });
        let script = (noting || record.is_edited()).then(|| {
            let edits = Class::ALL.map(|class| record[class].edits.iter().rev().copied().collect());
            Box::new(Script { edits, counters: Default::default(), story: Story::new(record) })
        });
        Self { seed: record.seed, now: 0, rollers, script, entropy: None }
    }

    pub(crate) fn seed(&self) -> u64 {
        self.seed
    }

    /// The notes on the run so far, if any are taken.
    pub(crate) fn story(&mut self) -> Option<&mut Story> {
        self.script.as_mut().map(|script| &mut script.story)
    }

    /// Ends the notes, with the run's counts of activity and steps.
    pub(super) fn take_story(&mut self, activity: u64, steps: u64) -> Option<Box<Story>> {
        let Script { counters, mut story, .. } = *self.script.take()?;
        story.occasions = counters.map(|counter| counter.total());
        (story.activity, story.steps) = (activity, steps);
        Some(Box::new(story))
    }

    /// Dice for what shapes the class's rolls throughout the run, unless its stream is dull. Each
    /// `topic` has its own. They make no decision themselves, and no record holds them.
    #[inline]
    pub(super) fn temper(&self, class: Class, topic: u64) -> Option<Dice> {
        self.rollers[class as usize].key.map(|key| Dice::at(!key, topic))
    }

    /// A uniform number from zero to `most`.
    #[inline(always)]
    pub(crate) fn up_to(&mut self, class: Class, most: u64) -> u64 {
        if most == 0 {
            return 0;
        }
        self.draw(class, most, |dice| dice.up_to(most))
    }

    /// A number from `least` to `most`, with each power of two as likely as the next.
    pub(crate) fn magnitude(&mut self, class: Class, least: u64, most: u64) -> u64 {
        let (least, most) = (least.max(1), most.max(least).max(1));
        least + self.draw(class, most - least, |dice| dice.magnitude(least, most) - least)
    }

    #[inline(always)]
    pub(crate) fn chance(&mut self, class: Class, odds: Odds) -> bool {
        match odds {
            // A certainty is no decision, or a record could make the impossible happen.
            Odds::NEVER => false,
            Odds::ALWAYS => true,
            _ => self.draw(class, 1, |dice| dice.chance(odds).into()) == 1,
        }
    }

    /// One of `options`, of which the first is the dullest.
    pub(crate) fn pick<T: Copy>(&mut self, class: Class, options: &[T]) -> T {
        options[self.up_to(class, options.len() as u64 - 1) as usize]
    }

    /// The program's randomness hangs on one choice, so that it stays random when that is zero.
    pub(crate) fn fill(&mut self, bytes: &mut [u8]) {
        let mut entropy = self.entropy.take().unwrap_or_else(|| {
            Box::new(ChaCha8Rng::seed_from_u64(self.up_to(Class::Entropy, u64::MAX)))
        });
        entropy.fill_bytes(bytes);
        self.entropy = Some(entropy);
    }

    /// A decision from zero to `most`, which `roll` makes if it is the seed's to make.
    #[inline(always)]
    pub(super) fn draw(
        &mut self,
        class: Class,
        most: u64,
        roll: impl FnOnce(&mut Dice) -> u64,
    ) -> u64 {
        let roller = &mut self.rollers[class as usize];
        let mut rolled = 0;
        if let Some(key) = roller.key {
            if class.is_timed() && roller.at != self.now {
                (roller.dice, roller.at) = (Dice::at(key, self.now), self.now);
            }
            rolled = roll(&mut roller.dice);
        }
        match &mut self.script {
            None => rolled,
            Some(script) => script.follow(class, self.now, most, rolled),
        }
    }
}

impl Script {
    #[inline(never)]
    fn follow(&mut self, class: Class, now: Time, most: u64, mut value: u64) -> u64 {
        let spot = self.counters[class as usize].advance(now);
        let edits = &mut self.edits[class as usize];
        while let Some((anchor, edit)) = edits.pop_if(|(anchor, _)| anchor.compare(spot).is_le()) {
            if anchor.compare(spot).is_eq() {
                value = edit.checked_rem(most.wrapping_add(1)).unwrap_or(edit);
            }
        }
        if value != 0 {
            self.story.note_decision(class, spot, value);
        }
        value
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn seeded() -> Choices {
        Choices::new(&Record::from(3), false)
    }

    #[test]
    fn draws_of_one_class_leave_the_others_in_place() {
        let [mut quiet, mut busy] = [seeded(), seeded()];
        busy.up_to(Class::Order, 10);
        assert_eq!(quiet.up_to(Class::Latency, u64::MAX), busy.up_to(Class::Latency, u64::MAX));
    }

    #[test]
    fn draws_at_one_instant_leave_those_at_the_next_in_place() {
        let [mut quiet, mut busy] = [seeded(), seeded()];
        let first = busy.up_to(Class::Latency, u64::MAX);
        (quiet.now, busy.now) = (1, 1);
        let second = busy.up_to(Class::Latency, u64::MAX);
        assert_eq!(quiet.up_to(Class::Latency, u64::MAX), second);
        assert_ne!(first, second);
    }

    #[test]
    fn an_edit_wraps_into_range_and_a_dull_stream_gives_zeros() {
        let mut choices = Choices::new(&"0/workload=0:4,1:97".parse().unwrap(), false);
        assert_eq!([(); 3].map(|()| choices.up_to(Class::Workload, 9)), [4, 7, 0]);
    }

    #[test]
    fn an_edit_at_a_time_that_never_comes_is_passed_over() {
        let mut choices = Choices::new(&"0/latency=5.0:1,7.1:2".parse().unwrap(), false);
        choices.now = 7;
        assert_eq!([(); 3].map(|()| choices.up_to(Class::Latency, 9)), [0, 2, 0]);
    }
}

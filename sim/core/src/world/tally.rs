//! Counts of what a run, or a whole sweep, has been through.

use serde::{Deserialize, Serialize};

use super::chaos::Family;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Tally {
    /// Each firing of a `buggify!` counts as a strike of [`Family::RarePaths`].
    strikes: [u64; Family::ALL.len()],

    pub(crate) preemptions: u64,
    /// A bit for each family that chaos could draw.
    allowed: u32,
    /// A bit for each family that has made a difference to a packet, a call or a process.
    felt: u32,
    /// A bit for each of [`GOALS`](super::marks::GOALS).
    reached: Vec<u64>,
}

impl Tally {
    pub(super) fn allow(&mut self, family: Family) {
        self.allowed |= 1 << family as u32;
    }

    pub(super) fn count_strike(&mut self, family: Family) {
        use Family::*;
        self.strikes[family as usize] += 1;
        if matches!(family, Kill | PowerCut | Terminate | Pause | Stall | Clock | Spurious) {
            self.feel(family);
        }
    }

    pub(super) fn feel(&mut self, family: Family) {
        self.felt |= 1 << family as u32;
    }

    pub(super) fn reach(&mut self, goal: usize) {
        self.reached.resize(self.reached.len().max(goal / 64 + 1), 0);
        self.reached[goal / 64] |= 1 << (goal % 64);
    }

    pub(crate) fn add(&mut self, other: &Self) {
        self.strikes.iter_mut().zip(other.strikes).for_each(|(ours, theirs)| *ours += theirs);

        self.preemptions += other.preemptions;
        self.allowed |= other.allowed;
        self.felt |= other.felt;
        self.reached.resize(self.reached.len().max(other.reached.len()), 0);
        self.reached.iter_mut().zip(&other.reached).for_each(|(ours, theirs)| *ours |= theirs);
    }

    pub(crate) fn strikes(&self, family: Family) -> u64 {
        self.strikes[family as usize]
    }

    pub(crate) fn faults(&self) -> u64 {
        self.strikes.iter().sum()
    }

    pub(crate) fn was_in_vain(&self, family: Family) -> bool {
        (self.allowed & !self.felt) >> family as u32 & 1 == 1
    }

    pub(crate) fn has_reached(&self, goal: usize) -> bool {
        self.reached.get(goal / 64).is_some_and(|word| word >> (goal % 64) & 1 == 1)
    }
}

//! Fewer faults and preemptions.

use std::collections::BTreeSet;

use super::{Shrinker, vary};
use crate::world::choices::{By, Story, What};

/// Deletion splits a list into no more parts than this. A longer list that resists is left to the search.
const MOST_PARTS: usize = 32;

/// How many variations in a row may fail before the search gives up on a lone intervention. Each
/// further one doubles that, since more of them must fall right.
const PATIENCE: u64 = 150;

impl Shrinker<'_> {
    pub(super) fn drop_interventions(&mut self) {
        if self.best.interventions.is_empty() || self.keep(|_| false) {
            return;
        }
        for kind in self.kinds() {
            if self.kinds().len() > 2 && self.keep(|what| what.kind() == kind) {
                break;
            }
        }
        for kind in self.kinds() {
            if self.kinds().len() > 1 && self.kinds().contains(kind) {
                self.keep(|what| what.kind() != kind);
            }
        }
        self.drop_in_parts(|what| !what.is_preemption());
        self.drop_in_parts(What::is_preemption);
    }

    fn kinds(&self) -> BTreeSet<&'static str> {
        self.best.interventions.iter().map(|intervention| intervention.what.kind()).collect()
    }

    fn keep(&mut self, mut is_kept: impl FnMut(&What) -> bool) -> bool {
        self.try_change(|draft| draft.interventions.retain(|kept| is_kept(&kept.what)))
    }

    /// Takes out halves, then quarters, and so on down to single ones.
    fn drop_in_parts(&mut self, is_chosen: fn(&What) -> bool) {
        let count =
            |story: &Story| story.interventions.iter().filter(|one| is_chosen(&one.what)).count();
        let mut part = count(&self.best);
        while part > 0 && count(&self.best) <= part * MOST_PARTS {
            let mut start = 0;
            while start < count(&self.best) && !self.is_late() {
                let mut places = 0..;
                let mut is_in_part =
                    || places.next().is_some_and(|place| (start..start + part).contains(&place));
                if !self.keep(|what| !is_chosen(what) || !is_in_part()) {
                    start += part;
                }
            }
            part = if part == 1 { 0 } else { part.div_ceil(2).min(count(&self.best)) };
        }
    }

    /// Tries variations with fewer interventions, or with the same ones earlier in the run.
    pub(super) fn search(&mut self) {
        let is_better = |new: &Story, best: &Story| {
            new.interventions.len() < best.interventions.len() || new.steps < best.steps * 7 / 8
        };
        let mut misses = 0;
        while let count @ 1.. = self.best.interventions.len()
            && misses < PATIENCE << (count - 1).min(6)
            && !self.is_late()
        {
            let kept =
                self.dice.pick(&[1, 2, 3, count / 2, count - 1, count - 1, count]).min(count);
            let mut draft = self.best.clone();
            self.thin_out(&mut draft, kept);
            let variation = vary(&draft, &mut self.dice);
            misses += 1;
            if self.attempt(&variation, By::Index, is_better) {
                misses = 0;
                self.drop_interventions();
            }
        }
    }

    /// Keeps `kept` of the interventions. The later ones are the likelier to matter, and faults, being
    /// fewer, likelier than preemptions.
    fn thin_out(&mut self, draft: &mut Story, kept: usize) {
        let mut others = std::mem::take(&mut draft.interventions);
        let mut ranks: Vec<_> = (0..others.len())
            .map(|place| {
                let age = (others.len() - place) as u64;
                let weight = if others[place].what.is_preemption() { age } else { age.isqrt() };
                (self.dice.up_to(weight << 16), place)
            })
            .collect();
        ranks.sort_unstable();
        let chosen: BTreeSet<_> = ranks[..kept].iter().map(|(_, place)| *place).collect();
        let mut places = 0..;
        others.retain(|_| places.next().is_some_and(|place| chosen.contains(&place)));
        draft.interventions = others;
    }
}

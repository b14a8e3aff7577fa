//! Smaller inputs and draws.

use super::Shrinker;
use crate::world::choices::{Class, Story, Stream};

/// A smaller workload has its activity elsewhere, so the faults get this many tries to find it.
const REAIMS: u32 = 24;

impl Shrinker<'_> {
    /// Walks each input's tree as proptest does: on while the run fails, and back when it does not.
    pub(super) fn shrink_inputs(&mut self) {
        let mut place = 0;
        while place < self.best.inputs.len() {
            let mut moves = self.best.background.moves.get(place).cloned().unwrap_or_default();
            let mut is_moving = true;
            moves.push(true);
            while is_moving && !self.is_late() {
                let (before, shown) = (self.best.clone(), self.best.inputs[place].shown.clone());
                let change = |draft: &mut Story| {
                    let all = &mut draft.background.moves;
                    all.resize(all.len().max(place + 1), Vec::new());
                    all[place].clone_from(&moves);
                };
                let fails = self.try_change_reaiming(REAIMS, change);
                let tried = if fails { Some(&self.best) } else { self.rejected.as_ref() };
                let input = tried.and_then(|story| story.inputs.get(place));
                is_moving = input.is_some_and(|input| input.moved);
                // Moves that lead back to the same value only lengthen the record.
                if fails && input.is_none_or(|input| input.shown == shown) {
                    self.best = before;
                }
                moves.push(fails);
            }
            place += 1;
        }
    }

    /// Lowers what the test drew with `Sim::random` and `Sim::chance`.
    pub(super) fn shrink_values(&mut self) {
        self.lower(Class::Workload, REAIMS / 3);
    }

    /// Brings the class's decisions to zero, or else each as near to it as it will go.
    pub(super) fn lower(&mut self, class: Class, reaims: u32) {
        if self.best.values(class).is_some_and(<[_]>::is_empty) {
            self.best.background[class] = Stream::default();
            return;
        }
        if self.try_change_reaiming(reaims, |draft| draft.background[class] = Stream::default()) {
            return;
        }
        let mut place = 0;
        while let Some(&(anchor, mut high)) =
            self.best.values(class).and_then(|values| values.get(place))
        {
            let (mut low, mut value) = (0, 0);
            while low < high && !self.is_late() {
                let Some(mut edits) = self.best.values(class).map(<[_]>::to_vec) else { return };
                edits.retain(|(other, _)| *other != anchor);
                edits.extend((value != 0).then_some((anchor, value)));
                edits.sort_unstable();
                let stream = Stream { seed: None, edits };
                match self.try_change_reaiming(reaims, |draft| draft.background[class] = stream) {
                    true => high = value,
                    false => low = value + 1,
                }
                value = low + high.saturating_sub(low) / 2;
            }
            place += usize::from(high != 0);
        }
    }
}

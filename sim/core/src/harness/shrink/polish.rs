//! A plainer story: no noise that is not needed, and round numbers.

use super::Shrinker;
use crate::world::MILLISECOND;
use crate::world::choices::{Class, Story, Stream, What};
use crate::world::storm::Strike;

/// Without its noise a run has other times, so the faults get this many tries to find their mark.
const REAIMS: u32 = 16;

impl Shrinker<'_> {
    pub(super) fn polish(&mut self) {
        use Class::*;
        for class in [Segmentation, Order, Latency, Packet, Disk, Entropy, Input] {
            let is_unused = self.best.occasions[class as usize] == 0;
            if is_unused {
                self.best.background[class] = Stream::default();
            } else if class != Input && !self.best.background[class].is_dull() {
                self.try_change_reaiming(REAIMS, |draft| {
                    draft.background[class] = Stream::default()
                });
            }
        }
        self.lower(Setup, 0);
        self.drop_interventions();
        for place in 0..self.best.interventions.len() {
            self.try_lower(place, |strike| &mut strike.lag, [0, MILLISECOND]);
            self.try_lower(place, |strike| &mut strike.variant, [0]);
            let outages = (0..7).map(|power| 10_u64.pow(power) * MILLISECOND);
            self.try_lower(place, |strike| &mut strike.outage, outages);
            self.try_lower(place, |strike| &mut strike.size, [0]);
        }
    }

    /// Gives a field of the strike at `place` the first of `values` that is lower and still fails.
    fn try_lower(&mut self, place: usize, field: Field, values: impl IntoIterator<Item = u64>) {
        for value in values {
            if strike_at(&mut self.best, place).is_none_or(|strike| *field(strike) <= value)
                || self.try_change(|draft| {
                    strike_at(draft, place).into_iter().for_each(|strike| *field(strike) = value)
                })
            {
                return;
            }
        }
    }
}

type Field = fn(&mut Strike) -> &mut u64;

fn strike_at(story: &mut Story, place: usize) -> Option<&mut Strike> {
    match &mut story.interventions.get_mut(place)?.what {
        What::Strike(strike) => Some(strike),
        What::Decision(..) => None,
    }
}

//! Runs that are like a given one: the same interventions, a little elsewhere.

use crate::Family;
use crate::world::choices::{Class, Dice, Story, What};
use crate::world::storm::Strike;
use crate::world::{MICROSECOND, MILLISECOND};

/// The classes that decide timing, and nothing that a test draws for itself.
const NOISE: [Class; 5] =
    [Class::Order, Class::Latency, Class::Segmentation, Class::Packet, Class::Disk];

/// A draft to be run by index.
pub(in crate::harness) fn vary(story: &Story, dice: &mut Dice) -> Story {
    let mut draft = story.clone();
    if story.interventions.is_empty() || dice.one_in(2) {
        for class in NOISE {
            if let Some(seed) = &mut draft.background[class].seed {
                *seed = dice.up_to(9999);
            }
        }
    }
    match dice.up_to(3) {
        0 => shift_together(&mut draft, dice),
        1 => move_each(&mut draft, dice, nudge),
        2 => move_each(&mut draft, dice, |dice, index, occasions| match dice.one_in(2) {
            true => index,
            false => anywhere(dice, index, occasions),
        }),
        _ => move_each(&mut draft, dice, anywhere),
    }
    for intervention in &mut draft.interventions {
        if let What::Strike(strike) = &mut intervention.what {
            retime(strike, dice);
        }
    }
    draft
}

/// Keeps the gaps between interventions of one series, as when an earlier stretch of the run is gone.
fn shift_together(draft: &mut Story, dice: &mut Dice) {
    for preemptions in [false, true] {
        let series =
            draft.interventions.iter_mut().filter(|one| one.what.is_preemption() == preemptions);
        let mut spots: Vec<_> = series.map(|intervention| &mut intervention.spot).collect();
        let first = spots.iter().map(|spot| spot.index).min().unwrap_or(0);
        let start = dice.pick(&[nudge, anywhere] as &[fn(&mut Dice, u64, u64) -> u64])(
            dice,
            first,
            first + 1,
        );
        spots.iter_mut().for_each(|spot| spot.index = spot.index - first + start);
    }
}

fn move_each(draft: &mut Story, dice: &mut Dice, place: fn(&mut Dice, u64, u64) -> u64) {
    for number in 0..draft.interventions.len() {
        let occasions = draft.occasions_for(&draft.interventions[number].what);
        let index = &mut draft.interventions[number].spot.index;
        *index = place(dice, *index, occasions);
    }
}

fn nudge(dice: &mut Dice, index: u64, _occasions: u64) -> u64 {
    let distance = dice.magnitude(1, 32) - 1;
    if dice.one_in(2) { index + distance } else { index.saturating_sub(distance) }
}

/// Half of these fall early, where a failure makes the shortest story.
fn anywhere(dice: &mut Dice, _index: u64, occasions: u64) -> u64 {
    let occasions = occasions.max(1);
    if dice.one_in(2) { dice.up_to(occasions - 1) } else { dice.magnitude(1, occasions) - 1 }
}

fn retime(strike: &mut Strike, dice: &mut Dice) {
    match dice.up_to(5) {
        0 => strike.lag = 0,
        1 => strike.lag = dice.magnitude(16 * MICROSECOND, 16 * MILLISECOND),
        _ => {}
    }
    // One longer outage may do the work of two.
    if dice.one_in(4) {
        strike.outage = strike.outage.saturating_mul(dice.magnitude(2, 32));
    }
    if strike.family == Family::Stall && dice.one_in(2) {
        strike.size = dice.up_to(Strike::LARGEST);
    }
}

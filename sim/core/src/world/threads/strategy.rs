//! How a seed rolls the schedule: which thread runs next, and where one is preempted.
//!
//! Run-to-block finds bugs of order, and random preemption shallow races. A deep race needs one
//! thread to be held at one point while the others run on, which is what priorities give. They are
//! those of PCT (Burckhardt et al., 2010), with change points at a rate since a run's length is not
//! known in advance.

use super::{Scheduler, ThreadKey};
use crate::world::World;
use crate::world::choices::{Choices, Class, Odds};

/// How many of the ready threads are compared by priority, so that a pick has a bounded cost.
const CONTENDERS: usize = 16;

/// The decisions at a point of preemption, besides going on.
const GIVE_WAY: u64 = 1;
const FALL_BEHIND: u64 = 2;

/// Threads start with priorities from here up, and fall to ever lower ones below it.
const MIDDLE: u64 = 1 << 62;

#[derive(Clone, Copy, PartialEq)]
enum Order {
    /// As threads became ready, whatever the record says.
    Exact,
    Oldest,
    Random,
    Priority,
}

pub(super) struct Strategy {
    order: Order,
    /// The odds of a switch at each point where another thread could run.
    preemption: Odds,
    /// Whether such a point is a decision at all.
    pub(super) preempts: bool,
    lowest_priority: u64,
}

impl Strategy {
    pub(super) fn new(choices: &mut Choices) -> Self {
        use Order::*;
        let order = choices
            .temper(Class::Order, 0)
            .map(|mut dice| dice.pick(&[Oldest, Random, Random, Priority, Priority]));
        let order = order.unwrap_or(Oldest);
        // One point in this many is a switch, or none.
        let rates: &[u64] = if order == Priority { &[256, 32, 8] } else { &[0, 64, 8, 2] };
        let preemption = match choices.temper(Class::Preemption, 0).map(|mut dice| dice.pick(rates))
        {
            None | Some(0) => Odds::NEVER,
            Some(rate) => Odds::one_in(rate),
        };
        let preempts = preemption != Odds::NEVER || choices.story().is_some();
        Self { order, preemption, preempts, lowest_priority: MIDDLE }
    }

    pub(super) fn first_priority(choices: &Choices, thread: u32) -> u64 {
        MIDDLE
            + choices.temper(Class::Order, thread.into()).map_or(0, |mut dice| dice.up_to(MIDDLE))
    }
}

impl Scheduler {
    /// From now on each thread runs until it blocks, in the order in which they became ready.
    pub(crate) fn run_in_order(&mut self) {
        (self.strategy.order, self.strategy.preempts) = (Order::Exact, false);
    }

    /// Gives the running thread the lowest priority.
    pub(super) fn fall_behind(&mut self) {
        self.strategy.lowest_priority -= 1;
        self.threads[self.running].priority = self.strategy.lowest_priority;
    }

    fn place_of_highest(&self) -> u64 {
        let contenders = (0..).zip(self.ready.iter().take(CONTENDERS));
        contenders.max_by_key(|(_, key)| self.threads[**key].priority).map_or(0, |(place, _)| place)
    }

    fn is_outranked(&self) -> bool {
        let running = &self.threads[self.running];
        let mut contenders = self.ready.iter().take(CONTENDERS).map(|key| &self.threads[*key]);
        contenders.any(|other| other.host == running.host && other.priority > running.priority)
    }
}

impl World {
    #[inline]
    pub(super) fn pick(&mut self) -> Option<ThreadKey> {
        let scheduler = &mut self.scheduler;
        if scheduler.ready.len() < 2 || scheduler.strategy.order == Order::Exact {
            return scheduler.ready.pop_front();
        }
        let last = scheduler.ready.len() as u64 - 1;
        let place = self.choices.draw(Class::Order, last, |dice| match scheduler.strategy.order {
            Order::Exact | Order::Oldest => 0,
            Order::Random => dice.up_to(last),
            Order::Priority => scheduler.place_of_highest(),
        });
        scheduler.ready.swap_remove_front(place as usize)
    }

    /// Whether the running thread, which has a rival, is preempted here.
    pub(super) fn draw_preemption(&mut self) -> bool {
        let scheduler = &mut self.scheduler;
        let Strategy { order, preemption, .. } = scheduler.strategy;
        let decision = self.choices.draw(Class::Preemption, FALL_BEHIND, |dice| {
            match (dice.chance(preemption), order) {
                (true, _) => FALL_BEHIND,
                (false, Order::Priority) if scheduler.is_outranked() => GIVE_WAY,
                (false, _) => 0,
            }
        });
        if decision == FALL_BEHIND {
            scheduler.fall_behind();
        }
        decision != 0
    }
}

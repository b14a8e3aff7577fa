//! The marks in the program's code: `buggify!`, which the seed fires, and `sometimes!`.

use std::sync::LazyLock;

use tickwire::platform::Mark;

use super::World;
use super::chaos::Family;
use super::choices::{Class, Odds};
use super::trace::EventKind;

/// The odds that a site is enabled in a run, and then that it fires.
const ODDS: Odds = Odds::one_in(4);

/// Every `sometimes!` of the program, in the order of its source. A tally knows each by its place.
pub(crate) static GOALS: LazyLock<Vec<&'static Mark>> = LazyLock::new(|| {
    let mut goals: Vec<_> = Mark::goals().collect();
    goals.sort_by_key(|mark| key(mark));
    goals.dedup_by_key(|mark| key(mark));
    goals
});

fn key(mark: &Mark) -> (&str, u32, &str) {
    (mark.file, mark.line, mark.name)
}

fn is_tickwires(mark: &Mark) -> bool {
    let crates = ["tickwire::", "tickwire_delay::", "tickwire_thrift::", "tickwire_zookeeper::"];
    crates.iter().any(|name| mark.module.starts_with(name))
}

/// Whose `buggify!` sites may fire.
#[derive(Default)]
pub(crate) struct Marks {
    is_exact: bool,
    is_calm: bool,
    /// Unless chaos says so, the framework keeps to its usual paths.
    tickwires: bool,
}

impl Marks {
    pub(super) fn start_chaos(&mut self, tickwires: bool) {
        (self.is_calm, self.tickwires) = (false, tickwires);
    }

    pub(super) fn calm(&mut self) {
        self.is_calm = true;
    }

    pub(crate) fn make_exact(&mut self) {
        self.is_exact = true;
    }
}

impl World {
    #[inline]
    pub(super) fn fires(&mut self, mark: &'static Mark) -> bool {
        let Marks { is_exact, is_calm, tickwires } = self.marks;
        (tickwires || !is_tickwires(mark))
            && !(is_exact || is_calm || self.scheduler.dying)
            && self.draw_firing(mark)
    }

    fn draw_firing(&mut self, mark: &'static Mark) -> bool {
        // By name and not by line, so that a kept run outlives an edit above the site.
        let site = mark
            .name
            .bytes()
            .fold(0, |hash: u64, byte| hash.wrapping_mul(31).wrapping_add(byte.into()));
        let is_enabled =
            self.choices.temper(Class::Buggify, site).is_some_and(|mut dice| dice.chance(ODDS));
        if self.choices.draw(Class::Buggify, 1, |dice| (is_enabled && dice.chance(ODDS)).into())
            == 0
        {
            return false;
        }
        self.tally.count_strike(Family::RarePaths);
        self.before_intervention();
        self.emit_with(self.scheduler.running_host, EventKind::Buggified, mark.name.as_bytes());
        true
    }

    pub(super) fn reach(&mut self, mark: &'static Mark) {
        // What a killed thread does as it unwinds is no part of the run.
        if !self.scheduler.dying
            && let Ok(goal) = GOALS.binary_search_by(|goal| key(goal).cmp(&key(mark)))
        {
            self.tally.reach(goal);
        }
    }
}

//! The orders in which loom finds that things can happen.
//!
//! Each test states what must hold in all of them. Its snapshot lists them, one a line, which also
//! shows that loom reached both sides of each race.

#![cfg(loom)]

mod delay_queue;
mod futures;
mod promises;
mod shutdown;
mod tasks;
mod timers;

use std::time::Duration;

use tickwire::time::Instant;
use tickwire::{EventLoop, EventLoopGroup, GroupBuilder, Result};
use tickwire_loom::{Log, Orders, explore};

/// The notes of one execution.
struct Order<'a>(&'a [String]);

impl Order<'_> {
    fn count(&self, note: &str) -> usize {
        self.0.iter().filter(|noted| *noted == note).count()
    }

    fn has(&self, note: &str) -> bool {
        self.count(note) > 0
    }

    /// Whether each of `notes` is there once, and they are in this order.
    fn runs(&self, notes: &[&str]) -> bool {
        self.0.iter().filter(|noted| notes.contains(&noted.as_str())).eq(notes)
    }
}

/// Checks that `rule` holds in every order, and compares the orders with the test's snapshot.
fn check(orders: Orders, rule: impl Fn(Order) -> bool) {
    let broken: Vec<_> = orders.iter().filter(|order| !rule(Order(order))).collect();
    assert!(broken.is_empty(), "these orders break the rule: {broken:#?}");
    let name = std::thread::current().name().expect("tests are named").replace("::", "__");
    let lines: Vec<_> = orders.iter().map(|order| order.join(", ")).collect();
    insta::with_settings!({
        snapshot_path => "../../../../snapshots/loom",
        prepend_module_to_snapshot => false,
        omit_expression => true,
    }, { insta::assert_snapshot!(name, lines.join("\n")) });
}

/// Explores `scenario` with a loop that waits in a poller.
fn on_a_loop(scenario: fn(&EventLoop, &Log)) -> Orders {
    explore(move |log| while_running(one_loop().build().unwrap(), log, scenario))
}

/// As [`on_a_loop`], and again with a loop that parks.
fn on_both_loops(scenario: fn(&EventLoop, &Log)) -> Orders {
    with_both_groups(move |group, log| while_running(group, log, scenario))
}

/// Explores `scenario` with a group whose loop polls, and with one whose loop parks. The two must
/// give the same orders.
fn with_both_groups(
    scenario: impl Fn(EventLoopGroup, &Log) + Copy + Send + Sync + 'static,
) -> Orders {
    let [polling, parking] = [one_loop(), one_loop().tasks_only()]
        .map(|settings| explore(move |log| scenario(settings.clone().build().unwrap(), log)));
    assert_eq!(polling, parking);
    polling
}

fn while_running(group: EventLoopGroup, log: &Log, scenario: fn(&EventLoop, &Log)) {
    scenario(&group.loops()[0], log);
    // The shutdown has tests of its own, and would multiply the executions of every other.
    loom::skip_branch();
}

fn one_loop() -> GroupBuilder {
    EventLoopGroup::builder().threads(1).max_blocking_threads(1)
}

fn at(milliseconds: u64) -> Instant {
    Instant::ORIGIN + Duration::from_millis(milliseconds)
}

/// A result in a word.
fn outcome<T>(result: Result<T>) -> String {
    result.map_or_else(|error| format!("{:?}", error.kind()), |_| "Ok".into())
}

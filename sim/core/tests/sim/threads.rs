//! Scheduling and time.

use std::collections::BTreeSet;

use tickwire::sync::Arc;
use tickwire::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use tickwire::thread::{self, sleep};
use tickwire::time::Instant;
use tickwire_sim::{Sim, Simulation};

use crate::hosts::OnDrop;
use crate::wire::*;

fn racy_totals(exact: bool) -> BTreeSet<u32> {
    let simulation = Simulation::new(move |sim| {
        if exact {
            sim.exact(ms(0));
        }
        let total = Arc::new(AtomicU32::new(0));
        let adders = [total.clone(), total.clone()]
            .map(|total| thread::spawn(move || total.store(total.load(SeqCst) + 1, SeqCst)));
        adders.into_iter().for_each(|adder| adder.join().unwrap());
        Ok(total.load(SeqCst))
    });
    (0..200).map(|seed| simulation.run(seed).unwrap()).collect()
}

#[test]
fn preemption_finds_a_lost_update_unless_the_run_is_exact() {
    assert_eq!(racy_totals(false), [1, 2].into());
    assert_eq!(racy_totals(true), [2].into());
}

#[tickwire_sim::test(seeds = 2)]
fn a_spinning_thread_lets_others_run_and_time_pass(sim: &Sim) {
    sim.exact(ms(0));
    let flag = Arc::new(AtomicBool::new(false));
    let theirs = flag.clone();
    thread::spawn(move || (sleep(secs(15)), theirs.store(true, SeqCst)));
    while !flag.load(SeqCst) {}
    assert_eq!(sim.elapsed(), secs(15));
    let start = Instant::now();
    while start.elapsed() < secs(1) {}
}

#[tickwire_sim::test(seeds = 10)]
fn an_expected_panic_passes(sim: &Sim) {
    sim.expect_panic("on purpose");
    assert!(thread::spawn(|| panic!("broken on purpose")).join().is_err());
    assert_eq!(sim.panics(), ["broken on purpose"]);
}

#[tickwire_sim::test]
fn no_thread_runs_while_another_unwinds(sim: &Sim) {
    sim.expect_panic("on purpose");
    let count = Arc::new(AtomicU32::new(0));
    let theirs = count.clone();
    let panicker = thread::spawn(move || {
        let _busy = OnDrop(|| (0..20).for_each(|value| theirs.store(value, SeqCst)));
        panic!("on purpose");
    });
    while count.load(SeqCst) < 19 {
        assert!(!std::thread::panicking());
        thread::yield_now();
    }
    assert!(panicker.join().is_err());
}

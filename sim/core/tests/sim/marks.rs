//! `buggify!` and `sometimes!`.

use tickwire::{buggify, sometimes};
use tickwire_sim::{Chaos, Family, Sim, Simulation};

use crate::chaos::service;
use crate::specimens::passes;
use crate::wire::*;

fn firings(_: &Sim) -> [usize; 2] {
    [(0..400).filter(|_| buggify!("one")).count(), (0..400).filter(|_| buggify!("two")).count()]
}

#[test]
fn outside_a_simulation_the_marks_do_nothing() {
    assert!((0..1000).all(|_| !buggify!("never")));
    let must_not_run = || -> bool { panic!("evaluated") };
    sometimes!(must_not_run(), "in production");
}

#[test]
fn a_site_is_enabled_one_time_in_four_and_then_fires_one_time_in_four() {
    let simulation = Simulation::new(|sim| Ok(firings(sim)));
    let runs: Vec<_> = (0..400).map(|seed| simulation.run(seed).unwrap()).collect();
    let enabled: Vec<_> = runs.iter().flatten().filter(|count| **count > 0).collect();
    assert!((170..230).contains(&enabled.len()), "{}", enabled.len());
    assert!(enabled.iter().all(|count| (65..135).contains(*count)), "{enabled:?}");
    let both = runs.iter().filter(|[one, two]| one * two > 0).count();
    assert!((12..40).contains(&both), "{both}");
}

#[tickwire_sim::test]
fn no_site_fires_in_an_exact_run_or_after_the_calm(sim: &Sim) {
    if sim.seed().is_multiple_of(2) {
        sim.exact(ms(1))
    } else {
        sim.calm()
    }
    assert_eq!(firings(sim), [0, 0]);
}

#[test]
fn a_firing_is_shrunk_and_reported_like_a_fault() {
    let simulation = Simulation::new(|sim| {
        let [_, two] = firings(sim);
        assert_eq!(two, 0);
        Ok(())
    });
    let failure = simulation.shrink(&simulation.sweep(0..100).failure.unwrap());
    assert_eq!(failure.faults, ["0.000 s: test/main takes the rare path \"two\""]);
    assert_eq!(failure.drawn_faults, 1);
}

fn marked(sim: &Sim) -> tickwire::Result<()> {
    sometimes!(sim.seed() == 77, "one seed of many");
    sometimes!(sim.seed() == 7777, "a seed out of range");
    if sim.seed() == 8888 {
        sometimes!("code that never runs");
    }
    service(sim, Chaos::none().with(Family::Reset).on(Family::Lookup, ["server"]))
}

#[test]
fn a_sweep_knows_what_it_never_reached() {
    let sweep = Simulation::new(marked).sweep(0..80).unwrap();
    let ours = sweep.unreached().into_iter().filter(|mark| mark.file == file!());
    let names: Vec<_> = ours.map(|mark| mark.name).collect();
    assert_eq!(names, ["in production", "a seed out of range", "code that never runs"]);
    assert!(sweep.faults(Family::Lookup) > 0 && sweep.faults(Family::Reset) > 0);
    // The server looks no name up.
    assert_eq!(sweep.without_effect(), [Family::Lookup]);
}

#[tickwire_sim::test]
#[ignore = "a specimen"]
fn has_marks(sim: &Sim) -> tickwire::Result<()> {
    marked(sim)
}

#[test]
fn the_summary_adds_up_what_the_workers_saw() {
    let here = Simulation::new(marked).sweep(0..130).unwrap();
    let faults = format!(
        "faults: {} reset, {} lookup\n",
        here.faults(Family::Reset),
        here.faults(Family::Lookup)
    );
    let expected = [
        "130 seeds passed",
        "seeds a second",
        &faults,
        "faults that never took effect: lookup\n",
        concat!("never reached: \"code that never runs\" at ", file!()),
    ];
    let output =
        passes("marks::has_marks", &[("TICKWIRE_SEEDS", "130"), ("TICKWIRE_JOBS", "2")], &expected);
    assert!(!output.contains("one seed of many"), "{output}");
}

//! The harness on whole programs.

mod inputs;

use std::time::Duration;

use tickwire_zoo::BUGS;

/// Time enough for a loaded machine. Shrinking ends by itself long before.
const PATIENCE: Duration = Duration::from_secs(600);

#[test]
fn each_bug_is_soon_found_and_shrinks_to_a_few_causes() {
    let mut seeds_to_find = Vec::new();
    for bug in BUGS {
        let simulation = bug.simulation(false).shrink_time(PATIENCE);
        let found =
            simulation.sweep(0..1000).failure.unwrap_or_else(|| panic!("{} hides", bug.name));
        let shrunk = simulation.shrink(&found);
        assert!(
            found.message.contains(bug.symptom) && shrunk.message.contains(bug.symptom),
            "{shrunk}"
        );
        assert!(shrunk.drawn_faults + shrunk.preemptions <= 3, "{shrunk}");
        bug.simulation(true).replay(&shrunk.record).unwrap();
        seeds_to_find.push(found.seed + 1);
    }
    seeds_to_find.sort_unstable();
    assert!(seeds_to_find[BUGS.len() / 2] <= 20, "{seeds_to_find:?}");
}

#[tickwire_sim::test(seeds = 700)]
fn each_fix_passes(sim: &tickwire_sim::Sim) -> tickwire::Result<()> {
    tickwire_zoo::any_fix(sim)
}

/// `ci/zoo-fuzz` wrote the file, and makes a new one if a change of the model has spoilt it.
#[test]
fn a_file_that_the_fuzzer_wrote_fails_the_bug_and_passes_the_fix() {
    let (bug, bytes) = (BUGS[0], include_bytes!("crashes/lost_wakeup"));
    let failure =
        bug.simulation(false).replay(&tickwire_sim::Record::from_bytes(bytes)).result.unwrap_err();
    assert!(failure.message.contains(bug.symptom), "{failure}");
    bug.simulation(true).fuzz(bytes);
}

//! A failure's life after the sweep: its replay command, its regression file, and a fuzzer's file.

use std::path::PathBuf;
use std::{env, fs};

use tempfile::TempDir;
use tickwire::Result;
use tickwire_sim::{Chaos, Family, Record, Sim, Simulation, TestName, test_name};

use crate::chaos::service;
use crate::specimens::{fails, passes, word_after};

const SPECIMEN: &str = "keeping::fears_a_kill";

/// The variable PROGRAM picks the version of the program under test.
fn program(sim: &Sim, version: &str) -> Result<()> {
    let chaos = Chaos::default().on(Family::Kill, ["server"]);
    if version == "reworked" {
        sim.note("something new");
    }
    service(sim, if version == "never killed" { Chaos::default() } else { chaos })?;
    let restarted = sim.stats("server").starts > 1;
    assert!(!restarted || version != "buggy", "the server forgot everything");
    Ok(())
}

#[test]
#[ignore = "a specimen"]
fn fears_a_kill() {
    let version = env::var("PROGRAM").unwrap_or("buggy".into());
    let file = env::var("SOURCE").map_or(file!(), |file| file.leak());
    Simulation::new(move |sim| program(sim, &version))
        .shrink_time(crate::wire::secs(600))
        .test(TestName { file, ..test_name!(fears_a_kill) });
}

/// A folder that the specimen takes for its source's.
struct Project(TempDir);

impl Project {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn source(&self) -> String {
        self.0.path().join("test.rs").to_str().unwrap().to_owned()
    }

    fn regressions(&self) -> PathBuf {
        self.0.path().join("regressions/sim.keeping.fears_a_kill.txt")
    }
}

/// The first line of the report, and its faults.
fn gist(output: &str) -> [&str; 2] {
    let part = |from, to| output.split_once(from).unwrap().1.split_once(to).unwrap().0;
    [part(" failed at ", "\n"), part("\nfaults:\n", "\n\n")]
}

#[test]
fn a_failure_is_shrunk_replayed_kept_and_then_runs_first() {
    let project = Project::new();
    let (source, place) = (project.source(), format!("{}:", project.regressions().display()));
    let source = ("SOURCE", source.as_str());
    let swept = fails(
        SPECIMEN,
        &[source],
        &[" to 1 fault, in ", " s: server is killed\n", "TICKWIRE_KEEP=1"],
    );
    assert!(fs::read_to_string(word_after(&swept, "timeline: ")).unwrap().contains("<html"));
    assert!(!project.regressions().exists());

    let replay = ("TICKWIRE_SEED", word_after(&swept, "TICKWIRE_SEED="));
    for _twice in 0..2 {
        let replayed = fails(SPECIMEN, &[source, replay, ("TICKWIRE_KEEP", "1")], &["kept in "]);
        assert_eq!(gist(&replayed), gist(&swept));
    }
    let kept = fs::read_to_string(project.regressions()).unwrap();
    assert!(kept.starts_with("tickwire-regressions 1\n\n# panicked at "), "{kept}");
    assert_eq!(kept.matches(replay.1).count(), 1, "{kept}");

    let calm_seed = (0..)
        .find(|seed| Simulation::new(|sim| program(sim, "buggy")).run(*seed).result.is_ok())
        .unwrap();
    let calm_seeds = format!("{calm_seed}..{}", calm_seed + 1);
    let with = |program| {
        [source, ("TICKWIRE_SEEDS", &calm_seeds), ("PROGRAM", program), ("TICKWIRE_SHRINK", "0")]
    };
    let again = fails(SPECIMEN, &with("buggy"), &[&format!("the regression at {place}6 fails")]);
    assert_eq!(gist(&again), gist(&swept));

    assert!(!passes(SPECIMEN, &with("fixed"), &[]).contains("no longer"));
    passes(SPECIMEN, &with("reworked"), &["the run differs before its first fault"]);
    passes(
        SPECIMEN,
        &with("never killed"),
        &["no longer matches the program: its run has no kill on server"],
    );

    fs::write(project.regressions(), kept.replace("/kill=", "/kil=")).unwrap();
    fails(
        SPECIMEN,
        &with("fixed"),
        &[&format!("{place}6: in \"kil=server,"), "is no kind of decision"],
    );
}

#[test]
fn a_regression_whose_fault_now_misses_still_finds_its_bug() {
    let project = Project::new();
    let too_late = "0/kill=server,client,900,0,1000000,0,0";
    assert!(
        Simulation::new(|sim| program(sim, "buggy"))
            .replay(&too_late.parse().unwrap())
            .result
            .is_ok()
    );
    fs::create_dir(project.regressions().parent().unwrap()).unwrap();
    fs::write(project.regressions(), format!("tickwire-regressions 1\n{too_late} {:016}", 0))
        .unwrap();
    let variables = [("SOURCE", &*project.source()), ("TICKWIRE_SHRINK", "0")];
    fails(SPECIMEN, &variables, &[":2 fails", "the server forgot everything"]);
}

#[test]
fn the_fuzzers_bytes_add_faults_to_a_seed_and_its_file_gives_the_full_report() {
    let simulation = Simulation::new(|sim| program(sim, "buggy"));
    let passing = (0..).find(|seed| simulation.run(*seed).result.is_ok()).unwrap();
    assert_eq!(Record::from_bytes(&passing.to_le_bytes()), Record::from(passing));
    simulation.fuzz(&passing.to_le_bytes());

    let kill = (128..=255).find(|kind| usize::from(*kind) % Family::ALL.len() == 0).unwrap();
    let bytes = [passing.to_le_bytes(), [kill, 9, 6, 0, 99, 9, 0, 0]].concat();
    let panic = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| simulation.fuzz(&bytes)));
    assert!(panic.unwrap_err().downcast_ref::<String>().unwrap().contains("server is killed"));

    let folder = TempDir::new().unwrap();
    let file = folder.path().join("crash");
    let crash = ("TICKWIRE_CRASH", file.to_str().unwrap());
    fails(SPECIMEN, &[crash], &["cannot read TICKWIRE_CRASH="]);
    fs::write(&file, bytes).unwrap();
    fails(
        SPECIMEN,
        &[crash],
        &[" to 1 fault, in ", "server is killed", "timeline: ", "replay with"],
    );
    passes(SPECIMEN, &[crash, ("PROGRAM", "fixed")], &["crash passes"]);
}

#[test]
fn any_bytes_make_a_run_that_its_record_repeats() {
    let simulation = Simulation::new(|sim| program(sim, "fixed"));
    let mut random = <rand::rngs::StdRng as rand::SeedableRng>::seed_from_u64(1);
    for length in (0..400).step_by(7) {
        let mut bytes = vec![0; length];
        rand::Rng::fill_bytes(&mut random, &mut bytes);
        let record = Record::from_bytes(&bytes);
        assert_eq!(record.to_string().parse(), Ok(record.clone()));
        let run = simulation.replay(&record);
        assert_eq!(simulation.replay(run.record.as_ref().unwrap()).trace, run.trace);
        run.unwrap();
    }
}

#[tickwire_sim::test(shrink_time = crate::wire::secs(600))]
#[ignore = "a specimen"]
fn needs_many_draws(sim: &Sim) {
    assert!((0..120).filter(|_| sim.random(0..1000) > 0).count() < 120);
}

#[test]
fn a_long_record_is_read_from_a_file() {
    let swept = fails("keeping::needs_many_draws", &[], &["TICKWIRE_SEED=$(cat "]);
    let record = fs::read_to_string(word_after(&swept, "$(cat ").trim_end_matches(')')).unwrap();
    fails("keeping::needs_many_draws", &[("TICKWIRE_SEED", &record)], &["assertion failed"]);
}

#[tickwire_sim::test]
#[ignore = "a specimen"]
fn aborts_when_shrunk(sim: &Sim) {
    if sim.random(0..1_000_000) == 0 {
        std::process::abort();
    }
    panic!("the first failure");
}

#[test]
fn a_worker_that_dies_while_it_shrinks_costs_only_the_shrinking() {
    fails("keeping::aborts_when_shrunk", &[], &["the first failure", "TICKWIRE_SEED=0 "]);
}

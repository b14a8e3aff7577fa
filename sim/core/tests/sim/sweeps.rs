//! The test attribute as its user meets it. The ignored tests here are the specimens.

use std::hint::black_box;

use std::sync::atomic::{AtomicU64, Ordering};

use tickwire::Result;
use tickwire_sim::{Sim, Simulation, test_name};

use crate::chaos::{everything, service};
use crate::specimens::{fails, passes, run, word_after};

#[tickwire_sim::test(seeds = 300)]
#[ignore = "a specimen"]
fn fails_now_and_then(sim: &Sim) {
    println!("about to check {}", sim.seed());
    assert!(sim.seed() % 100 != 71, "an unlucky seed");
}

#[test]
fn the_lowest_failing_seed_is_reported_with_a_command_that_replays_it() {
    let command = "TICKWIRE_SEED=71/dull cargo test -p tickwire-sim -- --exact sweeps::fails_now_and_then \
         --include-ignored --nocapture\n";
    for jobs in ["1", "4"] {
        let expected = ["seed 71 failed", "an unlucky seed", "about to check 71", command];
        fails("sweeps::fails_now_and_then", &[("TICKWIRE_JOBS", jobs)], &expected);
    }
    fails(
        "sweeps::fails_now_and_then",
        &[("TICKWIRE_SEED", "71")],
        &["seed 71: digest", "an unlucky seed"],
    );
    fails("sweeps::fails_now_and_then", &[("TICKWIRE_SEEDS", "100..200")], &["seed 171 failed"]);
    let (passed, output) = run("sweeps::fails_now_and_then", &[("TICKWIRE_SEEDS", "71")]);
    assert!(passed && output.contains("71 seeds passed"), "{output}");
}

#[test]
fn each_shard_runs_its_own_seeds() {
    let test = "sweeps::fails_now_and_then";
    fails(test, &[("TICKWIRE_SHARD", "2/3")], &["seed 71 failed"]);
    fails(test, &[("TICKWIRE_SHARD", "3/3")], &["seed 171 failed"]);
    passes(test, &[("TICKWIRE_SHARD", "0/2")], &["150 seeds passed"]);
}

#[test]
fn a_sweep_for_a_time_takes_fresh_seeds_and_shows_its_progress() {
    let start = |time| {
        let variables = [("TICKWIRE_FOR", time), ("TICKWIRE_JOBS", "1")];
        passes("sweeps::naps", &variables, &["seeds passed"])
    };
    let [short, long] = ["1ms", "5500ms"].map(start);
    assert_ne!(word_after(&short, "from seed "), word_after(&long, "from seed "));
    assert!(long.contains(" seeds so far, ") && !short.contains("so far"), "{long}");
    let variables = [("TICKWIRE_FOR", "1h"), ("TICKWIRE_SEEDS", "5..15")];
    passes("sweeps::naps", &variables, &["from seed 5\n", "10 seeds passed"]);
}

/// Each run takes real time, and next to no work.
#[tickwire_sim::test]
#[ignore = "a specimen"]
fn naps() {
    let time = rustix::event::Timespec { tv_sec: 0, tv_nsec: 20_000_000 };
    let _ = rustix::event::poll(&mut [], Some(&time));
}

#[test]
fn a_malformed_variable_is_named() {
    for (name, value) in [
        ("TICKWIRE_SEED", "x"),
        ("TICKWIRE_SEEDS", "9..3"),
        ("TICKWIRE_SEED", "7/kill=a"),
        ("TICKWIRE_JOBS", "0"),
        ("TICKWIRE_FOR", "10"),
        ("TICKWIRE_FOR", "0s"),
        ("TICKWIRE_SHARD", "3/2"),
        ("TICKWIRE_SHARD", "0/0"),
        ("TICKWIRE_SHRINK", "no"),
        ("TICKWIRE_KEEP", "perhaps"),
        ("TICKWIRE_WORKER", "3"),
    ] {
        fails(
            "sweeps::fails_now_and_then",
            &[(name, value)],
            &[&format!("{name}=\"{value}\" is not valid")],
        );
    }
}

#[tickwire_sim::test(seeds = 130)]
#[ignore = "a specimen"]
fn weathers_everything(sim: &Sim) -> Result<()> {
    service(sim, everything())
}

#[test]
fn digests_are_equal_in_this_process_and_in_any_number_of_workers() {
    let here = Simulation::new(|sim| service(sim, everything())).sweep(0..130).unwrap();
    for jobs in ["1", "3"] {
        let (passed, output) = run("sweeps::weathers_everything", &[("TICKWIRE_JOBS", jobs)]);
        assert!(passed && output.contains(&format!("digest {:016x}", here.digest)), "{output}");
    }
}

static RUNS: AtomicU64 = AtomicU64::new(0);

#[tickwire_sim::test]
#[ignore = "a specimen"]
fn counts_its_runs(sim: &Sim) {
    sim.note(format_args!("run {}", RUNS.fetch_add(1, Ordering::Relaxed)));
}

#[test]
fn runs_that_pass_but_differ_are_reported_with_the_first_differing_event() {
    let expected =
        ["seed 0 failed: two runs of this seed differed", "at event 3", "run 0\n", "run 2\n"];
    fails("sweeps::counts_its_runs", &[], &expected);
}

#[tickwire_sim::test]
#[ignore = "a specimen"]
fn fails_on_what_earlier_runs_left() {
    assert!(RUNS.fetch_add(1, Ordering::Relaxed) < 5, "too many runs");
}

#[test]
fn a_failure_that_a_fresh_process_does_not_repeat_gets_no_replay_command() {
    let expected = ["two runs of this seed differed", "too many runs"];
    let output =
        fails("sweeps::fails_on_what_earlier_runs_left", &[("TICKWIRE_JOBS", "1")], &expected);
    assert!(!output.contains("replay with"), "{output}");
}

fn recurse(depth: u64) -> u64 {
    if depth == 0 { 0 } else { black_box([depth; 128])[0] + black_box(recurse(depth - 1)) }
}

#[tickwire_sim::test]
#[ignore = "a specimen"]
fn overflows(sim: &Sim) {
    black_box(recurse(if sim.seed() == 9 { 4000 } else { 1 }));
}

#[tickwire_sim::test(seeds = 1, stack_size = 32 << 20)]
fn a_larger_stack_can_be_set() {
    black_box(recurse(4000));
}

#[tickwire_sim::test]
#[ignore = "a specimen"]
fn aborts(sim: &Sim) {
    if sim.seed() == 4 {
        std::process::abort();
    }
}

#[test]
fn an_overflow_or_an_abort_is_reported_with_its_seed() {
    fails("sweeps::overflows", &[], &["seed 9 failed", "SIGSEGV", "TICKWIRE_SEED=9"]);
    fails("sweeps::aborts", &[], &["seed 4 failed", "SIGABRT", "TICKWIRE_SEED=4"]);
    if cfg!(glibc) {
        fails(
            "sweeps::overflows",
            &[("TICKWIRE_SEED", "9")],
            &["seed 9: ", "stack overflow (stack_size)"],
        );
        fails("sweeps::aborts", &[("TICKWIRE_SEED", "4")], &["seed 4: a simulated thread aborted"]);
    }
}

#[tickwire_sim::test]
#[ignore = "a specimen"]
fn exits(sim: &Sim) {
    if sim.seed() == 2 {
        std::process::exit(0);
    }
}

#[test]
#[cfg(glibc)]
fn an_exit_fails_the_sweep_and_the_replay() {
    let refusal = "std::process::exit cannot be simulated";
    fails("sweeps::exits", &[], &["seed 2 failed", refusal]);
    fails("sweeps::exits", &[("TICKWIRE_SEED", "2")], &["seed 2: ", refusal]);
}

#[tickwire_sim::test]
#[ignore = "a specimen"]
fn panics_again_in_a_destructor() {
    struct Fussy;
    impl Drop for Fussy {
        fn drop(&mut self) {
            panic!("the second");
        }
    }
    let _fussy = Fussy;
    panic!("the first");
}

#[test]
#[cfg(glibc)]
fn an_abort_in_a_destructor_does_not_hide_the_failure_before_it() {
    fails("sweeps::panics_again_in_a_destructor", &[], &["SIGABRT", "the first", "the second"]);
}

#[tickwire_sim::test(real_time_limit = std::time::Duration::from_millis(100))]
#[ignore = "a specimen"]
fn spins_while_it_prints() {
    let _output = std::io::stdout().lock();
    while black_box(true) {}
}

#[test]
#[cfg(glibc)]
fn a_replay_ends_though_an_endless_loop_holds_the_output() {
    fails("sweeps::spins_while_it_prints", &[("TICKWIRE_SEED", "0")], &["real_time_limit"]);
}

#[tickwire_sim::test]
#[ignore = "a specimen"]
fn sets_a_panic_hook() {
    for _ in 0..2 {
        std::panic::set_hook(Box::new(|_| ()));
    }
    let _ = tickwire::thread::spawn(|| panic!("behind a hook")).join();
}

#[test]
fn a_programs_own_panic_hook_hides_no_panic() {
    fails("sweeps::sets_a_panic_hook", &[], &["seed 0 failed", "behind a hook"]);
}

#[test]
#[ignore = "a specimen"]
fn sweeps_twice() {
    Simulation::new(|_| Ok(())).test(test_name!(sweeps_twice));
    Simulation::new(|_| panic!("the second")).test(test_name!(sweeps_twice));
}

#[test]
fn each_sweep_of_a_test_gets_its_own_workers() {
    fails("sweeps::sweeps_twice", &[], &["100 seeds passed", "the second"]);
}

#[test]
#[ignore = "a specimen"]
fn sweeps_on_two_threads() {
    let sweep = || Simulation::new(|_| Ok(())).test(test_name!(sweeps_on_two_threads));
    sweep();
    std::thread::spawn(sweep).join().unwrap();
}

#[test]
fn a_sweep_on_a_second_thread_is_refused_and_not_skipped() {
    fails("sweeps::sweeps_on_two_threads", &[], &["must all start on one thread"]);
}

#[test]
#[ignore = "a specimen"]
fn gives_another_name() {
    Simulation::new(|_| Ok(())).test(test_name!(no_such_test));
}

#[test]
fn a_worker_that_finds_no_sweep_fails_the_test() {
    fails("sweeps::gives_another_name", &[], &["sweeps::no_such_test", "did not reach its sweep"]);
}

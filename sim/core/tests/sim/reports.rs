//! What fails a run, and what the report says.

use tickwire::sync::Mutex;
use tickwire::thread::{self, sleep};
use tickwire::{Error, Result};
use tickwire_sim::{Cause, Chaos, Sim, Simulation};

use crate::wire::*;

#[test]
fn a_contained_panic_fails_the_run_with_its_host_time_and_events() {
    let failure = failure_of(|sim| {
        sim.host("server", || {
            sleep(secs(2));
            let _ = std::panic::catch_unwind(|| panic!("out of cheese"));
            forever()
        });
        sim.partition("server", "test");
        forever()
    });
    assert_eq!((failure.cause, &*failure.host, failure.at), (Cause::Panic, "server", secs(2)));
    let report = failure.to_string();
    assert!(report.starts_with("seed 0 failed at 2.000000 s, on server/main\n"), "{report}");
    assert!(failure.message.contains(file!()) && failure.message.ends_with("out of cheese"));
    assert_eq!(failure.faults, ["0.000 s: partition between server and test"]);
    assert!(failure.last_events.last().unwrap().ends_with("panics: out of cheese"));
}

#[test]
fn a_host_that_unwinds_without_a_panic_fails_the_run() {
    let failure = failure_of(|sim| {
        sim.host("server", || std::panic::resume_unwind(Box::new(())));
        forever()
    });
    assert_eq!((failure.cause, &*failure.host), (Cause::Panic, "server"));
}

#[test]
fn a_deadlock_says_what_each_thread_waits_for() {
    let failure = failure_of(|sim| {
        let client = sim.client("client", || {
            thread::park_timeout(secs(1));
            let lock = Mutex::new(());
            drop((lock.lock(), lock.lock()));
            Ok(())
        });
        client.wait()
    });
    assert_eq!((failure.cause, failure.at), (Cause::Deadlock, secs(1)));
    let waiting: Vec<_> = failure.waiting.iter().map(ToString::to_string).collect();
    assert!(
        waiting[0].starts_with(&format!("test/main waits for a client to finish at {}", file!()))
    );
    assert!(waiting[1].starts_with(&format!("client/main waits for a mutex at {}", file!())));
}

#[test]
fn a_run_past_either_limit_fails() {
    fn tick(_: &Sim) -> Result<()> {
        loop {
            sleep(secs(1));
        }
    }
    let late = Simulation::new(tick).time_limit(secs(90)).run(0).result.unwrap_err();
    assert_eq!((late.cause, late.at), (Cause::TimeLimit, secs(90)));
    assert!(late.waiting[0].state.starts_with("waits for a sleep to end"));
    let busy = Simulation::new(tick).step_limit(5000).run(0).result.unwrap_err();
    assert_eq!((busy.cause, &*busy.waiting[0].state), (Cause::StepLimit, "is running"));
}

#[test]
fn an_error_that_nobody_takes_fails_the_run() {
    let starts: [fn(&Sim); 2] = [
        |sim| sim.host("culprit", || Err(Error::other("no luck"))),
        |sim| drop(sim.client("culprit", || Err::<(), _>(Error::other("no luck")))),
    ];
    for start in starts {
        let failure = failure_of(move |sim| (start(sim), forever()).1);
        assert_eq!((failure.cause, &*failure.host), (Cause::Error, "culprit"));
        assert_eq!(failure.message, "the host returned an error: no luck");
    }
}

#[test]
fn a_sweep_stops_at_the_lowest_failing_seed() {
    let simulation = Simulation::new(|sim| {
        assert!(sim.seed() % 10 != 7);
        Ok(())
    });
    let sweep = simulation.sweep(10..100);
    assert_eq!((sweep.passed, sweep.failure.unwrap().seed), (7, 17));
}

#[test]
fn bad_input_is_named_at_the_line_that_gave_it() {
    type Misuse = fn(&Sim);
    let cases: [(Misuse, &str); 9] = [
        (|sim| sim.kill("sever"), "no host named \"sever\"; there are server, test"),
        (|sim| sim.host("server", forever), "a host named \"server\" already"),
        (|sim| sim.host("a:b", forever), "\"a:b\" cannot name a host"),
        (|sim| sim.set_loss("test", "server", 1.5), "from 0 to 1, and 1.5 is not"),
        (|sim| sim.chaos(Chaos::none().crash(["nobody"])), "no host named \"nobody\""),
        (|sim| sim.restart("test"), "\"test\" runs once"),
        (|sim| sim.partition("test", "test"), "both ends are \"test\""),
        (|sim| sim.set_latency(ms(2)..=ms(1)), "2ms..=1ms is empty"),
        (|sim| sim.stall("server", "io", ms(1)), "no thread named \"io\"; it has [\"main\"]"),
    ];
    for (misuse, expected) in cases {
        let failure = failure_of(move |sim| {
            sim.host("server", forever);
            misuse(sim);
            Ok(())
        });
        assert!(
            failure.message.contains(expected) && failure.message.contains(file!()),
            "{failure}"
        );
    }
}

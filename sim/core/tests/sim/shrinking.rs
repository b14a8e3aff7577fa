//! Cutting failures down.

use tickwire::sync::Arc;
use tickwire::sync::atomic::{AtomicU32, Ordering::SeqCst};
use tickwire::thread::{self, sleep};
use tickwire::{Error, Result};
use tickwire_sim::{Chaos, Failure, Family, Sim, Simulation};

use crate::chaos::{everything, service};
use crate::wire::*;

/// Time enough for a loaded machine. Shrinking ends by itself long before.
fn patient(body: impl Fn(&Sim) -> Result<()> + Send + Sync + 'static) -> Simulation {
    Simulation::new(body).shrink_time(secs(600))
}

fn shrunk(simulation: &Simulation) -> (Failure, Failure) {
    let found = simulation.sweep(0..1000).failure.expect("some seed fails");
    let shrunk = simulation.shrink(&found);
    let replayed =
        simulation.replay(&shrunk.record.to_string().parse().unwrap()).result.unwrap_err();
    assert_eq!((&replayed.message, replayed.at), (&shrunk.message, shrunk.at));
    (found, shrunk)
}

fn without_times(failure: &Failure) -> Vec<&str> {
    failure.faults.iter().map(|line| line.split_once(" s: ").unwrap().1).collect()
}

#[test]
fn a_failure_that_takes_two_kills_keeps_those_two() {
    let (found, shrunk) = shrunk(&patient(|sim| {
        service(sim, everything().without(Family::PowerCut).without(Family::Terminate))?;
        assert!(sim.stats("server").starts < 3, "a second restart");
        Ok(())
    }));
    assert!(found.drawn_faults > 5, "{found}");
    let once = ["server is killed", "server is restarted"];
    assert_eq!(without_times(&shrunk), once.repeat(2));
    assert_eq!((shrunk.drawn_faults, shrunk.preemptions), (2, 0));
    assert_eq!(shrunk.shrinking.unwrap().drawn_faults, found.drawn_faults);
}

#[test]
fn a_race_keeps_one_preemption_and_says_where_it_is() {
    const LINE: u32 = line!() + 4;
    fn add(total: &AtomicU32) {
        for _ in 0..200 {
            let seen = total.load(SeqCst);
            total.store(seen + 1, SeqCst);
        }
    }
    let (found, shrunk) = shrunk(&patient(|_| {
        let total = Arc::new(AtomicU32::new(0));
        let adders = [total.clone(), total.clone()].map(|total| thread::spawn(move || add(&total)));
        adders.into_iter().for_each(|adder| adder.join().unwrap());
        assert_eq!(total.load(SeqCst), 400);
        Ok(())
    }));
    assert!(found.preemptions > 1, "{found}");
    assert_eq!((shrunk.drawn_faults, shrunk.preemptions), (0, 1));
    if cfg!(all(glibc, debug_assertions)) {
        assert!(shrunk.faults[0].contains(&format!("shrinking.rs:{LINE}:")), "{shrunk}");
    }
}

#[test]
fn shrinking_does_not_slip_to_another_cause() {
    // With no fault at all this fails too, and so would make a shorter story.
    let simulation = patient(|sim| {
        service(sim, Chaos::none().crash(["server"]))?;
        match sim.stats("server").starts {
            1 => Err(Error::other("the server never restarted")),
            starts => Err(Error::other(format!("the server started {starts} times"))),
        }
    });
    let mut failures = (0..100).map(|seed| simulation.run(seed).result.unwrap_err());
    let found = failures.find(|failure| failure.drawn_faults > 3).unwrap();
    assert!(simulation.shrink(&found).message.ends_with("the server started 2 times"));
}

#[test]
fn the_workload_comes_down_to_the_least_that_fails() {
    let (_, shrunk) = shrunk(&patient(|sim| {
        let sizes: Vec<_> = (0..sim.random(1..50)).map(|_| sim.random(0..100_000)).collect();
        assert!(sizes.len() < 3 || sizes[1] < 70_001, "{sizes:?}");
        Ok(())
    }));
    assert!(shrunk.message.ends_with("[0, 70001, 0]"), "{shrunk}");
}

#[test]
fn a_shrunk_run_draws_nothing_impossible_and_does_not_wait_for_ever_for_a_draw() {
    let (_, shrunk) = shrunk(&patient(|sim| {
        let other = std::iter::repeat_with(|| sim.random(0..1000)).find(|other| *other != 0);
        panic!("{:?}", [other, Some(sim.chance(1.0).into())]);
    }));
    assert!(shrunk.message.ends_with("[Some(1), Some(1)]"), "{shrunk}");
}

#[test]
fn an_outage_comes_down_to_a_round_length() {
    let (_, shrunk) = shrunk(&patient(|sim| {
        service(sim, Chaos::none().on(Family::Pause, ["server"]))?;
        assert!(sim.elapsed() < secs(1), "too slow");
        Ok(())
    }));
    assert_eq!(without_times(&shrunk), ["server is paused", "server is resumed"]);
    let [pause, resume] = [0, 1].map(|place| shrunk.faults[place].split_once(' ').unwrap().0);
    assert_eq!(resume, pause.replacen("0.", "1.", 1));
}

#[test]
fn a_deadlock_stays_the_same_deadlock() {
    let (found, shrunk) = shrunk(&patient(|sim| {
        sim.host("server", echo);
        sleep(ms(1));
        let wire = Wire::connect("server")?;
        sim.chaos(Chaos::default().on(Family::PowerCut, ["server"]));
        for _ in 0..50 {
            if wire.send(b"x").and_then(|()| wire.receive_exactly(1)).is_err() {
                break;
            }
        }
        Ok(())
    }));
    assert_eq!((shrunk.cause, &shrunk.waiting), (found.cause, &found.waiting));
    assert_eq!(without_times(&shrunk), ["power cut on server", "server is restarted"]);
}

#[test]
fn with_no_time_nothing_is_shrunk() {
    let simulation =
        Simulation::new(|sim| service(sim, everything()).and(Err::<(), _>(Error::other("no"))));
    let found = simulation.run(1).result.unwrap_err();
    assert_eq!(simulation.shrink_time(secs(0)).shrink(&found), found);
}

#[test]
fn a_record_cannot_make_chaos_do_what_the_test_rules_out() {
    let starts = |chaos: Chaos| {
        let record = "0/kill=server,client,5,0,1000000,0,0".parse().unwrap();
        let body =
            move |sim: &Sim| service(sim, chaos.clone()).map(|()| sim.stats("server").starts);
        Simulation::new(body).replay(&record).unwrap()
    };
    assert_eq!([starts(everything()), starts(Chaos::default())], [2, 1]);
}

#[test]
fn a_report_fits_a_screen_however_much_has_happened() {
    let simulation = Simulation::new(|sim| -> Result<()> {
        sim.host("server", forever);
        (0..500).for_each(|_| sim.restart("server"));
        panic!("{}", format!("{}\n", "x".repeat(5000)).repeat(300));
    });
    let failure = simulation.run(0).result.unwrap_err();
    let report = failure.to_string();
    assert!(
        report.lines().count() <= 50 && report.lines().all(|line| line.len() < 410),
        "{report}"
    );
    assert!(format!("{failure:#}").lines().count() > 800);
}

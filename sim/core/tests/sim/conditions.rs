//! Invariants, and conditions that must come to hold in time.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use tickwire::sync::atomic::{AtomicU64, Ordering::SeqCst};
use tickwire::sync::{Arc, Mutex};
use tickwire::{EventLoopGroup, Result, thread};
use tickwire_sim::{Cause, Chaos, Failure, Sim, Simulation};

const SECOND: Duration = Duration::from_secs(1);

fn failure(body: impl Fn(&Sim) -> Result<()> + Send + Sync + 'static) -> Failure {
    Simulation::new(body).run(0).result.unwrap_err()
}

/// Two accounts, each under its own lock, and loops that move money while they hold both.
fn bank(sim: &Sim, is_watched: bool) -> Result<u64> {
    let (accounts, looks) = (Arc::new([100, 0].map(Mutex::new)), Rc::new(Cell::new(0)));
    let (seen, count) = (accounts.clone(), looks.clone());
    if is_watched {
        sim.invariant("no money is lost", move || {
            count.set(count.get() + 1);
            seen.iter().map(|account| *account.lock()).sum::<i32>() == 100
        });
    }
    let teller = sim.client("teller", move || {
        let group = EventLoopGroup::new(3)?;
        let moves = Vec::from_iter((0..12).map(|number| {
            let accounts = accounts.clone();
            group.next().schedule(number % 2 * SECOND, move || {
                let mut from = accounts[0].lock();
                *from -= 5;
                *accounts[1].lock() += 5;
            })
        }));
        moves.into_iter().try_for_each(|done| done.wait())
    });
    sim.chaos(Chaos::default());
    teller.wait().map(|()| looks.get())
}

#[test]
fn an_invariant_passes_over_changes_under_a_lock_and_leaves_the_run_as_it_was() {
    let [plain, watched] = [false, true].map(|on| Simulation::new(move |sim| bank(sim, on)));
    for seed in 0..50 {
        let run = watched.run(seed);
        assert_eq!(run.digest, plain.run(seed).digest, "seed {seed}");
        assert!(run.unwrap() > 100);
    }
}

#[test]
fn an_invariant_that_is_broken_for_one_step_fails_the_run_there() {
    let failure = failure(|sim| {
        let leaders = Arc::new(AtomicU64::new(1));
        let seen = leaders.clone();
        sim.invariant("there is one leader", move || seen.load(SeqCst) == 1);
        let handover = sim.client("node", move || {
            thread::sleep(SECOND);
            leaders.fetch_add(1, SeqCst);
            leaders.fetch_sub(1, SeqCst);
            Ok(())
        });
        handover.wait()
    });
    assert_eq!((failure.cause, &*failure.host, failure.at), (Cause::Check, "node", SECOND));
    let expected = format!("an invariant is broken: there is one leader\nat {}:", file!());
    assert!(failure.message.starts_with(&expected), "{failure}");
}

#[test]
fn an_invariant_is_looked_at_at_once_and_when_a_host_or_the_test_ends() {
    for (when, host) in [("at once", "test"), ("host", "node"), ("test", "test")] {
        let failure = failure(move |sim| {
            let holds = Rc::new(Cell::new(when != "at once"));
            let (seen, theirs) = (holds.clone(), holds.clone());
            sim.invariant("it holds", move || seen.get());
            holds.set(true);
            sim.client("node", move || {
                theirs.set(when != "host");
                Ok(())
            })
            .wait()?;
            holds.set(when != "test");
            Ok(())
        });
        assert_eq!((failure.cause, &*failure.host), (Cause::Check, host), "{when}");
    }
}

#[test]
fn an_assertion_in_an_invariant_gives_its_own_message() {
    let failure = failure(|sim| {
        let sim = *sim;
        sim.invariant("it is early", move || {
            assert_eq!(sim.elapsed(), Duration::ZERO, "time has passed");
            true
        });
        loop {
            thread::sleep(SECOND);
        }
    });
    assert!(failure.message.contains("time has passed"), "{failure}");
}

#[test]
fn a_condition_that_blocks_is_refused() {
    let sleeps = failure(|sim| {
        sim.invariant("it sleeps", || {
            thread::sleep(SECOND);
            true
        });
        Ok(())
    });
    assert!(sleeps.message.contains("It must not block"), "{sleeps}");
}

#[cfg(interpose)]
#[test]
fn a_condition_that_meets_a_held_std_lock_names_the_way_out() {
    let failure = failure(|sim| {
        let state = Arc::new(std::sync::Mutex::new(true));
        let seen = state.clone();
        sim.invariant("it holds", move || *seen.lock().unwrap());
        let _held = state.lock();
        thread::sleep(SECOND);
        Ok(())
    });
    assert!(failure.message.contains("waits for a std lock"), "{failure}");
}

/// A flag that is up for one step, after three seconds.
fn blink(sim: &Sim, within: Duration) -> Result<Duration> {
    let flag = Arc::new(AtomicU64::new(0));
    let theirs = flag.clone();
    sim.host("node", move || {
        thread::sleep(3 * SECOND);
        theirs.store(1, SeqCst);
        theirs.store(0, SeqCst);
        Ok(())
    });
    let took = sim.eventually("the flag is up", within, move || flag.load(SeqCst) == 1);
    assert_eq!(took, sim.elapsed());
    Ok(took)
}

#[test]
fn eventually_returns_as_soon_as_its_condition_holds_however_briefly() {
    for within in [4 * SECOND, Duration::MAX] {
        assert_eq!(Simulation::new(move |sim| blink(sim, within)).run(0).unwrap(), 3 * SECOND);
    }
}

#[test]
fn eventually_fails_at_its_bound() {
    let failure = failure(|sim| blink(sim, 2 * SECOND).map(drop));
    assert_eq!((failure.cause, failure.at), (Cause::Check, 2 * SECOND));
    assert!(failure.message.starts_with("not within 2s: the flag is up\nat "), "{failure}");
}

#[tickwire_sim::test(seeds = 5)]
fn eventually_sees_what_holds_already_and_what_no_thread_brings_about(sim: &Sim) {
    let sim = *sim;
    assert_eq!(sim.eventually("it holds", Duration::ZERO, || true), Duration::ZERO);
    assert_eq!(sim.eventually("time passes", SECOND, move || sim.elapsed() >= SECOND), SECOND);
}

#[tickwire_sim::test(seeds = 5)]
fn the_wait_of_a_killed_host_ends_with_it(sim: &Sim) {
    let (sim, looks) = (*sim, Rc::new(()));
    let theirs = looks.clone();
    let _waiter = sim.client("node", move || {
        Ok(sim.eventually("never", 2 * SECOND, move || Rc::strong_count(&theirs) == 0))
    });
    thread::sleep(SECOND);
    sim.kill("node");
    thread::sleep(10 * SECOND);
    assert_eq!(Rc::strong_count(&looks), 1);
}

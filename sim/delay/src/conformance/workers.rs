//! Workers.

use std::collections::BTreeSet;

use tickwire::time::{Backoff, wall_clock};
use tickwire::{Error, ErrorKind, Result, thread};
use tickwire_delay::{Outcome, Queue, State, Task};
use tickwire_suite::{Gate, Transcript, ms, panic_on_purpose};

use super::{LONG, Subject, expect_counts, list, take};

/// No more run at once than it has threads.
pub fn a_worker_handles_tasks_on_all_of_its_threads(it: &Subject) -> Result<()> {
    let (queue, gate, handled) = (it.queue()?, Gate::new(), Transcript::new());
    let (their_gate, theirs) = (gate.clone(), handled.clone());
    let worker = queue.worker().threads(3).lease(LONG).start(move |task| {
        their_gate.pass();
        theirs.note(task.id());
        Ok(())
    })?;
    queue.put_all(vec![Task::new("").due(it.unit); 20]).wait()?;
    gate.await_arrivals(3);
    thread::sleep(it.unit);
    assert_eq!(gate.arrivals(), 3);
    gate.open();
    assert_eq!(BTreeSet::from_iter(handled.take(20)).len(), 20);
    worker.stop().wait()?;
    handled.expect_no_more();
    expect_counts(&queue, [0; 4]);
    Ok(())
}

/// The last error is the reason.
pub fn a_worker_retries_with_backoff_until_the_task_is_dead(it: &Subject) -> Result<()> {
    let (queue, calls) = (it.queue()?, Transcript::default());
    let (backoff, theirs) = (Backoff::exponential(it.unit, LONG), calls.clone());
    let _worker =
        queue.worker().max_attempts(3).backoff(backoff).start(move |task| -> Result<()> {
            theirs.push((task.attempt(), wall_clock()));
            Err(Error::other(format!("failure {}", task.attempt())))
        })?;
    queue.put(Task::new("").id("a")).wait()?;
    let [(1, first), (2, second), (3, third)] = calls.take(3)[..] else { panic!("misnumbered") };
    assert!(second >= first + it.unit && third >= second + 2 * it.unit);
    expect_counts(&queue, [0, 0, 0, 1]);
    assert_eq!(deaths(&queue)?, ["a: failure 3"]);
    calls.expect_no_more();
    Ok(())
}

/// One thread outlives them all.
pub fn a_handler_can_panic_or_choose_the_outcome(it: &Subject) -> Result<()> {
    let (queue, unit, calls) = (it.queue()?, it.unit, Transcript::new());
    let (settings, theirs) = (queue.worker().threads(1).max_attempts(2), calls.clone());
    let worker = settings.backoff(Backoff::constant(unit)).start(move |task| {
        theirs.note(task.id());
        Ok(match (task.id(), task.attempt()) {
            ("hopeless", _) => Outcome::Dead("no such user".into()),
            ("never", _) | ("second", 1) => Outcome::Retry(unit.into()),
            ("second", _) => Outcome::Done,
            _ => panic_on_purpose(),
        })
    })?;
    queue
        .put_all(["hopeless", "never", "panics", "second"].map(|id| Task::new("").id(id)))
        .wait()?;
    calls.take(7);
    worker.stop().wait()?;
    calls.expect_no_more();
    expect_counts(&queue, [0, 0, 0, 3]);
    let expected = [
        "hopeless: no such user",
        "never: it was to be retried after the last of 2 attempts",
        "panics: the handler panicked: on purpose",
    ];
    assert_eq!(deaths(&queue)?, expected);
    Ok(())
}

/// An idle thread would take the task at once if the lease ran out. It is renewed through a stop too.
pub fn a_worker_renews_the_lease_of_a_slow_handler(it: &Subject) -> Result<()> {
    let (queue, gate) = (it.queue()?, Gate::new());
    // Long enough for a loaded machine to renew in time.
    let (lease, theirs) = (it.unit.max(ms(300)) * 3, gate.clone());
    let worker = queue.worker().threads(2).lease(lease).start(move |_| {
        theirs.pass();
        Ok(())
    })?;
    queue.put(Task::new("")).wait()?;
    gate.await_arrivals(1);
    thread::sleep(lease + it.unit);
    let stopped = worker.stop();
    let stolen = queue.claim_within(1, LONG, lease + it.unit).wait()?;
    gate.open();
    stopped.wait()?;
    assert_eq!((gate.arrivals(), stolen.len()), (1, 0));
    expect_counts(&queue, [0; 4]);
    Ok(())
}

/// As becomes of one that kills each process that tries it.
pub fn a_task_whose_leases_all_ran_out_is_dead(it: &Subject) -> Result<()> {
    let (queue, calls) = (it.queue()?, Transcript::new());
    queue.put(Task::new("").id("poison")).wait()?;
    take(&queue, 1, it.unit)?;
    take(&queue, 1, it.unit)?;
    let theirs = calls.clone();
    let _worker = queue.worker().max_attempts(2).start(move |task| {
        theirs.note(task.id());
        Ok(())
    })?;
    expect_counts(&queue, [0, 0, 0, 1]);
    assert_eq!(deaths(&queue)?, ["poison: none of its 2 attempts came to an end"]);
    calls.expect_no_more();
    Ok(())
}

/// They come again at once, with no attempt counted.
pub fn a_stop_finishes_the_running_task_and_gives_back_the_rest(it: &Subject) -> Result<()> {
    let (queue, gate) = (it.queue()?, Gate::new());
    queue.put_all(vec![Task::new(""); 5]).wait()?;
    let theirs = gate.clone();
    let worker = queue.worker().threads(1).batch(3).lease(LONG).start(move |_| {
        theirs.pass();
        Ok(())
    })?;
    gate.await_arrivals(1);
    let stopped = worker.stop();
    thread::sleep(it.unit);
    assert!(!stopped.is_done());
    gate.open();
    stopped.wait()?;
    assert_eq!(gate.arrivals(), 1);
    assert!(take(&queue, 4, LONG)?.iter().all(|task| task.attempt() == 1));
    it.expect_none(&queue)
}

/// It says why.
pub fn a_worker_stops_when_its_store_closes(it: &Subject) -> Result<()> {
    let worker = it.queue()?.worker().start(|_| Ok(()))?;
    it.store.close().wait()?;
    assert_eq!(worker.stopped().wait().unwrap_err().kind(), ErrorKind::Closed);
    Ok(())
}

fn deaths(queue: &Queue) -> Result<Vec<String>> {
    let dead = list(queue, State::Dead, 10)?.into_iter();
    let lines = dead.map(|task| format!("{}: {}", task.id, task.reason.unwrap_or_default()));
    Ok(BTreeSet::from_iter(lines).into_iter().collect())
}

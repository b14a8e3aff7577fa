//! How a lease lasts and ends.

use tickwire::time::{Instant, wall_clock};
use tickwire::{ErrorKind, Result, thread};
use tickwire_delay::{Due, Refusal, Task};
use tickwire_suite::ms;

use super::{LONG, Subject, expect_counts, expect_stale, take, take_one};

/// A consumer that comes back from a stall harms nobody.
pub fn a_task_returns_when_its_lease_runs_out_and_the_stale_lease_can_do_nothing(
    it: &Subject,
) -> Result<()> {
    let queue = it.queue()?;
    queue.put(Task::new("text").id("a")).wait()?;
    let start = Instant::now();
    let stale = take(&queue, 1, 2 * it.unit)?.remove(0);
    let fresh = take_one(&queue)?;
    // A store may count whole milliseconds.
    assert!(start.elapsed() + ms(1) >= 2 * it.unit, "the lease was cut short");
    assert_eq!((fresh.id(), fresh.body(), fresh.attempt()), ("a", stale.body(), 2));
    for attempt in
        [stale.renew(LONG), stale.retry(Due::NOW), stale.release(), stale.bury(""), stale.ack()]
    {
        expect_stale(attempt.wait());
    }
    expect_counts(&queue, [0, 0, 1, 0]);
    fresh.ack().wait()?;
    expect_counts(&queue, [0; 4]);
    Ok(())
}

/// It counts from the renewal, and can shorten a lease too.
pub fn a_renewed_lease_keeps_its_task(it: &Subject) -> Result<()> {
    let queue = it.queue()?;
    queue.put(Task::new("")).wait()?;
    let task = loop {
        let task = take(&queue, 1, 2 * it.unit)?.remove(0);
        match task.renew(LONG).wait() {
            // A loaded machine can be too late.
            Err(error) if Refusal::of(&error) == Some(Refusal::StaleLease) => {}
            renewed => break renewed.map(|()| task)?,
        }
    };
    thread::sleep(it.unit);
    it.expect_none(&queue)?;
    task.renew(it.unit).wait()?;
    assert_eq!(take_one(&queue)?.attempt(), task.attempt() + 1);
    Ok(())
}

/// Not even a new task with the same id can be settled through an old lease.
pub fn a_lease_ends_only_once(it: &Subject) -> Result<()> {
    let queue = it.queue()?;
    queue.put(Task::new("first").id("a")).wait()?;
    let first = take_one(&queue)?;
    first.ack().wait()?;
    expect_stale(first.retry(Due::NOW).wait());
    assert!(!queue.put(Task::new("second").id("a")).wait()?.is_duplicate);
    let second = take_one(&queue)?;
    assert_eq!((&second.body()[..], second.attempt()), (&b"second"[..], 1));
    expect_stale(first.ack().wait());
    second.ack().wait()
}

/// More often than a broker's own limit on deliveries, which is 20.
pub fn a_retry_waits_and_counts_and_a_release_does_neither(it: &Subject) -> Result<()> {
    let queue = it.queue()?;
    queue.put(Task::new("text").id("a").due(it.unit)).wait()?;
    let mut task = take_one(&queue)?;
    for attempt in 2..=3 {
        let start = wall_clock();
        task.retry(it.unit).wait()?;
        task = take_one(&queue)?;
        assert!(task.due() >= start + it.unit);
        assert_eq!((task.id(), &task.body()[..], task.attempt()), ("a", &b"text"[..], attempt));
    }
    for _ in 0..25 {
        task.release().wait()?;
        task = take_one(&queue)?;
        assert_eq!(task.attempt(), 3);
    }
    task.ack().wait()
}

/// Whichever way a race with a put goes, the task comes at once and on its first attempt.
pub fn a_cancelled_claim_takes_no_task(it: &Subject) -> Result<()> {
    let queue = it.queue()?;
    let claim = queue.claim(1, LONG);
    thread::sleep(it.unit);
    assert!(claim.cancel());
    assert_eq!(claim.wait().unwrap_err().kind(), ErrorKind::Cancelled);
    for round in 0..10 {
        let (claim, put) = (queue.claim(1, LONG), queue.put(Task::new("")));
        thread::sleep(ms(round) / 2);
        let task = if claim.cancel() { take_one(&queue)? } else { claim.wait()?.remove(0) };
        assert_eq!((task.id(), task.attempt()), (&*put.wait()?.id, 1));
        task.ack().wait()?;
    }
    Ok(())
}

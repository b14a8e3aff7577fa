//! Putting and delivering.

use std::collections::BTreeSet;
use std::time::{Duration, UNIX_EPOCH};

use tickwire::time::wall_clock;
use tickwire::{ErrorKind, Result, platform, thread};
use tickwire_delay::{MAX_BATCH, MAX_BODY, MAX_NAME, Task};
use tickwire_suite::{Transcript, ms, pattern};

use super::{LONG, Subject, expect_counts, ids, take, take_one};

/// The first promise of all.
pub fn a_task_comes_once_it_is_due_and_is_gone_after_its_ack(it: &Subject) -> Result<()> {
    let (queue, start) = (it.queue()?, wall_clock());
    let put = queue.put(Task::new("text").id("a1").due(3 * it.unit)).wait()?;
    assert_eq!((&*put.id, put.is_duplicate), ("a1", false));
    let task = take_one(&queue)?;
    assert_eq!((task.id(), &task.body()[..], task.attempt()), ("a1", &b"text"[..], 1));
    assert!(task.due() >= start + 3 * it.unit);
    assert!(!platform::is_entered() || wall_clock() < task.due() + ms(5), "it was late");
    task.ack().wait()?;
    expect_counts(&queue, [0; 4]);
    it.expect_none(&queue)
}

/// A long delay at the head holds up no shorter one.
pub fn a_waiting_consumer_wakes_for_a_task_that_is_put_ahead_of_the_rest(
    it: &Subject,
) -> Result<()> {
    let queue = it.queue()?;
    queue.put(Task::new("").id("late").due(LONG)).wait()?;
    let claim = queue.claim(10, LONG);
    thread::sleep(it.unit);
    queue.put(Task::new("").id("soon").due(it.unit)).wait()?;
    assert_eq!(ids(&claim.wait()?), ["soon"]);
    Ok(())
}

/// Even a time before 1970 is simply due.
pub fn a_due_time_can_be_absolute_or_past(it: &Subject) -> Result<()> {
    let queue = it.queue()?;
    for past in [wall_clock() - LONG, UNIX_EPOCH, UNIX_EPOCH - LONG] {
        queue.put(Task::new("").due(past)).wait()?;
        take_one(&queue)?.ack().wait()?;
    }
    let at = wall_clock() + 2 * it.unit + Duration::from_nanos(1);
    queue.put(Task::new("").due(at)).wait()?;
    let due = take_one(&queue)?.due();
    assert!(at <= due && due < at + ms(1), "{due:?} is not {at:?} rounded up");
    Ok(())
}

/// The three kinds of producer.
pub fn a_put_can_be_waited_for_listened_to_or_awaited(it: &Subject) -> Result<()> {
    let (queue, heard) = (it.queue()?, Transcript::new());
    assert_eq!(queue.put(Task::new("").id("blocking")).wait()?.id, "blocking");
    let theirs = heard.clone();
    queue.put(Task::new("").id("listener")).listen(move |put| theirs.note(put.unwrap().id));
    heard.expect(["listener"]);
    let theirs = queue.clone();
    let awaited = it.group.next().spawn(async move { theirs.put(Task::new("").id("async")).await });
    assert_eq!(awaited.wait()??.id, "async");
    let tasks = take(&queue, 3, LONG)?;
    assert_eq!(BTreeSet::from_iter(ids(&tasks)), ["async", "blocking", "listener"].into());
    Ok(())
}

/// Equal bodies are not duplicates.
pub fn tasks_without_ids_get_distinct_ones(it: &Subject) -> Result<()> {
    let queue = it.queue()?;
    assert_eq!(queue.put_all([]).wait()?, []);
    let puts = queue.put_all(vec![Task::new("same"); 20]).wait()?;
    let given: BTreeSet<_> = puts.iter().map(|put| &*put.id).collect();
    assert_eq!(given.len(), 20);
    assert_eq!(BTreeSet::from_iter(ids(&take(&queue, 20, LONG)?)), given);
    Ok(())
}

/// A store that can list its waiting tasks also keeps them in order.
pub fn a_backlog_comes_in_bounded_batches(it: &Subject) -> Result<()> {
    let (queue, now) = (it.queue()?, wall_clock());
    let age = |n: u64| ms(1000 + n * 37 % 100);
    let task = |n| Task::new("").id(format!("{n}")).due(now - age(n));
    queue.put_all((0..100).map(task)).wait()?;
    let mut taken = Vec::new();
    for _ in 0..20 {
        taken.extend(take(&queue, 5, LONG)?);
    }
    assert_eq!(BTreeSet::from_iter(ids(&taken)).len(), 100);
    assert!(!it.store.abilities().list_pending || taken.is_sorted_by_key(|task| task.due()));
    it.group.next().all(taken.iter().map(|task| task.ack())).wait()?;
    expect_counts(&queue, [0; 4]);
    Ok(())
}

/// No task is under two leases.
pub fn rival_consumers_get_each_task_once(it: &Subject) -> Result<()> {
    let queue = it.queue()?;
    let consumers = [(); 3].map(|()| {
        let queue = queue.clone();
        thread::spawn(move || take(&queue, 20, LONG))
    });
    queue.put_all((0..60).map(|n| Task::new("").due(it.unit * n / 60))).wait()?;
    let mut taken = Vec::new();
    for consumer in consumers {
        taken.extend(consumer.join().unwrap()?);
    }
    assert_eq!(BTreeSet::from_iter(ids(&taken)).len(), 60);
    it.expect_none(&queue)
}

/// Nothing in them means anything to a path, a key, a script or a routing key.
pub fn names_ids_and_bodies_stay_data(it: &Subject) -> Result<()> {
    let texts = ["a", "A", "b.a", "#", "*", "../x", "}:{", "a b\r\n\0", "%61", "张三", "a:dead"];
    let body = |text: &str| [text.as_bytes(), &[0, 0xff, b'\r', b'\n']].concat();
    for text in texts {
        it.queue_named(text)?.put(Task::new(body(text)).id(text).due(it.unit)).wait()?;
    }
    for text in texts {
        let queue = it.queue_named(text)?;
        let task = take_one(&queue)?;
        assert_eq!((task.id(), task.body().to_vec()), (text, body(text)));
        task.ack().wait()?;
    }
    for text in texts {
        expect_counts(&it.queue_named(text)?, [0; 4]);
    }
    Ok(())
}

/// A refused batch puts nothing.
pub fn what_is_past_a_limit_is_refused_and_the_limit_itself_is_not(it: &Subject) -> Result<()> {
    let queue = it.queue_named(&"q".repeat(MAX_NAME - it.prefix.len()))?;
    let refusal = |task| {
        let error = queue.put_all([Task::new("fine"), task]).wait().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidInput);
        error.to_string()
    };
    let (empty, forever) = (|| Task::new(""), Duration::MAX);
    assert_eq!(refusal(empty().id("")), "task 1: the id is empty");
    assert_eq!(
        refusal(empty().id("x".repeat(256))),
        "task 1: the id has 256 bytes, and the limit is 255"
    );
    assert_eq!(refusal(empty().due(forever)), "task 1: the delay is more than 1,000 years");
    assert_eq!(
        refusal(Task::new(vec![0; MAX_BODY + 1])),
        "task 1: the body has 1048577 bytes, and the limit is 1048576"
    );
    assert!(it.store.queue("").is_err() && it.store.queue(&"q".repeat(MAX_NAME + 1)).is_err());
    for (max, lease) in [(0, LONG), (MAX_BATCH + 1, LONG), (1, Duration::ZERO), (1, forever)] {
        assert_eq!(queue.claim(max, lease).wait().unwrap_err().kind(), ErrorKind::InvalidInput);
    }

    let (id, body) = ("i".repeat(MAX_NAME), pattern(MAX_BODY));
    queue.put(Task::new(body.clone()).id(&id)).wait()?;
    let task = take_one(&queue)?;
    assert!(task.id() == id && task.body()[..] == body[..]);
    it.expect_none(&queue)
}

/// Closing finishes the puts that it had accepted.
pub fn tasks_outlive_the_opening_that_put_them(it: &Subject) -> Result<()> {
    let queue = it.queue()?;
    queue.put(Task::new("").id("done")).wait()?;
    take_one(&queue)?.ack().wait()?;
    let unwatched = queue.put(Task::new("kept").id("waiting").due(2 * it.unit));
    let queue = it.reopen()?;
    unwatched.wait()?;
    let task = take_one(&queue)?;
    assert_eq!((task.id(), &task.body()[..], task.attempt()), ("waiting", &b"kept"[..], 1));
    it.expect_none(&queue)
}

/// Nobody is left waiting.
pub fn a_closed_store_fails_waiting_claims_and_later_calls(it: &Subject) -> Result<()> {
    let queue = it.queue()?;
    let claim = queue.claim(1, LONG);
    it.store.close().wait()?;
    assert_eq!(claim.wait().unwrap_err().kind(), ErrorKind::Closed);
    assert_eq!(queue.put(Task::new("")).wait().unwrap_err().kind(), ErrorKind::Closed);
    assert_eq!(queue.stats().wait().unwrap_err().kind(), ErrorKind::Closed);
    it.store.close().wait()
}

//! What must hold on either server.

use std::collections::BTreeSet;

use tickwire::time::{Instant, wall_clock};
use tickwire::{Result, thread};
use tickwire_delay::{MAX_BODY, State, Task};
use tickwire_suite::{Transcript, eventually, ms, pattern, secs};

use crate::proxy::Proxy;
use crate::{LONG, fresh_name, open, take};

pub(crate) fn a_listener_on_a_named_queue_gets_a_message_after_three_seconds(
    url: &str,
) -> Result<()> {
    let (name, heard) = (fresh_name(), Transcript::default());
    let theirs = heard.clone();
    let listener = open(url, &name)?.worker().start(move |task| {
        theirs.push((task.body().clone(), task.attempt(), Instant::now()));
        Ok(())
    })?;
    let publisher = open(url, &name)?;
    let start = Instant::now();
    publisher.put(Task::new("hello").due(secs(3))).wait()?;
    let (body, attempt, arrival) = heard.take(1).remove(0);
    println!("it arrived after {:?}", arrival.duration_since(start));
    assert_eq!((&body[..], attempt), (&b"hello"[..], 1));
    assert!(arrival >= start + secs(3));
    listener.stop().wait()?;
    heard.expect_no_more();
    Ok(())
}

/// A store that de-duplicates also stays exact: no put is called a duplicate, and none comes twice.
pub(crate) fn no_task_is_lost_or_early_while_connections_are_cut(url: &str) -> Result<()> {
    let (proxy, handled) = (Proxy::before(url), Transcript::default());
    let (queue, theirs) = (open(&proxy.url, &fresh_name())?, handled.clone());
    let is_exact = queue.store().abilities().deduplicate;
    let worker = queue.worker().batch(4).lease(LONG).max_attempts(1000).start(move |task| {
        theirs.push((task.id().to_owned(), task.due() <= wall_clock()));
        Ok(())
    })?;
    for round in 0..12 {
        let task = |n: u64| Task::new("").id(format!("{round}-{n}")).due(ms(n % 4 * 50));
        let puts: Vec<_> = (0..100).map(|n| queue.put(task(n))).collect();
        thread::sleep(ms(round) / 2);
        proxy.cut();
        puts.into_iter().try_for_each(|put| put.wait().map(|put| assert!(!put.is_duplicate)))?;
    }
    let (mut ids, mut deliveries) = (BTreeSet::new(), 0);
    while ids.len() < 1200 {
        let (id, was_due) = handled.take(1).remove(0);
        assert!(was_due, "{id} came early");
        ids.insert(id);
        deliveries += 1;
    }
    worker.stop().wait()?;
    assert!(!is_exact || deliveries + handled.drain().len() == 1200);
    Ok(())
}

pub(crate) fn a_silent_server_is_left_for_a_new_connection(url: &str) -> Result<()> {
    let proxy = Proxy::before(url);
    let queue = open(&format!("{}?timeout=12s", proxy.url), &fresh_name())?;
    queue.put(Task::new("")).wait()?;
    take(&queue, 1, LONG)?[0].ack().wait()?;
    let claim = queue.claim(1, LONG);
    proxy.silence();
    queue.put(Task::new("").id("after")).wait()?;
    assert_eq!(claim.wait()?[0].id(), "after");
    Ok(())
}

pub(crate) fn a_delay_of_centuries_is_accepted(url: &str) -> Result<()> {
    let queue = open(url, &fresh_name())?;
    let centuries = secs(999 * 365 * 86_400);
    queue.put_all([Task::new("").due(centuries), Task::new("").id("now").due(ms(200))]).wait()?;
    assert_eq!(take(&queue, 1, LONG)?[0].id(), "now");
    assert!(queue.claim_within(1, LONG, ms(300)).wait()?.is_empty());
    if queue.store().abilities().list_pending {
        let due = queue.list(State::Waiting, None, 1).wait()?.tasks[0].due;
        assert!(due > wall_clock() + centuries - LONG && due < wall_clock() + centuries);
    }
    Ok(())
}

/// More than either store handles in one go.
pub(crate) fn hundreds_of_dead_tasks_are_listed_and_requeued(url: &str) -> Result<()> {
    let queue = open(url, &fresh_name())?;
    let count = if queue.store().abilities().list_pending { 2100 } else { 300 };
    let puts = queue.put_all(vec![Task::new("text"); count]).wait()?;
    let burials: Vec<_> = take(&queue, count, LONG)?.iter().map(|task| task.bury("why")).collect();
    burials.into_iter().try_for_each(|burial| burial.wait())?;
    let (mut listed, mut after) = (Vec::new(), None);
    while listed.is_empty() || after.is_some() {
        let page = queue.list(State::Dead, after, count / 2 + 1).wait()?;
        listed.extend(page.tasks.into_iter().map(|task| task.id));
        after = page.next;
    }
    assert_eq!(listed, puts.iter().map(|put| put.id.clone()).collect::<Vec<_>>());
    assert_eq!(queue.requeue_all().wait()?.requeued, count as u64);
    eventually("all are due", || queue.stats().wait().unwrap().due == count as u64);
    assert_eq!(queue.stats().wait()?.dead, 0);
    Ok(())
}

pub(crate) fn bodies_beyond_one_batch_are_put_and_claimed(url: &str) -> Result<()> {
    let (queue, body) = (open(url, &fresh_name())?, pattern(MAX_BODY));
    let puts = queue.put_all(vec![Task::new(body.clone()); 18]).wait()?;
    let mut tasks = take(&queue, 18, LONG)?;
    // RabbitMQ promises no order: a pause between claims sends what was prefetched to the back.
    if url.starts_with("amqp") {
        tasks.sort_by_key(|task| puts.iter().position(|put| put.id == task.id()));
    }
    assert!(
        tasks
            .iter()
            .zip(&puts)
            .all(|(task, put)| task.id() == put.id && task.body()[..] == body[..])
    );
    tasks.iter().try_for_each(|task| task.ack().wait())
}

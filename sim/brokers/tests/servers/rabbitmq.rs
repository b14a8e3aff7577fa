//! The store on a real RabbitMQ, with the ladder.

use tickwire::Result;
use tickwire_delay::{Refusal, Store, Task};
use tickwire_suite::{eventually, ms};

use crate::proxy::Proxy;
use crate::{LONG, fresh_name, open, take, url};

crate::on_server!("RABBITMQ_URL", ms(200));

#[test]
fn the_plugins_mode_says_that_the_plugin_is_missing() -> Result<()> {
    let url = url("RABBITMQ_URL") + "?mode=x-delayed-message&exchange=delays";
    let error = Store::open(&tickwire::EventLoopGroup::new(1)?, url).wait().unwrap_err();
    assert!(
        error.to_string().contains("rabbitmq_delayed_message_exchange plugin is missing"),
        "{error}"
    );
    Ok(())
}

/// From 4.0 the broker would drop it after 20.
#[test]
fn a_task_outlasts_many_leases_and_each_is_counted() -> Result<()> {
    let queue = open(&url("RABBITMQ_URL"), &fresh_name())?;
    queue.put(Task::new("")).wait()?;
    (1..=25).try_for_each(|attempt| {
        take(&queue, 1, ms(1)).map(|it| assert_eq!(it[0].attempt(), attempt))
    })
}

#[test]
fn a_lost_connection_ends_its_leases_and_counts_their_attempts() -> Result<()> {
    let proxy = Proxy::before(&url("RABBITMQ_URL"));
    let queue = open(&proxy.url, &fresh_name())?;
    queue.put(Task::new("")).wait()?;
    let old = take(&queue, 1, LONG)?.remove(0);
    proxy.cut();
    let new = take(&queue, 1, LONG)?.remove(0);
    // Both have the first delivery tag of their sessions.
    assert_eq!(Refusal::of(&old.ack().wait().unwrap_err()), Some(Refusal::StaleLease));
    assert_eq!(new.attempt(), 2);
    new.ack().wait()
}

#[test]
fn a_consumer_that_takes_a_few_and_leaves_disturbs_no_other_task() -> Result<()> {
    let (url, name) = (url("RABBITMQ_URL"), fresh_name());
    let puts = open(&url, &name)?.put_all(vec![Task::new(""); 6]).wait()?;
    for pair in puts.chunks(2) {
        let queue = open(&url, &name)?;
        for put in pair {
            let task = take(&queue, 1, LONG)?.remove(0);
            assert_eq!((task.id(), task.attempt()), (&*put.id, 1));
            task.ack().wait()?;
        }
        queue.store().close().wait()?;
    }
    Ok(())
}

#[test]
fn what_a_busy_consumer_prefetched_goes_to_others_with_no_attempt_counted() -> Result<()> {
    let (url, name) = (url("RABBITMQ_URL"), fresh_name());
    let busy = open(&url, &name)?;
    busy.put_all(vec![Task::new(""); 300]).wait()?;
    for _ in 0..20 {
        take(&busy, 10, LONG)?
            .iter()
            .map(|task| task.ack())
            .collect::<Vec<_>>()
            .into_iter()
            .try_for_each(|it| it.wait())?;
    }
    let other = open(&url, &name)?;
    assert!(take(&other, 100, LONG)?.iter().all(|task| task.attempt() == 1));
    other.store().close().wait()?;
    eventually("the leases have ended with their store", || {
        busy.stats().wait().unwrap().due == 100
    });
    Ok(())
}

/// The broker can hold acks back, and forgets those if their channel closes.
#[test]
fn no_ack_is_lost_to_a_close_that_follows_at_once() -> Result<()> {
    let (url, name) = (url("RABBITMQ_URL"), fresh_name());
    let queue = open(&url, &name)?;
    queue.put_all(vec![Task::new(""); 500]).wait()?;
    let tasks = take(&queue, 500, LONG)?;
    // With the first still held, each needs an ack of its own.
    let acks: Vec<_> = tasks[1..].iter().map(|task| task.ack()).collect();
    queue.store().close().wait()?;
    acks.into_iter().try_for_each(|ack| ack.wait())?;
    let queue = open(&url, &name)?;
    assert_eq!(take(&queue, 1, LONG)?[0].id(), tasks[0].id());
    assert_eq!(queue.claim_within(500, LONG, ms(400)).wait()?.len(), 0);
    Ok(())
}

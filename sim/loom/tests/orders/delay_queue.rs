//! Consumers of a delay queue, of which only the oldest watches the clock.

use std::time::Duration;

use tickwire::thread;
use tickwire::time::{DelayManager, DelayQueue, Instant};
use tickwire_loom::explore;

use crate::{at, check, on_a_loop, outcome};

#[test]
fn an_earlier_item_wakes_a_consumer_that_waits_for_a_later_one() {
    let orders = explore(|log| {
        let queue = DelayQueue::new();
        queue.put("later", Duration::from_secs(3600)).unwrap();
        let producer = queue.clone();
        thread::spawn(move || producer.put_at("earlier", at(1)));
        let item = queue.take().unwrap();
        log.note(format_args!("{item} at {:?}", Instant::now() - at(0)));
    });
    check(orders, |order| order.0 == ["earlier at 1ms"]);
}

#[test]
fn two_items_go_to_two_consumers() {
    let orders = explore(|log| {
        let queue = DelayQueue::new();
        let consumers =
            [queue.clone(), queue.clone()].map(|queue| thread::spawn(move || queue.take()));
        queue.put_at("a", at(0)).unwrap();
        queue.put_at("b", at(0)).unwrap();
        consumers.into_iter().for_each(|consumer| log.note(consumer.join().unwrap().unwrap()));
    });
    check(orders, |order| order.count("a") == 1 && order.count("b") == 1);
}

#[test]
fn a_consumer_that_gives_up_hands_the_watch_to_the_next() {
    let orders = explore(|log| {
        let queue = DelayQueue::new();
        queue.put_at("item", at(1)).unwrap();
        let patient = queue.clone();
        let other = thread::spawn(move || patient.take());
        if queue.take_timeout(Duration::ZERO).unwrap().is_some() {
            log.note("the hasty one has it");
            queue.close();
        }
        log.note(outcome(other.join().unwrap()));
    });
    check(orders, |order| order.0 == ["Ok"] || order.0 == ["the hasty one has it", "Closed"]);
}

#[test]
fn a_reset_item_is_taken_or_removed_or_returned() {
    let orders = explore(|log| {
        let queue = DelayQueue::new();
        let key = queue.put((), Duration::MAX).unwrap();
        let (consumer, taken) = (queue.clone(), log.task("taken"));
        let (remover, removed) = (queue.clone(), log.task("removed"));
        thread::spawn(move || consumer.take().map(|()| taken()));
        thread::spawn(move || remover.remove(key).map(|()| removed()));
        queue.reset_at(key, at(0));
        queue.close().iter().for_each(|()| log.note("returned"));
    });
    check(orders, |order| order.0.len() == 1);
}

#[test]
fn a_reset_wakes_a_future() {
    let orders = on_a_loop(|event_loop, log| {
        let queue = DelayQueue::new();
        let (key, consumer) = (queue.put("item", Duration::MAX).unwrap(), queue.clone());
        let taken = event_loop.spawn(async move { consumer.take_async().await });
        queue.reset_at(key, at(0));
        log.note(taken.wait().unwrap().unwrap());
    });
    check(orders, |order| order.0 == ["item"]);
}

#[test]
fn a_managers_task_runs_before_its_shutdown_ends_or_is_returned() {
    let orders = explore(|log| {
        let manager = DelayManager::new(2).unwrap();
        manager.schedule(Duration::ZERO, log.task("runs")).unwrap();
        log.note(format_args!("{} returned", manager.shutdown().len()));
    });
    check(orders, |order| order.0 == ["runs", "0 returned"] || order.0 == ["1 returned"]);
}

//! The delay queue and its manager.

use std::time::Duration;

use tickwire::future::timeout;
use tickwire::time::{DelayManager, DelayQueue, Instant};
use tickwire::{Error, ErrorKind, EventLoopGroup, Result, thread};
use tickwire_sim::Sim;
use tickwire_suite::*;

const HOUR: Duration = secs(3600);

fn taker<T: Send + 'static>(queue: &DelayQueue<T>) -> thread::JoinHandle<Result<T>> {
    let queue = queue.clone();
    thread::spawn(move || queue.take())
}

#[apply(on_both)]
fn items_come_by_due_time_with_ties_in_the_order_put_and_never_early() -> Result<()> {
    let (queue, start) = (DelayQueue::new(), Instant::now());
    let micros = [30_000, 10_500, 30_000, 10_100, 0, 10_500];
    let due = micros.map(|delay| start + Duration::from_micros(delay));
    (0..6).try_for_each(|item| queue.put_at(item, due[item]).map(drop))?;
    for item in [4, 3, 1, 5, 0, 2] {
        assert_eq!(queue.take()?, item);
        assert!(Instant::now() >= due[item]);
    }
    assert!(queue.is_empty());
    Ok(())
}

#[apply(on_both)]
#[seeds(100)]
fn each_item_goes_to_one_consumer_however_they_wait() -> Result<()> {
    let (queue, group, taken) = (DelayQueue::new(), EventLoopGroup::new(1)?, Transcript::default());
    type Take = fn(&DelayQueue<u64>) -> Result<Option<u64>>;
    let ways: [Take; 2] = [|queue| queue.take().map(Some), |queue| queue.take_timeout(ms(1))];
    let threads = ways.map(|take| {
        let (queue, taken) = (queue.clone(), taken.clone());
        thread::spawn(move || {
            std::iter::from_fn(|| take(&queue).ok()).flatten().for_each(|item| taken.push(item));
        })
    });
    let (theirs, sink) = (queue.clone(), taken.clone());
    let future = group.next().spawn(async move {
        while let Ok(item) = timeout(ms(2), theirs.take_async()).await.ok().transpose() {
            item.into_iter().for_each(|item| sink.push(item));
        }
    });
    (0..40).try_for_each(|item| queue.put(item, ms(item * 7 % 13)).map(drop))?;
    let mut items = taken.take(40);
    assert_eq!(queue.close(), [0; 0]);
    threads.into_iter().for_each(|thread| thread.join().unwrap());
    future.wait()?;
    items.extend(taken.drain());
    items.sort_unstable();
    assert_eq!(items, Vec::from_iter(0..40));
    Ok(())
}

#[tickwire_sim::test]
fn a_timed_take_gives_up_on_time_and_a_try_never_waits(sim: &Sim) -> Result<()> {
    let queue = DelayQueue::new();
    queue.put("late", secs(5))?;
    queue.put("never", Duration::MAX)?;
    assert_eq!((queue.try_take()?, sim.elapsed()), (None, secs(0)));
    assert_eq!((queue.take_timeout(secs(2))?, sim.elapsed()), (None, secs(2)));
    assert_eq!((queue.take_timeout(secs(3))?, sim.elapsed()), (Some("late"), secs(5)));
    assert_eq!(queue.take_timeout(24 * HOUR)?, None);
    Ok(())
}

#[tickwire_sim::test]
fn an_earlier_item_or_a_reset_wakes_a_waiting_thread_or_future(sim: &Sim) -> Result<()> {
    let (queue, group) = (DelayQueue::new(), EventLoopGroup::new(1)?);
    let (key, blocked) = (queue.put("reset", HOUR)?, taker(&queue));
    thread::sleep(secs(1));
    queue.put("earlier", secs(2))?;
    assert_eq!((blocked.join().unwrap()?, sim.elapsed()), ("earlier", secs(3)));

    let theirs = queue.clone();
    let awaiting = group.next().spawn(async move { theirs.take_async().await });
    thread::sleep(secs(1));
    assert!(queue.reset(key, secs(2)));
    assert_eq!((awaiting.wait()??, sim.elapsed()), ("reset", secs(6)));
    Ok(())
}

#[tickwire_sim::test]
fn when_the_first_consumer_leaves_the_next_takes_over(sim: &Sim) -> Result<()> {
    let (queue, group) = (DelayQueue::new(), EventLoopGroup::new(1)?);
    (0..3).try_for_each(|item| queue.put(item, secs(10)).map(drop))?;
    let (impatient, dropped) = (queue.clone(), queue.clone());
    let impatient = thread::spawn(move || impatient.take_timeout(secs(3)));
    thread::sleep(secs(1));
    let dropped = group.next().spawn(async move { dropped.take_async().await });
    thread::sleep(secs(1));
    let patient = [(); 3].map(|()| taker(&queue));
    thread::sleep(secs(3));
    assert!(dropped.cancel());
    let mut items = patient.map(|thread| thread.join().unwrap().unwrap());
    items.sort_unstable();
    assert_eq!((impatient.join().unwrap()?, items, sim.elapsed()), (None, [0, 1, 2], secs(10)));
    Ok(())
}

#[apply(on_both)]
fn a_key_outlives_resets_and_then_names_no_other_item() -> Result<()> {
    let queue = DelayQueue::new();
    let key = queue.put("first", secs(0))?;
    assert!(queue.reset(key, HOUR) && queue.reset(key, 2 * HOUR));
    assert_eq!(queue.take_timeout(ms(5))?, None);
    assert_eq!(queue.remove(key), Some("first"));
    let successor = queue.put("second", HOUR)?;
    assert_eq!((queue.remove(key), queue.reset(key, secs(0)), queue.len()), (None, false, 1));
    assert!(queue.reset(successor, secs(0)));
    assert_eq!((queue.take()?, queue.remove(successor)), ("second", None));
    Ok(())
}

#[apply(on_both)]
#[seeds(100)]
fn closing_wakes_every_waiter_and_returns_what_is_left() -> Result<()> {
    let (queue, group) = (DelayQueue::new(), EventLoopGroup::new(1)?);
    let key = queue.put("later", 2 * HOUR)?;
    queue.put("sooner", HOUR)?;
    let (blocked, theirs) = ([(); 3].map(|()| taker(&queue)), queue.clone());
    let awaiting = group.next().spawn(async move { theirs.take_async().await });
    thread::sleep(ms(tickwire::random::below(2)));
    assert_eq!(queue.close(), ["sooner", "later"]);
    let closed = Error::new(ErrorKind::Closed, "the delay queue is closed");
    blocked.into_iter().for_each(|thread| assert_eq!(thread.join().unwrap(), Err(closed.clone())));
    assert_eq!(awaiting.wait()?, Err(closed.clone()));
    assert_eq!((queue.put("more", HOUR), queue.remove(key)), (Err(closed), None));
    Ok(())
}

#[apply(on_both)]
fn a_full_queue_refuses_until_there_is_room() -> Result<()> {
    let queue = DelayQueue::bounded(1);
    let key = queue.put(1, HOUR)?;
    let full = "the delay queue holds 1 items already (max_pending)";
    assert_eq!(queue.put(2, HOUR), Err(Error::new(ErrorKind::Overloaded, full)));
    queue.remove(key);
    queue.put(3, HOUR).map(drop)
}

#[apply(on_both)]
fn a_blocking_take_is_refused_on_a_loop_even_with_an_item_due() -> Result<()> {
    let (queue, group) = (DelayQueue::new(), EventLoopGroup::new(1)?);
    queue.put_at((), Instant::ORIGIN)?;
    let (refusal, item) = group.next().submit(move || (queue.take(), queue.try_take())).wait()?;
    assert_eq!((refusal.unwrap_err().kind(), item?), (ErrorKind::WouldBlockLoop, Some(())));
    Ok(())
}

#[apply(on_both)]
fn a_manager_runs_no_more_at_once_than_it_has_workers_and_counts_the_rest() -> Result<()> {
    let (manager, gate, names) = (DelayManager::new(3)?, Gate::new(), Transcript::new());
    for _ in 0..5 {
        let (gate, names) = (gate.clone(), names.clone());
        manager.schedule(ms(1), move || {
            names.note(thread::current().name().unwrap());
            gate.pass();
        })?;
    }
    let mut busy = names.take(3);
    busy.sort();
    assert_eq!(busy, ["delay-0", "delay-1", "delay-2"]);
    assert_eq!(manager.pending(), 2);
    gate.open();
    names.take(2);
    assert_eq!(manager.pending(), 0);
    Ok(())
}

#[apply(on_both)]
fn a_manager_survives_a_panic() -> Result<()> {
    let (logs, manager, seen) = (Logs::capture(), DelayManager::new(1)?, Transcript::new());
    manager.schedule(ms(1), panic_on_purpose)?;
    manager.schedule(ms(2), seen.noting("ran"))?;
    seen.expect(["ran"]);
    assert_eq!(logs.containing("panicked"), ["ERROR a delayed task panicked: on purpose"]);
    Ok(())
}

#[apply(on_both)]
fn a_shutdown_waits_for_what_runs_and_returns_what_has_not() -> Result<()> {
    let (queue, seen) = (DelayQueue::new(), Transcript::new());
    let (own, theirs) = (queue.clone(), seen.clone());
    let manager = DelayManager::serve(queue.clone(), 1, move |item: &str| {
        theirs.note(item);
        eventually("the shutdown has begun", || own.is_closed());
        theirs.note("finished");
    })?;
    for (item, delay) in [("running", ms(0)), ("not due", HOUR), ("due", ms(1))] {
        queue.put(item, delay)?;
    }
    seen.expect(["running"]);
    assert_eq!(manager.shutdown(), ["due", "not due"]);
    assert_eq!(seen.drain(), ["finished"]);
    Ok(())
}

#[tickwire_sim::test]
fn a_manager_can_be_dropped_by_its_own_task_and_leaves_no_thread(sim: &Sim) -> Result<()> {
    let manager = DelayManager::new(4)?;
    let queue = manager.queue().clone();
    queue.put(Box::new(move || drop(manager)), secs(1))?;
    thread::sleep(secs(2));
    assert_eq!(sim.stats("test").threads, 1);
    assert_eq!(DelayManager::new(0).unwrap_err().kind(), ErrorKind::InvalidInput);
    Ok(())
}

//! The store on a real Redis.

use tickwire::time::wall_clock;
use tickwire::{Result, thread};
use tickwire_delay::{Due, State, Task};
use tickwire_suite::{PATIENCE, ms};

use crate::proxy::{Proxy, Trap};
use crate::{LONG, fresh_name, open, take, url};

crate::on_server!("REDIS_URL", ms(30));

#[test]
fn a_call_whose_reply_is_lost_is_applied_once_and_gets_its_first_answer() -> Result<()> {
    let proxy = Proxy::before(&url("REDIS_URL"));
    let queue = open(&proxy.url, &fresh_name())?;
    // The server then has the script, so the reply that is lost is never a NOSCRIPT.
    queue.stats().wait()?;
    let losing = |step| {
        proxy.set_trap(step, Trap::LoseReply);
        &queue
    };
    assert!(!losing("\nput\r").put(Task::new("text").id("a")).wait()?.is_duplicate);
    let task = losing("\nclaim\r").claim(5, LONG).wait()?.remove(0);
    assert_eq!((task.id(), &task.body()[..], task.attempt()), ("a", &b"text"[..], 1));
    losing("\nbury\r");
    task.bury("why").wait()?;
    assert_eq!(losing("\nlist\r").list(State::Dead, None, 5).wait()?.tasks.len(), 1);
    assert_eq!(losing("\nsweep\r").requeue_all().wait()?.requeued, 1);
    let task = take(&queue, 1, LONG)?.remove(0);
    losing("\nack\r");
    task.ack().wait()?;
    queue.put(Task::new("").id("b")).wait()?;
    assert!(losing("\ncancel\r").cancel("b").wait()?);
    assert_eq!(proxy.traps_sprung(), 7);
    let stats = queue.stats().wait()?;
    assert_eq!((stats.delayed, stats.due, stats.leased, stats.dead), (Some(0), 0, Some(0), 0));
    Ok(())
}

#[test]
fn a_first_copy_that_arrives_late_does_not_bring_an_acked_task_back() -> Result<()> {
    let proxy = Proxy::before(&url("REDIS_URL"));
    let queue = open(&proxy.url, &fresh_name())?;
    proxy.set_trap("\nput\r", Trap::Withhold);
    queue.put(Task::new("").id("a")).wait()?;
    take(&queue, 1, LONG)?[0].ack().wait()?;
    assert!(proxy.deliver_withheld().starts_with("-OVERTAKEN"));
    assert_eq!(queue.stats().wait()?.due, 0);
    Ok(())
}

#[test]
fn a_first_copy_of_a_claim_that_found_nothing_takes_nothing_later() -> Result<()> {
    let (proxy, name) = (Proxy::before(&url("REDIS_URL")), fresh_name());
    let queue = open(&proxy.url, &name)?;
    proxy.set_trap("\nclaim\r", Trap::Withhold);
    let claim = queue.claim(1, LONG);
    tickwire_suite::eventually("the claim is withheld", || proxy.traps_sprung() == 1);
    queue.stats().wait()?;
    assert!(claim.cancel());
    queue.store().close().wait()?;
    let other = open(&url("REDIS_URL"), &name)?;
    other.put(Task::new("")).wait()?;
    proxy.deliver_withheld();
    assert_eq!(other.stats().wait()?.due, 1);
    Ok(())
}

/// The poll is so slow that only a hint can explain each wake-up.
#[test]
fn a_consumer_hears_of_other_clients_changes_and_subscribes_again_after_a_cut() -> Result<()> {
    let (proxy, name) = (Proxy::before(&url("REDIS_URL")), fresh_name() + "{张} %");
    let consumer = open(&format!("{}?poll=1h", proxy.url), &name)?;
    let other = open(&url("REDIS_URL"), &name)?;
    let woken_by = |change: &dyn Fn() -> Result<()>| {
        let claim = consumer.claim_within(1, LONG, PATIENCE);
        thread::sleep(ms(300));
        change()?;
        claim.wait().map(|mut tasks| tasks.pop().expect("the consumer was woken"))
    };
    woken_by(&|| other.put(Task::new("").id("a").due(ms(10))).wait().map(drop))?;
    proxy.cut();
    woken_by(&|| other.reschedule("a", Due::NOW).wait().map(drop))?.bury("").wait()?;
    woken_by(&|| other.requeue("a").wait().map(drop))?.release().wait()?;
    let held = take(&other, 1, LONG)?.remove(0);
    assert_eq!(woken_by(&|| held.renew(ms(10)).wait())?.attempt(), 2);
    Ok(())
}

#[test]
fn tasks_that_are_due_together_keep_their_order_through_pages_and_claims() -> Result<()> {
    let (queue, at) = (open(&url("REDIS_URL"), &fresh_name())?, wall_clock() - LONG);
    let ids: Vec<_> = (0..2500).rev().map(|n| n.to_string()).collect();
    queue.put_all(ids.iter().map(|id| Task::new("").id(id).due(at))).wait()?;
    let first = queue.list(State::Waiting, None, 700).wait()?;
    // The cursor's own task goes.
    assert!(queue.cancel(&ids[699]).wait()?);
    let second = queue.list(State::Waiting, first.next, 700).wait()?;
    assert!(first.tasks.iter().chain(&second.tasks).map(|task| &task.id).eq(&ids[..1400]));
    let taken = take(&queue, 2499, LONG)?;
    assert!(taken.iter().map(|task| task.id()).eq(ids.iter().filter(|id| **id != ids[699])));
    Ok(())
}

//! The task queue and its wake-up. A scenario waits for its tasks before it shuts the loop down,
//! or the shutdown's own wake-up would stand in for a lost one.

use tickwire::thread;
use tickwire_loom::explore;

use crate::{check, on_a_loop, on_both_loops, one_loop, outcome};

#[test]
fn a_task_wakes_a_loop_that_is_falling_asleep() {
    let orders = on_both_loops(|event_loop, log| {
        event_loop.submit(log.task("first")).wait().unwrap();
        event_loop.submit(log.task("second")).wait().unwrap();
    });
    check(orders, |order| order.runs(&["first", "second"]));
}

#[test]
fn two_threads_share_a_wake_up_and_each_keeps_its_order() {
    let orders = on_both_loops(|event_loop, log| {
        let (same_loop, task) = (event_loop.clone(), log.task("b"));
        let other = thread::spawn(move || same_loop.submit(task).wait().unwrap());
        event_loop.execute(log.task("a1")).unwrap();
        event_loop.submit(log.task("a2")).wait().unwrap();
        other.join().unwrap();
    });
    check(orders, |order| order.runs(&["a1", "a2"]) && order.count("b") == 1);
}

#[test]
fn a_task_that_the_loop_queues_for_itself_runs_later() {
    let orders = on_both_loops(|event_loop, log| {
        let (same_loop, outer, inner) =
            (event_loop.clone(), log.task("outer ends"), log.task("inner"));
        let queued = event_loop.submit(move || (same_loop.submit(inner), outer()).0);
        event_loop.execute(log.task("foreign")).unwrap();
        queued.wait().unwrap().wait().unwrap();
    });
    check(orders, |order| order.runs(&["outer ends", "inner"]) && order.count("foreign") == 1);
}

#[test]
fn a_full_queue_refuses_and_has_room_again_once_its_tasks_have_run() {
    let orders = explore(|log| {
        let group = one_loop().max_tasks(1).build().unwrap();
        let event_loop = &group.loops()[0];
        let promises = [event_loop.submit(|| ()), event_loop.submit(|| ())];
        promises.into_iter().for_each(|promise| log.note(outcome(promise.wait())));
        log.note(format_args!("then {}", outcome(event_loop.execute(|| ()))));
    });
    check(orders, |order| order.has("Ok") && order.has("then Ok"));
}

#[test]
fn a_submitted_task_runs_or_is_cancelled() {
    let orders = on_both_loops(|event_loop, log| {
        let promise = event_loop.submit(log.task("runs"));
        let cancelled = promise.cancel();
        log.note(format_args!("cancel {cancelled}, {}", outcome(promise.wait())));
    });
    check(orders, |order| {
        order.runs(&["runs", "cancel false, Ok"]) || order.0 == ["cancel true, Cancelled"]
    });
}

#[test]
fn a_blocking_call_wakes_an_idle_pool_thread() {
    let orders = on_a_loop(|event_loop, log| {
        event_loop.spawn_blocking(log.task("first")).wait().unwrap();
        event_loop.spawn_blocking(log.task("second")).wait().unwrap();
    });
    check(orders, |order| order.runs(&["first", "second"]));
}

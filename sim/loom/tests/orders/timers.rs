//! Timers that are added and cancelled from other threads while the clock moves.

use std::time::Duration;

use tickwire::time::{Instant, WheelTimer};
use tickwire::{sync, thread};
use tickwire_loom::{Log, explore};

use crate::{at, check, on_a_loop, on_both_loops, outcome};

const MILLISECOND: Duration = Duration::from_millis(1);
const HOUR: Duration = Duration::from_secs(3600);

fn on_time(log: &Log, deadline: Instant) -> impl FnOnce() + Send + use<> {
    let log = log.clone();
    move || log.note(if Instant::now() >= deadline { "on time" } else { "early" })
}

#[test]
fn an_earlier_timer_wakes_a_loop_that_sleeps_for_a_later_one() {
    let orders = on_both_loops(|event_loop, log| {
        let later = event_loop.schedule(HOUR, || ());
        event_loop.schedule_at(at(1), on_time(log, at(1))).wait().unwrap();
        log.note(format_args!("the later is {later:?}"));
    });
    check(orders, |order| order.0 == ["on time", "the later is Promise(pending)"]);
}

#[test]
fn a_timer_that_is_falling_due_runs_or_is_cancelled() {
    let orders = on_a_loop(|event_loop, log| {
        let timer = event_loop.schedule_at(at(1), log.task("runs"));
        let cancelled = timer.cancel();
        log.note(format_args!("cancel {cancelled}, {}", outcome(timer.wait())));
    });
    check(orders, |order| {
        order.runs(&["runs", "cancel false, Ok"]) || order.0 == ["cancel true, Cancelled"]
    });
}

#[test]
fn a_bare_timer_runs_or_is_cancelled_once() {
    let orders = on_a_loop(|event_loop, log| {
        let timer = event_loop.execute_after(Duration::ZERO, log.task("runs")).unwrap();
        let (copy, cancelled) = (timer.clone(), log.task("cancelled there"));
        let other = thread::spawn(move || copy.cancel().then(cancelled));
        timer.cancel().then(log.task("cancelled here"));
        other.join().unwrap();
        event_loop.schedule(Duration::ZERO, || ()).wait().unwrap();
    });
    check(orders, |order| order.0.len() == 1);
}

#[test]
fn a_periodic_timer_that_is_cancelled_as_it_rearms_is_freed() {
    let orders = on_a_loop(|event_loop, log| {
        let ((captured, dropped), runs) = (event_loop.promise::<()>(), log.clone());
        let timer = event_loop.schedule_at_fixed_rate(Duration::ZERO, HOUR, move |_| {
            let _captured = &captured;
            runs.note("runs");
        });
        let cancelled = timer.cancel();
        log.note(format_args!("cancel {cancelled}, {}", outcome(dropped.wait())));
    });
    check(orders, |order| order.0.last().is_some_and(|last| last == "cancel true, Abandoned"));
}

#[test]
fn a_cancelled_timer_is_freed_while_the_loop_sleeps() {
    let orders = on_both_loops(|event_loop, log| {
        let (captured, dropped) = event_loop.promise::<()>();
        let timer = event_loop.schedule(HOUR, || drop(captured));
        log.note(format_args!("cancel {}", timer.cancel()));
        log.note(outcome(dropped.wait()));
    });
    check(orders, |order| order.0 == ["cancel true", "Abandoned"]);
}

#[test]
fn a_late_withdrawal_spares_the_timer_that_took_its_place() {
    let orders = on_a_loop(|event_loop, log| {
        let first = event_loop.schedule_at(at(0), || ());
        let (same_loop, task) = (event_loop.clone(), log.task("successor"));
        let successor = event_loop.schedule_at(at(0), move || same_loop.schedule_at(at(0), task));
        let cancelled = first.cancel();
        successor.wait().unwrap().wait().unwrap();
        log.note(format_args!("cancel {cancelled}"));
    });
    check(orders, |order| order.count("successor") == 1);
}

#[test]
fn a_timeout_and_a_result_agree_on_the_winner() {
    let orders = on_a_loop(|event_loop, log| {
        let (completer, promise) = event_loop.promise();
        let limited = promise.timeout(Duration::ZERO);
        let completed = completer.succeed(());
        log.note(format_args!("complete {completed}"));
        log.note(outcome(limited.wait()));
    });
    // An operation that finishes as its time runs out can be too late to cancel.
    check(orders, |order| order.has("TimedOut") || order.has("complete true"));
}

#[test]
fn an_earlier_task_wakes_a_wheel_timer() {
    let orders = explore(|log| {
        let timer = WheelTimer::builder().tick(MILLISECOND).slots(2).build().unwrap();
        let ((ran, has_run), note) = (sync::mpsc::channel(), on_time(log, at(1)));
        timer.schedule(HOUR, |_| ()).unwrap();
        timer
            .schedule(MILLISECOND, move |_| {
                note();
                ran.send(()).unwrap();
            })
            .unwrap();
        has_run.recv().unwrap();
        log.note(format_args!("{} returned", timer.stop().len()));
    });
    check(orders, |order| order.0 == ["on time", "1 returned"]);
}

#[test]
fn a_wheel_timers_task_runs_or_is_cancelled_or_is_returned() {
    let orders = explore(|log| {
        let timer = WheelTimer::builder().tick(MILLISECOND).slots(2).build().unwrap();
        let (task, cancelled) = (log.task("runs"), log.task("cancelled"));
        let timeout = timer.schedule(MILLISECOND, |_| task()).unwrap();
        let other = thread::spawn(move || timeout.cancel().then(cancelled));
        timer.stop().iter().for_each(|_| log.note("returned"));
        other.join().unwrap();
    });
    check(orders, |order| order.0.len() == 1);
}

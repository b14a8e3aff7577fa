//! Work that races with a shutdown.

use std::time::Duration;

use tickwire::thread;
use tickwire_loom::explore;

use crate::{check, one_loop, outcome, with_both_groups};

#[test]
fn a_racing_task_runs_before_termination_or_is_refused() {
    let orders = with_both_groups(|group, log| {
        let (event_loop, task) = (group.loops()[0].clone(), log.task("runs"));
        let other = thread::spawn(move || event_loop.execute(task));
        group.shutdown().wait().unwrap();
        log.note("terminated");
        log.note(outcome(other.join().unwrap()));
    });
    check(orders, |order| {
        order.0 == ["runs", "terminated", "Ok"] || order.0 == ["terminated", "Shutdown"]
    });
}

#[test]
fn a_racing_task_runs_or_is_refused_when_the_time_is_up() {
    let orders = with_both_groups(|group, log| {
        let terminated = group.shutdown_within(Duration::ZERO);
        let accepted = group.loops()[0].execute(log.task("runs"));
        log.note(format_args!("terminated {}", outcome(terminated.wait())));
        log.note(outcome(accepted));
    });
    check(orders, |order| {
        order.0 == ["runs", "terminated Ok", "Ok"] || order.0 == ["terminated Ok", "Shutdown"]
    });
}

#[test]
fn a_racing_timer_and_future_are_failed_and_not_lost() {
    let orders = with_both_groups(|group, log| {
        group.shutdown();
        let timer = group.loops()[0].schedule(Duration::MAX, || ());
        let future = group.loops()[0].spawn(std::future::pending::<()>());
        log.note(format_args!("timer {}", outcome(timer.wait())));
        log.note(format_args!("future {}", outcome(future.wait())));
    });
    check(orders, |order| order.0 == ["timer Shutdown", "future Shutdown"]);
}

#[test]
fn a_racing_blocking_call_runs_before_termination_or_is_refused() {
    let orders = explore(|log| {
        let group = one_loop().build().unwrap();
        let terminated = group.shutdown();
        let call = group.loops()[0].spawn_blocking(log.task("runs"));
        log.note(format_args!("terminated {}", outcome(terminated.wait())));
        log.note(outcome(call.wait()));
    });
    check(orders, |order| {
        order.0 == ["runs", "terminated Ok", "Ok"] || order.0 == ["terminated Ok", "Shutdown"]
    });
}

#[test]
fn two_requests_end_the_group_once() {
    let orders = explore(|log| {
        let group = one_loop().build().unwrap();
        let (begun, ended) = (log.task("begun"), log.task("ended"));
        group.shutting_down().finally(|_| begun());
        group.terminated().finally(|_| ended());
        let copy = group.clone();
        let other = thread::spawn(move || drop(copy.shutdown()));
        group.shutdown();
        other.join().unwrap();
        drop(group);
        log.note("dropped");
    });
    check(orders, |order| order.0 == ["begun", "ended", "dropped"]);
}

#[test]
fn a_task_for_a_sister_loop_runs_or_is_refused() {
    let orders = explore(|log| {
        let group = one_loop().threads(2).build().unwrap();
        let (sister, task) = (group.loops()[1].clone(), log.task("runs"));
        let accepted = group.loops()[0].submit(move || sister.execute(task));
        group.shutdown().wait().unwrap();
        log.note("terminated");
        log.note(outcome(accepted.wait().unwrap()));
    });
    check(orders, |order| {
        order.0 == ["runs", "terminated", "Ok"] || order.0 == ["terminated", "Shutdown"]
    });
}

#[test]
fn the_last_handle_can_be_dropped_on_the_loop_itself() {
    let orders = with_both_groups(|group, log| {
        let (copy, terminated) = (group.clone(), group.terminated());
        // `Arc` is invisible to loom, so the notes make it try the drops in either order.
        let there = log.task("the loop drops");
        group.loops()[0].execute(move || drop((there(), copy))).unwrap();
        log.note("the owner drops");
        drop(group);
        log.note(outcome(terminated.wait()));
    });
    check(orders, |order| order.has("Ok"));
}

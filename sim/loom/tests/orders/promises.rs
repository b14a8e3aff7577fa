//! Completing, listening, cancelling and waiting, each from its own thread.

use std::time::Duration;

use tickwire::{EventLoop, Promise, thread};
use tickwire_loom::{Log, explore};

use crate::{check, on_a_loop, one_loop, outcome};

/// Adds a listener that notes its name, and whether a loop runs it.
fn listen(promise: &Promise<()>, log: &Log, name: &'static str) -> tickwire::ListenerId {
    let log = log.clone();
    promise.listen(move |_| {
        log.note(name);
        if EventLoop::current().is_none() {
            log.note("(off the loop)");
        }
    })
}

#[test]
fn listeners_added_during_completion_run_once_in_order_on_the_loop() {
    let orders = on_a_loop(|event_loop, log| {
        let (completer, promise) = event_loop.promise();
        listen(&promise, log, "1");
        let other = thread::spawn(move || completer.succeed(()));
        listen(&promise, log, "2");
        listen(&promise, log, "3");
        promise.map(drop).wait().unwrap();
        log.note("done");
        other.join().unwrap();
    });
    check(orders, |order| order.0 == ["1", "2", "3", "done"]);
}

#[test]
fn listeners_keep_their_order_once_the_loop_has_gone() {
    let orders = explore(|log| {
        let (completer, promise) = one_loop().build().unwrap().loops()[0].promise();
        let (first, ends) = (log.task("1 begins"), log.task("1 ends"));
        promise.listen(|_| (first(), ends()).1);
        let other = thread::spawn(move || completer.succeed(()));
        let second = log.task("2");
        promise.listen(|_| second());
        log.note("added");
        other.join().unwrap();
    });
    check(orders, |order| order.runs(&["1 begins", "1 ends", "2"]));
}

#[test]
fn listeners_keep_their_order_while_the_loop_goes() {
    let orders = explore(|log| {
        let group = one_loop().build().unwrap();
        let (completer, promise) = group.loops()[0].promise();
        listen(&promise, log, "1");
        let other = thread::spawn(move || completer.succeed(()));
        group.shutdown();
        listen(&promise, log, "2");
        other.join().unwrap();
    });
    check(orders, |order| order.runs(&["1", "2"]));
}

#[test]
fn listeners_keep_their_order_while_the_loop_is_cut_short() {
    let orders = explore(|log| {
        let group = one_loop().build().unwrap();
        let (completer, promise) = group.loops()[0].promise();
        listen(&promise, log, "1");
        group.shutdown_within(Duration::ZERO);
        completer.succeed(());
        listen(&promise, log, "2");
    });
    check(orders, |order| order.runs(&["1", "2"]));
}

/// The loop has closed its queue, so the second listener cannot go behind the first there.
#[test]
fn a_listener_waits_for_one_that_runs_among_the_loops_last_tasks() {
    let orders = explore(|log| {
        let group = one_loop().build().unwrap();
        let (completer, promise) = group.loops()[0].promise();
        let (begins, ends) = (log.task("1 begins"), log.task("1 ends"));
        promise.listen(|_| (begins(), ends()).1);
        group.loops()[0].execute(|| _ = completer.succeed(())).unwrap();
        group.shutdown_within(Duration::ZERO);
        listen(&promise, log, "2");
    });
    check(orders, |order| order.runs(&["1 begins", "1 ends", "2"]));
}

#[test]
fn a_listener_is_removed_or_runs() {
    let orders = on_a_loop(|event_loop, log| {
        let promise = event_loop.completed(Ok(()));
        let first = listen(&promise, log, "1");
        listen(&promise, log, "2");
        log.note(if promise.remove_listener(first) { "removed" } else { "too late" });
    });
    check(orders, |order| match order.has("removed") {
        true => !order.has("1") && order.count("2") == 1,
        false => order.runs(&["1", "2"]),
    });
}

#[test]
fn of_a_result_and_a_cancellation_one_wins_for_every_reader() {
    let orders = on_a_loop(|event_loop, log| {
        let (completer, promise) = event_loop.promise();
        completer.on_cancel(log.task("hook"));
        let heard = promise.clone().map_result(|result| Ok(outcome(result)));
        let other = thread::spawn(move || completer.succeed(()));
        let (cancelled, completed) = (promise.cancel(), other.join().unwrap());
        log.note(format_args!("cancel {cancelled}, complete {completed}"));
        log.note(outcome(promise.wait()));
        log.note(heard.wait().unwrap());
    });
    check(orders, |order| {
        order.0 == ["hook", "cancel true, complete false", "Cancelled", "Cancelled"]
            || order.0 == ["cancel false, complete true", "Ok", "Ok"]
    });
}

#[test]
fn two_cancellations_through_a_combinator_succeed_once() {
    let orders = on_a_loop(|event_loop, log| {
        let (completer, source) = event_loop.promise::<()>();
        completer.on_cancel(log.task("hook"));
        let mapped = source.map(drop);
        let copy = mapped.clone();
        let other = thread::spawn(move || copy.cancel());
        let (here, there) = (mapped.cancel(), other.join().unwrap());
        log.note(format_args!("{here} and {there}"));
        log.note(outcome(mapped.wait()));
    });
    check(orders, |order| {
        order.runs(&["hook", "Cancelled"])
            && (order.has("true and false") || order.has("false and true"))
    });
}

#[test]
fn a_dropped_completer_wakes_every_waiter() {
    let orders = on_a_loop(|event_loop, log| {
        let (completer, promise) = event_loop.promise::<()>();
        let copy = promise.clone();
        event_loop.execute(|| drop(completer)).unwrap();
        let other = thread::spawn(move || copy.wait());
        log.note(outcome(promise.wait()));
        log.note(outcome(other.join().unwrap()));
    });
    check(orders, |order| order.0 == ["Abandoned", "Abandoned"]);
}

#[test]
fn a_wait_that_times_out_leaves_the_result_for_the_next() {
    let orders = on_a_loop(|event_loop, log| {
        let promise = event_loop.submit(|| ());
        log.note(outcome(promise.wait_timeout(Duration::from_millis(1))));
        log.note(format_args!("then {}", outcome(promise.wait())));
    });
    check(orders, |order| order.has("then Ok"));
}

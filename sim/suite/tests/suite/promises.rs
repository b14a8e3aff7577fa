//! Promises, their listeners and their combinators.

use tickwire::{Error, ErrorKind, EventLoop, EventLoopGroup, Promise, Result, platform, thread};
use tickwire_sim::Sim;
use tickwire_suite::*;

fn kind<T>(result: Result<T>) -> Option<ErrorKind> {
    result.err().map(|error| error.kind())
}

/// A listener that notes `label` and the thread that runs it.
fn noting<T>(seen: &Transcript, label: &'static str) -> impl FnOnce(Result<T>) + Send + use<T> {
    let seen = seen.clone();
    move |_| seen.note(format_args!("{label} on {}", thread::current().name().unwrap_or("main")))
}

#[apply(on_both)]
fn each_state_can_be_asked_for_without_blocking() -> Result<()> {
    let group = EventLoopGroup::new(1)?;
    let state = |p: &Promise<u8>| {
        (p.is_done(), p.is_success(), p.is_cancelled(), p.is_cancellable(), p.result())
    };
    let (completer, promise) = group.next().promise();
    assert_eq!(state(&promise), (false, false, false, true, None));
    assert!(completer.succeed(7));
    assert_eq!(state(&promise), (true, true, false, false, Some(Ok(7))));
    assert_eq!(promise.cause(), None);

    let (completer, promise) = group.next().promise();
    assert!(completer.fail(Error::other("no")));
    assert_eq!(state(&promise), (true, false, false, false, Some(Err(Error::other("no")))));
    assert_eq!(promise.cause(), Some(Error::other("no")));

    let (completer, promise) = group.next().promise();
    assert!(promise.cancel() && completer.is_cancelled());
    assert_eq!(state(&promise), (true, false, true, false, promise.cause().map(Err)));
    Ok(())
}

#[apply(on_both)]
#[seeds(100)]
fn the_first_result_stays_when_a_cancel_races_with_a_value() -> Result<()> {
    let group = EventLoopGroup::new(1)?;
    let (completer, promise) = group.next().promise();
    let succeeding = thread::spawn(move || completer.succeed(7));
    let (cancelled, succeeded) = (promise.cancel(), succeeding.join().unwrap());
    assert_ne!(cancelled, succeeded);
    assert!(!promise.cancel());
    let expected = if succeeded { Ok(7) } else { Err(ErrorKind::Cancelled) };
    assert_eq!(promise.wait().map_err(|error| error.kind()), expected);
    Ok(())
}

#[apply(on_both)]
#[seeds(100)]
fn listeners_run_once_in_order_on_the_loop_whenever_and_wherever_it_completes() -> Result<()> {
    let (group, seen) = (EventLoopGroup::new(2)?, Transcript::new());
    let (completer, promise) = group.loops()[1].promise();
    promise.listen(noting(&seen, "a"));
    let completing = thread::spawn(move || completer.succeed(()));
    promise.listen(noting(&seen, "b"));
    promise.listen(noting(&seen, "c"));
    completing.join().unwrap();
    promise.listen(noting(&seen, "late"));
    group.shutdown().wait()?;
    assert_eq!(seen.drain(), ["a on loop-1", "b on loop-1", "c on loop-1", "late on loop-1"]);
    Ok(())
}

#[apply(on_both)]
fn a_listener_added_by_a_listener_runs_after_those_added_before() -> Result<()> {
    let (group, seen) = (EventLoopGroup::new(1)?, Transcript::new());
    let (completer, promise) = group.next().promise();
    let (same, inner) = (promise.clone(), noting(&seen, "inner"));
    promise.listen(move |_| _ = same.listen(inner));
    promise.listen(noting(&seen, "second"));
    completer.succeed(());
    seen.expect(["second on loop-0", "inner on loop-0"]);
    Ok(())
}

#[apply(on_both)]
fn a_listener_can_be_removed_until_it_starts() -> Result<()> {
    let (group, seen) = (EventLoopGroup::new(1)?, Transcript::new());
    let (completer, promise) = group.next().promise();
    let [a, b, c, _] = ["a", "b", "c", "d"].map(|label| promise.listen(noting(&seen, label)));
    assert_eq!([a, a].map(|id| promise.remove_listener(id)), [true, false]);
    let gate = Gate::holding(group.next());
    completer.succeed(());
    assert!(promise.remove_listener(c));
    gate.open();
    seen.expect(["b on loop-0", "d on loop-0"]);
    assert!(!promise.remove_listener(b));
    Ok(())
}

#[apply(on_both)]
fn a_listener_never_runs_inside_the_completing_or_adding_call() -> Result<()> {
    let (group, seen) = (EventLoopGroup::new(1)?, Transcript::new());
    let (completer, promise) = group.next().promise();
    promise.listen(noting(&seen, "early"));
    let (late, after) = (noting(&seen, "late"), seen.noting("both calls have returned"));
    group.next().execute(move || {
        completer.succeed(());
        promise.listen(late);
        after();
    })?;
    seen.expect(["both calls have returned", "early on loop-0", "late on loop-0"]);
    Ok(())
}

/// Deep enough to overflow the stack of either backend, if each link took a frame.
fn long_chain(event_loop: &EventLoop) -> (tickwire::Completer<u32>, Promise<u32>, u32) {
    let length = if platform::is_entered() { 30_000 } else { 1_000_000 };
    let (completer, first) = event_loop.promise();
    (completer, (0..length).fold(first, |promise, _| promise.map(|n| n + 1)), length)
}

#[apply(on_both)]
#[seeds(1)]
fn a_chain_of_a_million_uses_no_stack() -> Result<()> {
    let group = EventLoopGroup::new(1)?;
    let (completer, last, length) = long_chain(group.next());
    assert!(last.is_cancellable());
    completer.succeed(0);
    assert_eq!(last.wait()?, length);
    Ok(())
}

#[tickwire_sim::test(seeds = 1)]
fn a_long_chain_uses_no_stack_when_cancelled_dropped_or_left_without_its_loop() -> Result<()> {
    let group = EventLoopGroup::new(1)?;
    let (_completer, cancelled, _) = long_chain(group.next());
    assert!(cancelled.cancel());
    let (_, abandoned, _) = long_chain(group.next());
    assert_eq!(kind(abandoned.wait()), Some(ErrorKind::Abandoned));
    let (completer, orphaned, length) = long_chain(group.next());
    drop(group);
    completer.succeed(0);
    assert_eq!(orphaned.result(), Some(Ok(length)));
    Ok(())
}

#[apply(on_both)]
fn a_listener_that_panics_is_logged_and_harms_nothing() -> Result<()> {
    let (logs, group, seen) = (Logs::capture(), EventLoopGroup::new(1)?, Transcript::new());
    let (completer, promise) = group.next().promise();
    promise.listen(|_| panic_on_purpose());
    promise.listen(noting(&seen, "next"));
    completer.succeed(7);
    seen.expect(["next on loop-0"]);
    assert_eq!(promise.wait()?, 7);
    assert_eq!(logs.containing("panicked"), ["ERROR a listener panicked: on purpose"]);
    Ok(())
}

#[apply(on_both)]
fn a_promise_whose_completer_is_dropped_fails_and_wakes_its_waiter() -> Result<()> {
    let group = EventLoopGroup::new(1)?;
    let (completer, promise) = group.next().promise::<()>();
    let waiter = thread::spawn(move || promise.wait());
    drop(completer);
    assert_eq!(kind(waiter.join().unwrap()), Some(ErrorKind::Abandoned));
    Ok(())
}

#[apply(on_both)]
fn once_the_loop_has_gone_the_completing_or_adding_thread_runs_listeners_in_order() -> Result<()> {
    let (group, seen) = (EventLoopGroup::new(1)?, Transcript::new());
    let (completer, promise) = group.next().promise();
    let (same, inner) = (promise.clone(), noting(&seen, "inner"));
    promise.listen(move |_| _ = same.listen(inner));
    promise.listen(noting(&seen, "second"));
    drop(group);
    let named = |name| thread::Builder::new().name(name);
    named("completer").spawn(move || completer.succeed(()))?.join().unwrap();
    let late = noting(&seen, "late");
    named("adder").spawn(move || promise.listen(late))?.join().unwrap();
    assert_eq!(seen.drain(), ["second on completer", "inner on completer", "late on adder"]);
    Ok(())
}

#[apply(on_both)]
fn cancel_succeeds_only_while_the_operation_can_be_withdrawn() -> Result<()> {
    let (group, seen) = (EventLoopGroup::new(1)?, Transcript::new());
    let (completer, promise) = group.next().promise::<()>();
    completer.on_cancel(seen.noting("withdrawn"));
    assert_eq!([promise.cancel(), promise.cancel(), completer.commit()], [true, false, false]);

    let (completer, promise) = group.next().promise();
    completer.on_cancel(seen.noting("too late"));
    assert!(completer.commit());
    let derived = promise.clone().map(|()| 1);
    assert_eq!([promise.is_cancellable(), promise.cancel(), derived.cancel()], [false; 3]);
    completer.succeed(());
    assert_eq!(derived.wait()?, 1);
    assert_eq!(seen.drain(), ["withdrawn"]);
    Ok(())
}

#[apply(on_both)]
fn waiting_on_an_io_loop_is_an_error_finished_or_not() -> Result<()> {
    let group = EventLoopGroup::new(2)?;
    let other = &group.loops()[1];
    let ((_completer, pending), done) = (other.promise::<()>(), other.completed(Ok(())));
    let waits = move || [done.wait_timeout(ms(1)), done.wait(), pending.wait()].map(kind);
    assert_eq!(group.loops()[0].submit(waits).wait()?, [Some(ErrorKind::WouldBlockLoop); 3]);
    Ok(())
}

#[apply(on_both)]
fn a_loop_for_tasks_alone_may_wait_for_other_loops_but_not_for_itself() -> Result<()> {
    let group = EventLoopGroup::builder().threads(2).tasks_only().build()?;
    let [this, other] = [0, 1].map(|index| group.loops()[index].clone());
    let waits = move || [other, this].map(|event_loop| kind(event_loop.submit(|| ()).wait()));
    assert_eq!(group.loops()[0].submit(waits).wait()?, [None, Some(ErrorKind::WouldBlockLoop)]);
    Ok(())
}

#[apply(on_both)]
fn a_wait_that_times_out_leaves_the_operation_going() -> Result<()> {
    let group = EventLoopGroup::new(1)?;
    let (completer, promise) = group.next().promise();
    assert_eq!(promise.wait_timeout(ms(5)).unwrap_err().to_string(), "timed out after 5ms");
    assert!(completer.succeed(7));
    assert_eq!(promise.wait_timeout(ms(0))?, 7);
    Ok(())
}

#[apply(on_both)]
fn map_and_then_pass_values_errors_and_panics_on() -> Result<()> {
    let group = EventLoopGroup::new(2)?;
    let (event_loop, other) = (&group.loops()[0], group.loops()[1].clone());
    let chain = event_loop.submit(|| 2).map(|n| n * 3).then(move |n| other.submit(move || n * 7));
    assert_eq!(chain.wait()?, 42);

    let failed = event_loop.completed::<u8>(Err(Error::other("no")));
    let skipped = failed.map::<u8>(|_| unreachable!()).then::<u8>(|_| unreachable!());
    assert_eq!(skipped.map_result(|result| Ok(result.unwrap_err().to_string())).wait()?, "no");

    let done = || event_loop.completed(Ok(()));
    assert_eq!(kind(done().map::<()>(|()| panic_on_purpose()).wait()), Some(ErrorKind::Panicked));
    assert_eq!(kind(done().then::<()>(|()| panic_on_purpose()).wait()), Some(ErrorKind::Panicked));
    Ok(())
}

#[apply(on_both)]
fn cancelling_a_chain_withdraws_the_step_that_it_has_reached() -> Result<()> {
    let group = EventLoopGroup::new(1)?;
    let (second_step, second) = group.next().promise::<()>();
    let chain = group.next().completed(Ok(())).then(|()| second).map(|()| 1);
    group.next().submit(|| ()).wait()?;
    assert!(chain.cancel());
    assert!(chain.is_cancelled() && second_step.is_cancelled());
    Ok(())
}

#[apply(on_both)]
fn all_keeps_the_order_given_and_the_first_failure_wins_at_once() -> Result<()> {
    let group = EventLoopGroup::new(1)?;
    let event_loop = group.next();
    let (completers, parts): (Vec<_>, Vec<_>) = (0..3).map(|_| event_loop.promise()).unzip();
    let all = event_loop.all(parts);
    completers.into_iter().enumerate().rev().for_each(|(n, completer)| _ = completer.succeed(n));
    assert_eq!(all.wait()?, [0, 1, 2]);

    let (mut completers, parts): (Vec<_>, Vec<_>) = (0..3).map(|_| event_loop.promise()).unzip();
    let all: Promise<Vec<()>> = event_loop.all(parts);
    completers.remove(2).fail(Error::other("first"));
    completers.remove(1).fail(Error::other("second"));
    assert_eq!(all.wait(), Err(Error::other("first")));
    assert_eq!(event_loop.all::<u8>([]).wait()?, [0_u8; 0]);
    Ok(())
}

#[tickwire_sim::test(seeds = 20)]
fn timeout_fails_at_its_deadline_and_cancels_the_operation(sim: &Sim) -> Result<()> {
    let (group, seen) = (EventLoopGroup::new(1)?, Transcript::new());
    let slow = group.next().schedule(secs(10), seen.noting("ran")).timeout(secs(3));
    assert_eq!((kind(slow.wait()), sim.elapsed()), (Some(ErrorKind::TimedOut), secs(3)));
    let quick = group.next().schedule(secs(1), || 7).timeout(secs(3));
    assert_eq!((quick.wait()?, sim.elapsed()), (7, secs(4)));
    assert_eq!(group.next().completed(Ok(8)).timeout(secs(0)).wait()?, 8);
    thread::sleep(secs(60));
    seen.expect_no_more();
    Ok(())
}

#[apply(on_both)]
fn a_timeout_outlived_by_its_loop_fails_only_what_can_be_withdrawn() -> Result<()> {
    let group = EventLoopGroup::new(2)?;
    let (_completer, pending) = group.next().promise::<()>();
    let limited = pending.timeout(secs(3600));
    assert_eq!(group.shutdown().timeout(secs(3600)).wait(), Ok(()));
    assert_eq!(limited.wait().unwrap_err().kind(), ErrorKind::Shutdown);
    Ok(())
}

#[tickwire_sim::test]
fn a_cancellation_succeeds_through_a_combinator_that_adds_to_errors() -> Result<()> {
    let group = EventLoopGroup::new(1)?;
    let (_completer, source) = group.next().promise::<()>();
    let derived = source.map_result(|result| result.map_err(|error| error.context("reading")));
    assert!(derived.cancel() && derived.is_cancelled());
    Ok(())
}

//! Futures on the loops, a handler's errands, and the pool for blocking calls.

use std::rc::Rc;

use tickwire::codec::Lines;
use tickwire::future::{self, sleep, timeout, yield_now};
use tickwire::sync::Arc;
use tickwire::{Client, Error, ErrorKind, EventLoopGroup, Result, thread};
use tickwire_sim::Sim;
use tickwire_suite::*;

#[apply(on_both)]
fn a_future_that_is_not_send_awaits_promises_of_any_loop() -> Result<()> {
    let group = EventLoopGroup::new(2)?;
    let listener = PeerListener::bind(LOOPBACK)?;
    let (client, address) = (Client::builder(&group).pipeline(|p| p), listener.address());
    let done = group.next().spawn_with(move || async move {
        let greeting = Rc::new("hello");
        let channel = client.connect(address).await?;
        let shared = greeting.clone();
        let length = future::spawn(async move { shared.len() }).await?;
        channel.send_watched(format!("{greeting} {length}").into()).await?;
        channel.close().await
    });
    listener.accept()?.expect_last("hello 5");
    done.wait()?
}

#[tickwire_sim::test(seeds = 20)]
fn sleep_and_timeout_end_at_their_deadlines(sim: &Sim) -> Result<()> {
    let (group, sim) = (EventLoopGroup::new(1)?, *sim);
    let run = group.next().spawn(async move {
        sleep(secs(2)).await;
        assert_eq!(sim.elapsed(), secs(2));
        assert_eq!(timeout(secs(3), sleep(secs(1))).await, Ok(()));
        assert_eq!(sim.elapsed(), secs(3));
        let error = timeout(secs(3), sleep(secs(60))).await.unwrap_err();
        assert_eq!((error.kind(), sim.elapsed()), (ErrorKind::TimedOut, secs(6)));
    });
    run.wait()?;
    thread::sleep(ms(1));
    let polls = sim.stats("test").polls;
    thread::sleep(secs(3600));
    assert_eq!(sim.stats("test").polls, polls, "a dropped sleep woke the loop");
    Ok(())
}

#[apply(on_both)]
fn futures_that_yield_take_turns() -> Result<()> {
    let (group, seen) = (EventLoopGroup::new(1)?, Transcript::new());
    let gate = Gate::holding(group.next());
    for name in ["a", "b"] {
        let seen = seen.clone();
        group.next().spawn(async move {
            for step in 0..3 {
                seen.note(format_args!("{name}{step}"));
                yield_now().await;
            }
        });
    }
    gate.open();
    seen.expect(["a0", "b0", "a1", "b1", "a2", "b2"]);
    Ok(())
}

#[apply(on_both)]
fn cancelling_drops_the_future_and_a_panic_fails_its_promise() -> Result<()> {
    let (group, token) = (EventLoopGroup::new(1)?, Arc::new(()));
    let held = token.clone();
    let sleeper = group.next().spawn(async move { (sleep(secs(3600)).await, held) });
    let panicked = group.next().spawn(async { panic_on_purpose::<()>() });
    assert_eq!(panicked.wait().unwrap_err().to_string(), "a future panicked: on purpose");
    assert!(sleeper.cancel());
    eventually("the future is dropped", || Arc::strong_count(&token) == 1);
    Ok(())
}

#[apply(on_both)]
fn blocking_calls_leave_the_loop_free_and_stay_within_their_bounds() -> Result<()> {
    let group =
        EventLoopGroup::builder().threads(1).max_blocking_threads(2).max_tasks(2).build()?;
    let gate = Gate::new();
    let call = || {
        let gate = gate.clone();
        group
            .next()
            .spawn_blocking(move || (gate.pass(), thread::current().name().map(String::from)).1)
    };
    let running = [call(), call()];
    gate.await_arrivals(2);
    let ([waiting, withdrawn], refused) = ([call(), call()], call());
    assert_eq!(
        refused.wait().unwrap_err().to_string(),
        "loop-blocking has 2 calls waiting (max_tasks)"
    );
    assert!(withdrawn.cancel() && !running[0].cancel());
    group.next().submit(|| ()).wait()?;
    assert_eq!(gate.arrivals(), 2);
    gate.open();
    for call in running.into_iter().chain([waiting]) {
        assert_eq!(call.wait()?.as_deref(), Some("loop-blocking"));
    }
    group.shutdown().wait()?;
    assert_eq!(gate.arrivals(), 3);
    Ok(())
}

#[tickwire_sim::test(seeds = 20)]
fn the_blocking_pool_survives_a_panic_and_lets_idle_threads_go(sim: &Sim) -> Result<()> {
    sim.expect_panic(ON_PURPOSE);
    let group = EventLoopGroup::new(1)?;
    let error = group.next().spawn_blocking(panic_on_purpose::<()>).wait().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Panicked);
    thread::sleep(secs(1));
    let naps = [(); 5].map(|()| group.next().spawn_blocking(|| thread::sleep(secs(1))));
    group.next().all(naps).wait()?;
    assert_eq!((sim.elapsed(), sim.stats("test").threads), (secs(2), 2 + 5));
    thread::sleep(secs(11));
    assert_eq!(sim.stats("test").threads, 2);
    group.next().spawn_blocking(|| ()).wait()
}

#[tickwire_sim::test(seeds = 20)]
fn shutdown_waits_for_blocking_calls_until_its_timeout(sim: &Sim) -> Result<()> {
    let group = EventLoopGroup::new(1)?;
    let [short, _long] =
        [5, 3600].map(|s| group.next().spawn_blocking(move || thread::sleep(secs(s))));
    let error = group.shutdown().wait().unwrap_err();
    assert_eq!(error.to_string(), "the shutdown timed out with 1 blocking calls left");
    assert_eq!(sim.elapsed(), secs(15));
    short.wait()
}

#[apply(on_both)]
fn a_handlers_future_comes_back_to_it_and_its_failure_reaches_the_error_callbacks() -> Result<()> {
    let rig = Rig::accepted(|p, _| p.codec(Lines::new(64)))?;
    let answered = rig.in_context(|ctx| {
        ctx.spawn(future::spawn_blocking(|| 6 * 7), |_, ctx, answer| {
            ctx.send(answer?.to_string());
            Ok(())
        })
    });
    rig.peer.expect("42\n");
    answered.wait()?;
    let failed = rig.in_context(|ctx| ctx.spawn(async {}, |_, _, ()| Err(Error::other("no"))));
    assert_eq!(failed.wait(), Err(Error::other("no")));
    assert_eq!(rig.channel.closed().wait(), Err(Error::other("no")));
    Ok(())
}

#[apply(on_both)]
fn a_handlers_errands_die_with_the_channel() -> Result<()> {
    let (rig, token) = (Rig::accepted(|p, _| p)?, Arc::new(()));
    let [a, b, c] = [(); 3].map(|()| token.clone());
    let errands = rig.in_context(|ctx| {
        let hour = secs(3600);
        [
            ctx.schedule(hour, move |_, _| unreachable!("{a:?}")),
            ctx.schedule_with_fixed_delay(hour, hour, move |_, _| unreachable!("{b:?}")),
            ctx.spawn(async move { (sleep(hour).await, c) }, |_, _, _| unreachable!()),
        ]
    });
    rig.channel.close().wait()?;
    assert_eq!(errands.map(|errand| errand.wait().unwrap_err().kind()), [ErrorKind::Closed; 3]);
    assert_eq!(Arc::strong_count(&token), 1);
    Ok(())
}

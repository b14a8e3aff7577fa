//! The timers of a loop, the standalone wheel timer, and backoff.

use std::time::Duration;

use tickwire::sync::Arc;
use tickwire::time::{Backoff, Instant, TimerHandle, Wheel, WheelTimer};
use tickwire::{ErrorKind, EventLoop, EventLoopGroup, Promise, Result, thread};
use tickwire_sim::Sim;
use tickwire_suite::*;

#[apply(on_both)]
fn a_timer_never_runs_early_even_when_set_after_a_slow_callback() -> Result<()> {
    let group = EventLoopGroup::new(1)?;
    let set_timers = || {
        thread::sleep(ms(20));
        let event_loop = EventLoop::current().unwrap();
        event_loop.all([0, 1, 999, 1000, 1001, 15_500].map(|micros| {
            let (delay, start) = (Duration::from_micros(micros), Instant::now());
            event_loop.schedule(delay, move || assert!(start.elapsed() >= delay))
        }))
    };
    group.next().submit(set_timers).wait()?.wait().map(drop)
}

#[apply(on_both)]
fn timers_run_by_deadline_and_ties_in_the_order_scheduled() -> Result<()> {
    let (group, seen) = (EventLoopGroup::new(1)?, Transcript::new());
    let (gate, start) = (Gate::holding(group.next()), Instant::now());
    let plan = [("f", 70_000), ("d", 5000), ("b", 300), ("e", 5000), ("a", 200), ("c", 300)];
    for (label, micros) in plan {
        group.next().schedule_at(start + Duration::from_micros(micros), seen.noting(label));
    }
    gate.open();
    seen.expect(["a", "b", "c", "d", "e", "f"]);
    Ok(())
}

/// The seconds at which a periodic task starts. It works for as long as `work` says.
fn starts(sim: Sim, seen: &Transcript<u64>, work: [u64; 4]) -> impl FnMut(&Promise<()>) + use<> {
    let (seen, mut work) = (seen.clone(), work.into_iter());
    move |own| {
        seen.push(sim.elapsed().as_secs());
        match work.next() {
            Some(seconds) => thread::sleep(secs(seconds)),
            None => assert!(own.cancel()),
        }
    }
}

#[tickwire_sim::test(seeds = 10)]
fn a_fixed_rate_counts_from_the_last_deadline_and_makes_up_missed_runs(sim: &Sim) -> Result<()> {
    let (group, seen) = (EventLoopGroup::new(1)?, Transcript::default());
    group.next().schedule_at_fixed_rate(secs(1), secs(10), starts(*sim, &seen, [3, 25, 0, 0]));
    thread::sleep(secs(1000));
    assert_eq!(seen.drain(), [1, 11, 36, 36, 41]);
    Ok(())
}

#[tickwire_sim::test(seeds = 10)]
fn a_fixed_delay_counts_from_the_end_of_the_run(sim: &Sim) -> Result<()> {
    let (group, seen) = (EventLoopGroup::new(1)?, Transcript::default());
    group.next().schedule_with_fixed_delay(secs(1), secs(10), starts(*sim, &seen, [3, 25, 0, 0]));
    thread::sleep(secs(1000));
    assert_eq!(seen.drain(), [1, 14, 49, 59, 69]);
    Ok(())
}

#[apply(on_both)]
fn a_zero_period_is_refused() -> Result<()> {
    let group = EventLoopGroup::new(1)?;
    let rate = group.next().schedule_at_fixed_rate(ms(0), ms(0), |_| unreachable!());
    let delay = group.next().schedule_with_fixed_delay(ms(0), ms(0), |_| unreachable!());
    let rig = Rig::accepted(|p, seen| p.handler(Recorder::new(seen).taking_errors()))?;
    let of_a_handler =
        rig.in_context(|ctx| ctx.schedule_at_fixed_rate(ms(0), ms(0), |_, _| Ok(())));
    for promise in [rate, delay, of_a_handler] {
        assert_eq!(promise.wait().unwrap_err().to_string(), "a timer's period cannot be zero");
    }
    rig.seen.expect(["active", "error InvalidInput"]);
    Ok(())
}

#[apply(on_both)]
fn cancel_is_true_once_and_frees_the_task_long_before_its_deadline() -> Result<()> {
    let (group, token) = (EventLoopGroup::new(1)?, Arc::new(()));
    let held = token.clone();
    let timer = group.next().schedule(secs(86_400), move || drop(held));
    group.next().submit(|| ()).wait()?;
    assert_eq!([timer.cancel(), timer.cancel()], [true, false]);
    eventually("the task is freed", || Arc::strong_count(&token) == 1);
    Ok(())
}

#[apply(on_both)]
fn a_timer_that_is_due_already_never_runs_once_cancelled() -> Result<()> {
    let (group, seen, running) = (EventLoopGroup::new(1)?, Transcript::new(), Gate::new());
    let (setup, now, gate) = (Gate::holding(group.next()), Instant::now(), running.clone());
    let first = group.next().schedule_at(now, move || gate.pass());
    let second = group.next().schedule_at(now, seen.noting("second"));
    group.next().schedule_at(now, seen.noting("third"));
    setup.open();
    running.await_arrivals(1);
    assert_eq!([first.cancel(), second.cancel()], [false, true]);
    running.open();
    seen.expect(["third"]);
    Ok(())
}

#[apply(on_both)]
#[seeds(100)]
fn a_cancel_that_races_with_the_deadline_wins_or_loses_outright() -> Result<()> {
    let (group, seen) = (EventLoopGroup::new(1)?, Transcript::new());
    let timer = group.next().schedule(ms(2), seen.noting("ran"));
    thread::sleep(ms(2));
    let cancelled = timer.cancel();
    group.next().schedule(ms(1), || ()).wait()?;
    assert_eq!(seen.drain().is_empty(), cancelled);
    Ok(())
}

#[apply(on_both)]
fn a_periodic_task_can_cancel_itself() -> Result<()> {
    let (group, seen) = (EventLoopGroup::new(1)?, Transcript::default());
    let (theirs, mut runs) = (seen.clone(), 0);
    let periodic = group.next().schedule_at_fixed_rate(ms(0), ms(1), move |own| {
        runs += 1;
        theirs.push(runs == 3 && own.cancel());
    });
    assert_eq!(periodic.wait().unwrap_err().kind(), ErrorKind::Cancelled);
    group.next().schedule(ms(5), || ()).wait()?;
    assert_eq!(seen.drain(), [false, false, true]);
    Ok(())
}

#[apply(on_both)]
fn a_stale_handle_touches_no_other_timer() -> Result<()> {
    let timer = WheelTimer::builder().tick(ms(1)).build()?;
    let seen = Transcript::new();
    let note = seen.noting("ran");
    let fired = timer.schedule(ms(0), move |_| note())?;
    seen.expect(["ran"]);
    let successor = timer.schedule(secs(3600), |_| ())?;
    assert!(!fired.cancel() && !fired.is_pending() && successor.is_pending());

    let group = EventLoopGroup::new(1)?;
    let fired = group.next().schedule(ms(0), || ());
    fired.clone().wait()?;
    let successor = group.next().schedule(ms(5), || 7);
    assert!(!fired.cancel());
    assert_eq!(successor.wait()?, 7);
    Ok(())
}

#[apply(on_both)]
fn a_periodic_task_that_panics_stops_fails_its_promise_and_is_logged() -> Result<()> {
    let (logs, group) = (Logs::capture(), EventLoopGroup::new(1)?);
    let periodic = group.next().schedule_at_fixed_rate(ms(0), ms(1), |_| panic_on_purpose());
    assert_eq!(periodic.wait().unwrap_err().kind(), ErrorKind::Panicked);
    group.next().schedule(ms(5), || ()).wait()?;
    assert_eq!(logs.containing("panicked"), ["ERROR a periodic task panicked: on purpose"]);
    Ok(())
}

/// Each seed has an uptime of its own, of up to ten years.
#[apply(on_both)]
fn the_longest_delays_neither_overflow_nor_disturb_other_timers() -> Result<()> {
    let (group, wheel) = (EventLoopGroup::new(1)?, WheelTimer::builder().tick(ms(1)).build()?);
    let delays = [Duration::MAX, Duration::from_nanos(u64::MAX), secs(500 * 365 * 86_400)];
    let far = delays.map(|delay| {
        wheel.schedule(delay, |_| unreachable!()).unwrap();
        group.next().schedule(delay, || unreachable!())
    });
    let seen = Transcript::new();
    let note = seen.noting("once");
    let periodic = group.next().schedule_at_fixed_rate(ms(1), Duration::MAX, move |_| note());
    seen.expect(["once"]);
    let note = seen.noting("near");
    wheel.schedule(ms(2), move |_| note())?;
    seen.expect(["near"]);
    assert_eq!(group.next().schedule(ms(2), || 7).timeout(Duration::MAX).wait()?, 7);
    assert!(far.iter().chain([&periodic]).all(Promise::<()>::cancel));
    assert_eq!(wheel.stop().len(), 3);
    Ok(())
}

#[tickwire_sim::test(seeds = 20, time_limit = secs(100 * 365 * 86_400))]
fn a_delay_of_decades_ends_on_its_millisecond(sim: &Sim) -> Result<()> {
    let (group, delay) = (EventLoopGroup::new(1)?, secs(40 * 365 * 86_400) + ms(7));
    group.next().schedule(delay, || ()).wait()?;
    assert_eq!(sim.elapsed(), delay);
    Ok(())
}

#[apply(on_both)]
fn a_timer_past_the_limit_is_refused() -> Result<()> {
    let group = EventLoopGroup::builder().threads(1).max_timers(1).build()?;
    let _first = group.next().schedule(secs(3600), || ());
    let refusal = group.next().schedule(ms(1), || ()).wait().unwrap_err();
    assert_eq!(refusal.to_string(), "event loop loop-0 has 1 timers already (max_timers)");
    let wheel = WheelTimer::builder().max_pending(1).build()?;
    wheel.schedule(secs(3600), |_| ())?;
    assert_eq!(wheel.schedule(ms(1), |_| ()).unwrap_err().kind(), ErrorKind::Overloaded);
    Ok(())
}

#[tickwire_sim::test(seeds = 10)]
fn a_timer_fires_at_the_first_tick_at_or_after_its_deadline(sim: &Sim) -> Result<()> {
    let (sim, seen) = (*sim, Transcript::default());
    let (group, wheel) = (EventLoopGroup::new(1)?, WheelTimer::new()?);
    for micros in [1, 100_000, 100_001, 51_200_001] {
        let (delay, coarse, fine) = (Duration::from_micros(micros), seen.clone(), seen.clone());
        wheel.schedule(delay, move |_| coarse.push(("wheel", sim.elapsed().as_millis())))?;
        group.next().schedule(delay, move || fine.push(("loop", sim.elapsed().as_millis())));
    }
    let mut fired = seen.take(8);
    fired.sort();
    assert_eq!(fired[..4], [1, 100, 101, 51_201].map(|at| ("loop", at)));
    assert_eq!(fired[4..], [100, 100, 200, 51_300].map(|at| ("wheel", at)));
    Ok(())
}

#[apply(on_both)]
#[seeds(1)]
fn slots_round_up_to_a_power_of_two_and_bad_settings_are_refused() -> Result<()> {
    let slots = |count| Wheel::<()>::new(Instant::now(), ms(1), count).map(|wheel| wheel.slots());
    assert_eq!([3, 512, 513].map(slots), [Ok(4), Ok(512), Ok(1024)]);
    let refusal =
        |builder: tickwire::time::WheelTimerBuilder| builder.build().unwrap_err().to_string();
    assert_eq!(refusal(WheelTimer::builder().slots(0)), "a wheel has 1 to 65536 slots, not 0");
    assert_eq!(refusal(WheelTimer::builder().tick(ms(0))), "a wheel's tick cannot be zero");
    Ok(())
}

#[apply(on_both)]
fn a_wheel_task_can_re_arm_itself_and_outlives_the_panic_of_another() -> Result<()> {
    fn count_down(timer: &TimerHandle, seen: Transcript<u8>, left: u8) {
        seen.push(left);
        if left > 0 {
            timer.schedule(ms(1), move |timer| count_down(timer, seen, left - 1)).unwrap();
        }
    }
    let (timer, seen) =
        (WheelTimer::builder().tick(ms(1)).slots(2).build()?, Transcript::default());
    timer.schedule(ms(0), |_| panic_on_purpose())?;
    count_down(&timer, seen.clone(), 3);
    seen.expect([3, 2, 1, 0]);
    Ok(())
}

#[apply(on_both)]
fn stopping_the_wheel_timer_returns_the_unfired_tasks_earliest_first() -> Result<()> {
    let (timer, seen) = (WheelTimer::new()?, Transcript::new());
    let timeouts = [3, 1, 4, 2].map(|hours| {
        let note = seen.noting(hours);
        timer.schedule(secs(hours * 3600), move |_| note()).unwrap()
    });
    assert!(timeouts[2].cancel());
    let (handle, unfired) = (timer.handle(), timer.stop());
    seen.expect_no_more();
    unfired.into_iter().for_each(|task| task(&handle));
    assert_eq!(seen.drain(), ["1", "2", "3"]);
    assert_eq!(handle.schedule(ms(1), |_| ()).unwrap_err().kind(), ErrorKind::Shutdown);
    Ok(())
}

#[test]
fn backoff_is_constant_linear_or_exponential_up_to_its_cap_and_its_limit() {
    let millis = |backoff: Backoff| backoff.delays().map(|d| d.as_millis()).collect::<Vec<_>>();
    assert_eq!(millis(Backoff::constant(ms(7)).max_attempts(3)), [7, 7, 7]);
    assert_eq!(millis(Backoff::linear(ms(2), ms(7)).max_attempts(5)), [2, 4, 6, 7, 7]);
    assert_eq!(millis(Backoff::exponential(ms(2), ms(20)).max_attempts(5)), [2, 4, 8, 16, 20]);
    assert_eq!(millis(Backoff::default().max_attempts(0)), []);
    assert_eq!(Backoff::default(), Backoff::linear(ms(500), secs(5)));
}

#[test]
fn backoff_overflows_at_no_attempt() {
    for attempt in [63, 64, 127, 128, u64::MAX - 1, u64::MAX] {
        for backoff in [Backoff::linear, Backoff::exponential] {
            assert_eq!(backoff(secs(1), secs(5)).delay(attempt), Some(secs(5)));
            assert_eq!(backoff(Duration::MAX, Duration::MAX).delay(attempt), Some(Duration::MAX));
            assert!(backoff(Duration::MAX, Duration::MAX).jitter(1.0).delay(attempt).is_some());
        }
    }
}

#[test]
fn jitter_stays_within_its_fraction_and_comes_from_the_platform() {
    let backoff = Backoff::constant(secs(10)).jitter(0.25).max_attempts(100);
    let simulation = tickwire_sim::Simulation::new(move |_| Ok(Vec::from_iter(backoff.delays())));
    let [first, again, other] = [1, 1, 2].map(|seed| simulation.run(seed).unwrap());
    assert!(first == again && first != other);
    for delays in [first, backoff.delays().collect()] {
        assert!(delays.iter().all(|delay| (ms(7500)..=secs(10)).contains(delay)));
        assert!(delays.iter().any(|d| *d < ms(8500)) && delays.iter().any(|d| *d > ms(9000)));
    }
}

//! Tasks, timers, futures and blocking calls from several threads, racing cancels and a shutdown.

use std::time::Duration;

use tickwire::time::Instant;
use tickwire::{ErrorKind, EventLoop, EventLoopGroup, Promise, Result, future, thread};
use tickwire_sim::{Chaos, Sim};

use super::{Seen, dawdle, magnitude, pick};
use crate::ms;

/// Something that was handed to a loop, and how often it has run.
struct Errand {
    promise: Promise<()>,
    runs: Seen<u32>,
    /// A future or a periodic task can be stopped after it has begun.
    is_stoppable: bool,
}

/// Hands over errand `number`. `latest` is the last of this thread's tasks that the loop has run.
fn start(sim: Sim, event_loop: &EventLoop, number: u32, latest: Seen<u32>) -> Errand {
    let (runs, delay) = (Seen::<u32>::default(), ms(magnitude(&sim, 10)));
    let (count, due, home) = (runs.clone(), Instant::now() + delay, event_loop.clone());
    let run = move || count.with(|runs| *runs += 1);
    let on_time = move |due: Instant| {
        assert!(Instant::now() >= due, "a timer has run early");
        assert!(home.is_current(), "a timer has run on another thread");
    };
    let kind = sim.random(0..6);
    let promise = match kind {
        0 | 1 => event_loop.submit(move || {
            let before = latest.with(|latest| std::mem::replace(latest, number));
            assert!(before < number, "task {number} has run after task {before}");
            run();
        }),
        2 => event_loop.schedule(delay, move || {
            on_time(due);
            run();
        }),
        3 => event_loop.spawn_blocking(move || {
            thread::sleep(delay);
            run();
        }),
        4 => event_loop.spawn(async move {
            future::sleep(delay).await;
            on_time(due);
            run();
        }),
        _ => {
            let mut round = 0;
            event_loop.schedule_at_fixed_rate(delay, ms(20), move |timer| {
                on_time(due + ms(20) * round);
                round += 1;
                assert!(round <= 3, "a periodic task has run after its cancel");
                if round == 3 {
                    timer.cancel();
                }
            })
        }
    };
    Errand { promise, runs, is_stoppable: kind >= 4 }
}

fn work(sim: Sim, group: &EventLoopGroup) -> Vec<Errand> {
    let (latest, mut errands) = ([(); 2].map(|()| Seen::default()), Vec::<Errand>::new());
    for number in 1..=12 {
        let index = sim.random(0..2) as usize;
        let errand = start(sim, &group.loops()[index], number, latest[index].clone());
        let order = Seen::<u32>::default();
        for place in 0..2 {
            let order = order.clone();
            errand.promise.listen(move |_| {
                let before = order.with(|heard| std::mem::replace(heard, place + 1));
                assert_eq!(before, place, "listeners have run out of order");
            });
        }
        errands.push(errand);
        dawdle(&sim);
        let earlier = &errands[sim.random(0..errands.len() as u64) as usize];
        match sim.random(0..6) {
            4 if earlier.promise.cancel() => assert!(earlier.promise.is_cancelled()),
            5 => drop(earlier.promise.clone().timeout(ms(magnitude(&sim, 8))).wait()),
            _ => {}
        }
    }
    errands
}

/// Each task or timer runs once, on its loop, in order and never early; or else never, and its
/// promise says why. Every promise finishes, and a shutdown leaves no thread or descriptor.
pub fn tasks_and_timers(sim: &Sim) -> Result<()> {
    let sim = *sim;
    let app = sim.client("app", move || {
        let (most, ends_early) = (pick(&sim, &[1000, 3]), sim.chance(0.5));
        let group = EventLoopGroup::builder().threads(2).max_blocking_threads(2);
        let group = group.max_tasks(most).max_timers(most);
        let group = if sim.chance(0.5) { group.tasks_only() } else { group }.build()?;
        let workers = [(); 3].map(|()| group.clone()).map(|g| thread::spawn(move || work(sim, &g)));
        if ends_early {
            thread::sleep(ms(magnitude(&sim, 9)));
            group.shutdown_within(pick(&sim, &[Duration::MAX, ms(100), Duration::ZERO]));
        }
        let errands = Vec::from_iter(workers.into_iter().flat_map(|worker| worker.join().unwrap()));
        let outcomes = Vec::from_iter(errands.iter().map(|errand| errand.promise.clone().wait()));
        let ended = group.shutdown_within(Duration::MAX).wait();
        assert!(ended.is_ok() || ends_early, "an idle group has ended with {ended:?}");
        for (errand, outcome) in errands.iter().zip(outcomes) {
            let runs = errand.runs.with(|runs| *runs);
            match outcome.map_err(|error| error.kind()) {
                Ok(()) => assert_eq!(runs, 1, "a promise has succeeded"),
                Err(ErrorKind::Cancelled) if errand.is_stoppable => assert!(runs <= 1),
                Err(ErrorKind::Cancelled) => assert_eq!(runs, 0, "a cancel has succeeded"),
                Err(ErrorKind::Shutdown) if ends_early => assert_eq!(runs, 0, "it was refused"),
                Err(ErrorKind::Overloaded) if most == 3 => assert_eq!(runs, 0, "it was refused"),
                Err(kind) => panic!("a promise has failed with {kind:?}"),
            }
        }
        drop(group);
        sim.eventually("the group has left nothing", ms(1), move || {
            let stats = sim.stats("app");
            stats.descriptors == 0 && (stats.threads == 1 || ended.is_err())
        });
        Ok(())
    });
    sim.chaos(Chaos::default());
    app.wait()
}

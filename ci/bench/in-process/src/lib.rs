//! The in-process workloads: their sizes, checks and clocks. Each binary of this package implements
//! [`Contestant`] and calls [`serve`]. `netty/InProcess.java` does the same work on the JVM.

use std::{
    io,
    sync::atomic::{
        AtomicU64,
        Ordering::{Acquire, Relaxed, Release},
    },
    time::{Duration, Instant},
};

use clap::{Parser, ValueEnum};
use rustix::time::{ClockId, clock_gettime};

/// Timers, tasks or promises in one pass.
pub const COUNT: u64 = 1_000_000;
/// Promises that one task of the loop makes.
pub const PROMISE_BATCH: u64 = 1_000;
/// The producer of tasks waits between bursts of this many, until at most three bursts are still queued.
const TASK_BURST: u64 = 10_000;

/// A runtime under test. Each method makes one pass, and returns when all of its callbacks have run.
pub trait Contestant {
    /// On the loop, schedules a timer for each of [`short_delays`]. Each calls [`record`] with its id.
    fn timers(&mut self);

    /// On the loop, schedules [`COUNT`] timers of [`long_delay`] and keeps their handles. Runs once, untimed.
    fn fill(&mut self);

    /// On the loop, for each of [`replacements`]: cancels the timer in that slot, which must succeed, schedules
    /// another in its place, and calls [`record`] with the id.
    fn reschedule(&mut self);

    /// From this thread, submits a closure for each of [`task_ids`] to a loop on another. Each calls [`record`]
    /// with its id.
    fn tasks(&mut self);

    /// On the loop, for each id below [`COUNT`], [`PROMISE_BATCH`] to a task: creates a promise, adds a listener,
    /// and completes the promise. The listener calls [`record`] with the id.
    fn promises(&mut self);
}

/// Alone on its cache line, and written by one thread at a time, so it needs no locked instruction.
#[repr(align(128))]
struct Tally {
    calls: AtomicU64,
    id_sum: AtomicU64,
}

static TALLY: Tally = Tally { calls: AtomicU64::new(0), id_sum: AtomicU64::new(0) };

/// Notes that one operation is done. A pass must record each id below [`COUNT`] once.
#[inline]
pub fn record(id: u64) {
    TALLY.id_sum.store(TALLY.id_sum.load(Relaxed) + id, Relaxed);
    TALLY.calls.store(TALLY.calls.load(Relaxed) + 1, Release);
}

/// Blocks until another thread has recorded this many operations in this pass.
pub fn await_recorded(count: u64) {
    while TALLY.calls.load(Acquire) < count {
        // Spinning would steal the cache line from the thread that is being timed.
        std::thread::sleep(Duration::from_micros(50));
    }
}

/// Ids, with delays spread evenly over 1 to 250 ms in a random order.
pub fn short_delays() -> impl Iterator<Item = (u64, Duration)> {
    (0..COUNT).map(|id| (id, Duration::from_millis(1 + scatter(id, 250))))
}

/// A delay of 10 to 20 minutes, which never comes due during a benchmark.
#[inline]
pub fn long_delay(id: u64) -> Duration {
    Duration::from_millis(600_000 + scatter(!id, 600_000))
}

/// Ids, each with a random slot below [`COUNT`] and the delay of that slot's next timer. Each pass has new ones.
pub fn replacements() -> impl Iterator<Item = (u64, usize, Duration)> {
    static PASSES: AtomicU64 = AtomicU64::new(1);
    let base = PASSES.fetch_add(1, Relaxed) * COUNT;
    (0..COUNT).map(move |id| (id, scatter(base + id, COUNT) as usize, long_delay(base + id)))
}

/// The ids below [`COUNT`], held back so that no more than 40,000 tasks are ever queued.
pub fn task_ids() -> impl Iterator<Item = u64> {
    (0..COUNT).inspect(|id| {
        if id % TASK_BURST == 0 {
            await_recorded(id.saturating_sub(3 * TASK_BURST));
        }
    })
}

/// Hashes a number to one below `bound`.
#[inline]
fn scatter(number: u64, bound: u64) -> u64 {
    const ODD: u64 = 0x9E37_79B9_7F4A_7C15;
    let mixed = number.wrapping_mul(ODD);
    (((mixed ^ (mixed >> 32)).wrapping_mul(ODD) >> 32) * bound) >> 32
}

#[derive(Parser)]
struct Args {
    workload: Workload,
}

#[derive(Clone, Copy, ValueEnum)]
enum Workload {
    Timers,
    Reschedule,
    Tasks,
    Promises,
}

/// For each number of seconds on standard input, makes passes for that long and prints one JSON line.
pub fn serve<C: Contestant>(mut contestant: C) {
    let epoch = Instant::now();
    let wall_time = || epoch.elapsed();
    let cpu_time = || {
        Duration::try_from(clock_gettime(ClockId::ProcessCPUTime)).expect("CPU time is positive")
    };
    // Timers are charged the process's CPU time, which leaves out waiting and takes in helper threads.
    let (pass, clock): (fn(&mut C), &dyn Fn() -> Duration) = match Args::parse().workload {
        Workload::Timers => (C::timers, &cpu_time),
        Workload::Reschedule => {
            contestant.fill();
            (C::reschedule, &cpu_time)
        }
        Workload::Tasks => (C::tasks, &wall_time),
        Workload::Promises => (C::promises, &wall_time),
    };
    for line in io::stdin().lines() {
        let seconds =
            line.ok().and_then(|line| line.parse().ok()).expect("a line holds a number of seconds");
        let end = wall_time() + Duration::from_secs_f64(seconds);
        let start = clock();
        let mut units = 0;
        while units == 0 || wall_time() < end {
            pass(&mut contestant);
            let tally = (TALLY.calls.swap(0, Acquire), TALLY.id_sum.swap(0, Relaxed));
            assert_eq!(
                tally,
                (COUNT, COUNT * (COUNT - 1) / 2),
                "a pass lost or repeated an operation"
            );
            units += COUNT;
        }
        println!(
            r#"{{"units":{units},"units_per_s":{:.1}}}"#,
            units as f64 / (clock() - start).as_secs_f64()
        );
    }
}

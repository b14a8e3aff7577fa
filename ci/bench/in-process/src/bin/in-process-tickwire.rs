//! The in-process workloads on a Tickwire event loop, with its default settings.

use std::time::Duration;

use in_process::{COUNT, Contestant, PROMISE_BATCH, await_recorded, long_delay, record};
use tickwire::{EventLoop, EventLoopGroup, Timer};

struct Tickwire {
    event_loop: EventLoop,
    timers: Vec<Timer>,
}

impl Tickwire {
    fn on_loop<T: Send + 'static>(&self, task: impl FnOnce(&EventLoop) -> T + Send + 'static) -> T {
        let event_loop = self.event_loop.clone();
        self.event_loop.submit(move || task(&event_loop)).wait().expect("the task runs")
    }
}

impl Contestant for Tickwire {
    fn timers(&mut self) {
        self.on_loop(|event_loop| {
            for (id, delay) in in_process::short_delays() {
                start_timer(event_loop, id, delay);
            }
        });
        await_recorded(COUNT);
    }

    fn fill(&mut self) {
        self.timers = self.on_loop(|event_loop| {
            (0..COUNT).map(|id| start_timer(event_loop, id, long_delay(id))).collect()
        });
    }

    fn reschedule(&mut self) {
        let mut timers = std::mem::take(&mut self.timers);
        self.timers = self.on_loop(|event_loop| {
            for (id, slot, delay) in in_process::replacements() {
                assert!(timers[slot].cancel());
                timers[slot] = start_timer(event_loop, id, delay);
                record(id);
            }
            timers
        });
    }

    fn tasks(&mut self) {
        for id in in_process::task_ids() {
            self.event_loop.execute(move || record(id)).expect("the loop has room");
        }
        await_recorded(COUNT);
    }

    fn promises(&mut self) {
        complete_promises(self.event_loop.clone(), 0);
        await_recorded(COUNT);
    }
}

fn start_timer(event_loop: &EventLoop, id: u64, delay: Duration) -> Timer {
    event_loop.execute_after(delay, move || record(id)).expect("the loop has room")
}

fn complete_promises(event_loop: EventLoop, first: u64) {
    let queue = event_loop.clone();
    let batch = move || {
        for id in first..first + PROMISE_BATCH {
            let (completer, promise) = event_loop.promise();
            promise.finally(|id| record(id.expect("it succeeds")));
            completer.succeed(id);
        }
        if first + PROMISE_BATCH < COUNT {
            complete_promises(event_loop, first + PROMISE_BATCH);
        }
    };
    queue.execute(batch).expect("the loop has room");
}

fn main() -> tickwire::Result<()> {
    let group = EventLoopGroup::new(1)?;
    in_process::serve(Tickwire { event_loop: group.next().clone(), timers: Vec::new() });
    Ok(())
}

//! The in-process workloads on a Tickwire event loop, with its default settings.

use in_process::{COUNT, Contestant, PROMISE_BATCH, await_recorded, long_delay, record};
use tickwire::{EventLoop, EventLoopGroup, Promise};

struct Tickwire {
    event_loop: EventLoop,
    timers: Vec<Promise<()>>,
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
                event_loop.schedule(delay, move || record(id));
            }
        });
        await_recorded(COUNT);
    }

    fn fill(&mut self) {
        self.timers = self.on_loop(|event_loop| {
            (0..COUNT).map(|id| event_loop.schedule(long_delay(id), move || record(id))).collect()
        });
    }

    fn reschedule(&mut self) {
        let mut timers = std::mem::take(&mut self.timers);
        self.timers = self.on_loop(|event_loop| {
            for (id, slot, delay) in in_process::replacements() {
                assert!(timers[slot].cancel());
                timers[slot] = event_loop.schedule(delay, move || record(id));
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

//! The in-process workloads on tokio: `DelayQueue`, a channel of closures, and `oneshot`.

use std::{future::poll_fn, io, pin::Pin, task::Poll, thread};

use in_process::{COUNT, Contestant, PROMISE_BATCH, await_recorded, long_delay, record};
use tokio::{
    runtime::{Builder, Runtime},
    sync::{mpsc, oneshot},
    task::unconstrained,
};
use tokio_util::time::{DelayQueue, delay_queue::Key};

type Task = Box<dyn FnOnce() + Send>;

struct Tokio {
    runtime: Runtime,
    timers: DelayQueue<u64>,
    keys: Vec<Key>,
    other_thread: mpsc::UnboundedSender<Task>,
}

impl Contestant for Tokio {
    fn timers(&mut self) {
        self.runtime.block_on(async {
            for (id, delay) in in_process::short_delays() {
                self.timers.insert(id, delay);
            }
            while let Some(expired) = poll_fn(|cx| self.timers.poll_expired(cx)).await {
                record(expired.into_inner());
            }
        });
    }

    fn fill(&mut self) {
        let _runtime = self.runtime.enter();
        self.keys = (0..COUNT).map(|id| self.timers.insert(id, long_delay(id))).collect();
    }

    fn reschedule(&mut self) {
        let _runtime = self.runtime.enter();
        for (id, slot, delay) in in_process::replacements() {
            self.timers.remove(&self.keys[slot]);
            self.keys[slot] = self.timers.insert(id, delay);
            record(id);
        }
    }

    fn tasks(&mut self) {
        for id in in_process::task_ids() {
            self.other_thread
                .send(Box::new(move || record(id)))
                .expect("the other thread has ended");
        }
        await_recorded(COUNT);
    }

    /// A `oneshot` has no listeners. The nearest thing is a poll that registers a waker, and another after the send.
    fn promises(&mut self) {
        self.runtime.block_on(async {
            for first in (0..COUNT).step_by(PROMISE_BATCH as usize) {
                let batch = poll_fn(|cx| {
                    for id in first..first + PROMISE_BATCH {
                        let (sender, mut receiver) = oneshot::channel();
                        assert!(Pin::new(&mut receiver).poll(cx).is_pending());
                        sender.send(id).expect("the receiver is alive");
                        if let Poll::Ready(Ok(id)) = Pin::new(&mut receiver).poll(cx) {
                            record(id);
                        }
                    }
                    Poll::Ready(())
                });
                unconstrained(batch).await;
                tokio::task::yield_now().await;
            }
        });
    }
}

async fn run_tasks(mut queue: mpsc::UnboundedReceiver<Task>) {
    let mut batch = Vec::new();
    while queue.recv_many(&mut batch, 1024).await > 0 {
        batch.drain(..).for_each(|task| task());
    }
}

fn main() -> io::Result<()> {
    let (other_thread, queue) = mpsc::unbounded_channel();
    let other_runtime = Builder::new_current_thread().build()?;
    thread::spawn(move || other_runtime.block_on(run_tasks(queue)));
    let runtime = Builder::new_current_thread().enable_time().build()?;
    let timers = runtime.block_on(async { DelayQueue::new() });
    in_process::serve(Tokio { runtime, timers, keys: Vec::new(), other_thread });
    Ok(())
}

//! The threads that run handlers for the loops that do I/O.
//!
//! They are event loops, so that an async handler can run there. They share one queue, so that no
//! call waits behind a slow one while a worker is free.

use std::collections::VecDeque;
use std::sync::Arc;

use tickwire::sync::Mutex;
use tickwire::{EventLoop, EventLoopGroup};

type Job = Box<dyn FnOnce() + Send>;

pub(super) struct Workers(Mutex<State>);

struct State {
    /// The server's `max_calls` bounds it.
    queue: VecDeque<Job>,
    idle: VecDeque<EventLoop>,
}

impl Workers {
    pub(super) fn new(group: &EventLoopGroup) -> Arc<Self> {
        let idle = group.loops().iter().cloned().collect();
        Arc::new(Self(Mutex::new(State { queue: VecDeque::new(), idle })))
    }

    /// Jobs start in order, and must not panic.
    pub(super) fn submit(self: &Arc<Self>, job: Job) {
        let mut state = self.0.lock();
        let Some(worker) = state.idle.pop_front() else { return state.queue.push_back(job) };
        drop(state);
        self.assign(&worker, job);
    }

    /// Each job is a task of its own, so that the futures on that loop run in between.
    fn assign(self: &Arc<Self>, worker: &EventLoop, job: Job) {
        let (workers, itself) = (self.clone(), worker.clone());
        // Workers refuse only once they have shut down, which is after the last connection.
        let _ = worker.execute(move || {
            job();
            let mut state = workers.0.lock();
            let Some(next) = state.queue.pop_front() else { return state.idle.push_back(itself) };
            drop(state);
            workers.assign(&itself, next);
        });
    }
}

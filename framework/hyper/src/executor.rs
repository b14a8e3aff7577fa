//! Where hyper's background tasks run.

use std::sync::Arc;

use tickwire::{EventLoop, EventLoopGroup, future};

/// Runs hyper's tasks on a group, from any thread. It does not keep the group running.
///
/// A task stays on the loop that starts it, if that is one of the group's. All others go to one
/// loop, which is taken in turn when this is made.
#[derive(Clone, Debug)]
pub struct Executor {
    loops: Arc<[EventLoop]>,
    home: usize,
}

/// Runs hyper's tasks on the calling loop, so they need not be `Send`. It panics on other threads.
#[derive(Clone, Copy, Debug, Default)]
pub struct LocalExecutor;

impl Executor {
    /// An executor on the loops of `group`.
    pub fn new(group: &EventLoopGroup) -> Self {
        Self { loops: group.loops().into(), home: group.next().index() }
    }

    /// The loop for what the caller starts.
    pub(crate) fn event_loop(&self) -> &EventLoop {
        let own = EventLoop::current()
            .and_then(|current| self.loops.get(current.index()).filter(|own| **own == current));
        own.unwrap_or(&self.loops[self.home])
    }
}

// A task that is refused is dropped, which hyper reports to whoever waits for it.
impl<F: Future + Send + 'static> hyper::rt::Executor<F> for Executor {
    fn execute(&self, task: F) {
        self.event_loop().spawn(async { _ = task.await });
    }
}

impl<F: Future + 'static> hyper::rt::Executor<F> for LocalExecutor {
    fn execute(&self, task: F) {
        future::spawn(async { _ = task.await });
    }
}

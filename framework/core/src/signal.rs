//! The request to terminate: SIGTERM or SIGINT in production, a host's signal in simulation.

use std::sync::Arc;

use crate::sync::Mutex;
use crate::{Completer, EventLoop, EventLoopGroup, Promise, Result, platform};

/// One process's watch for the request.
#[derive(Default)]
struct Watch {
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    watching: bool,
    requested: bool,
    waiters: Vec<Completer<()>>,
}

/// A promise, on `event_loop`, that succeeds when the process is asked to terminate.
///
/// From this call on, the first request no longer ends the process. A second one does.
pub fn termination(event_loop: &EventLoop) -> Result<Promise<()>> {
    let watch = platform::current().spawner.process().get::<Watch>();
    let (completer, promise) = event_loop.promise();
    let mut state = watch.state.lock();
    if !state.watching {
        let watch = Arc::downgrade(&watch);
        let handler = move || watch.upgrade().iter().for_each(|watch| watch.request());
        platform::current().signals.on_termination(Box::new(handler))?;
        state.watching = true;
    }
    if state.requested {
        drop(state);
        completer.succeed(());
    } else {
        completer.wait_among(&mut state.waiters);
    }
    Ok(promise)
}

impl Watch {
    fn request(&self) {
        let mut state = self.state.lock();
        state.requested = true;
        let waiters = std::mem::take(&mut state.waiters);
        drop(state);
        waiters.into_iter().for_each(|waiter| _ = waiter.succeed(()));
    }
}

impl EventLoopGroup {
    /// Has SIGTERM or SIGINT begin a graceful [`shutdown`](Self::shutdown). A second signal ends
    /// the process at once.
    pub fn shutdown_on_signal(&self) -> Result<()> {
        let first = self.loops()[0].clone();
        let requested = termination(&first)?;
        let stop_watching = requested.canceller();
        self.shutting_down().finally(|_| _ = stop_watching());
        requested.finally(move |request| {
            if let (Ok(()), Some(group)) = (request, first.group()) {
                group.shutdown();
            }
        });
        Ok(())
    }
}

//! What all the calls of a client share.

use std::sync::Arc;

use tickwire::discovery::{Balancer, BalancerBuilder, Source};
use tickwire::sync::Mutex;
use tickwire::sync::atomic::{AtomicU32, Ordering};
use tickwire::{Completer, Error, ErrorKind, EventLoop, Promise, Result};

use super::builder::Settings;
use super::pool::Pool;

pub(super) struct Engine {
    pub(super) settings: Arc<Settings>,
    pub(super) home: EventLoop,
    pub(super) balancer: Balancer<Arc<Pool>>,
    shutting_down: Promise<()>,
    seqid: AtomicU32,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    calls: usize,
    closed: Option<Promise<()>>,
    /// Of a close that waits for the last call.
    drained: Option<Completer<()>>,
}

impl Engine {
    pub(super) fn new(
        settings: Settings,
        home: &EventLoop,
        shutting_down: Promise<()>,
        balancer: BalancerBuilder,
        source: impl Source,
    ) -> Result<Arc<Self>> {
        let (settings, home) = (Arc::new(settings), home.clone());
        let shared = (settings.clone(), home.clone());
        let balancer = balancer.follow(source, move |address| {
            Pool::new(address.clone(), shared.0.clone(), shared.1.clone())
        })?;
        let (seqid, state) = (AtomicU32::new(1), Mutex::default());
        Ok(Arc::new(Self { settings, home, balancer, shutting_down, seqid, state }))
    }

    /// Unique across connections, so that a call is encoded once wherever it goes.
    pub(super) fn next_seqid(&self) -> i32 {
        self.seqid.fetch_add(1, Ordering::Relaxed).cast_signed()
    }

    /// Counts a call in, until [`release`](Self::release).
    pub(super) fn admit(&self) -> Result<()> {
        if self.shutting_down.is_done() {
            return Err(Error::new(ErrorKind::Shutdown, "the client's event loops have shut down"));
        }
        let (mut state, limit) = (self.state.lock(), self.settings.max_calls);
        if state.closed.is_some() {
            return Err(Error::new(ErrorKind::Closed, "the client is closed"));
        }
        if state.calls >= limit {
            let message = format!("the client has {limit} calls in progress (max_calls)");
            return Err(Error::new(ErrorKind::Overloaded, message));
        }
        state.calls += 1;
        Ok(())
    }

    pub(super) fn release(&self) {
        let mut state = self.state.lock();
        state.calls -= 1;
        let drained = if state.calls == 0 { state.drained.take() } else { None };
        drop(state);
        drained.map(|drained| drained.succeed(()));
    }

    pub(super) fn close(self: &Arc<Self>) -> Promise<()> {
        let ((completer, drained), engine) = (self.home.promise(), self.clone());
        completer.commit();
        let mut state = self.state.lock();
        if let Some(closed) = &state.closed {
            return closed.clone();
        }
        let closed = drained.then(move |()| {
            let members = engine.balancer.members();
            let ends = members.iter().flat_map(|member| member.state().wind_down());
            engine.home.all(ends.map(|end| end.map_result(|_| Ok(())))).map(drop)
        });
        (state.closed, state.drained) = (Some(closed.clone()), Some(completer));
        // As one more call, so that the last of them ends the wait even if there is no other.
        state.calls += 1;
        drop(state);
        self.release();
        closed
    }
}

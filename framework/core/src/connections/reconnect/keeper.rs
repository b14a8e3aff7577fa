//! The future that connects, waits, and connects again. Being one sequence of steps, it cannot have
//! two attempts at a time, or report out of order.

use std::sync::Arc;
use std::time::Duration;

use super::{ConnectionState, Dialer, Observer, ReconnectBuilder, not_connected};
use crate::sync::Mutex;
use crate::time::{Backoff, Instant};
use crate::{
    Channel, Completer, Error, ErrorKind, EventLoop, Promise, Result, platform, sometimes, unwind,
};

/// What the handles share with the keeper.
pub(super) struct Shared<Out: 'static> {
    pub(super) home: EventLoop,
    pub(super) dialer: Dialer<Out>,
    pub(super) closed: Promise<()>,
    status: Mutex<Status<Out>>,
}

struct Status<Out: 'static> {
    state: ConnectionState<Out>,
    last_failure: Option<Error>,
    /// Set as soon as it is known that there will be no further attempt.
    stopped: Option<Error>,
    /// Cuts short whatever the keeper is waiting for.
    interrupt: Option<Box<dyn FnOnce() + Send>>,
    waiters: Vec<Completer<Channel<Out>>>,
}

pub(super) struct Keeper<Out: 'static> {
    shared: Arc<Shared<Out>>,
    backoff: Backoff,
    stable_after: Duration,
    observers: Vec<Observer<Out>>,
    shutting_down: Promise<()>,
    /// The delays since the last stable connection.
    retries: u64,
    closed: Completer<()>,
    outcome: Result<()>,
}

impl<Out> Shared<Out> {
    pub(super) fn state(&self) -> ConnectionState<Out> {
        self.status.lock().state.clone()
    }

    pub(super) fn channel(&self) -> Result<Channel<Out>> {
        self.status.lock().channel()
    }

    pub(super) fn connected(&self) -> Promise<Channel<Out>> {
        let mut status = self.status.lock();
        let channel = status.channel();
        if channel.is_ok() || status.stopped.is_some() {
            return self.home.completed(channel);
        }
        let (completer, promise) = self.home.promise();
        completer.wait_among(&mut status.waiters);
        promise
    }

    pub(super) fn close(&self) {
        self.stop(Error::new(ErrorKind::Closed, "the reconnecting client was closed"));
    }

    /// Returns the first cause, which stays.
    fn stop(&self, cause: Error) -> Error {
        let mut status = self.status.lock();
        let cause = status.stopped.get_or_insert(cause).clone();
        let (interrupt, waiters) = (status.interrupt.take(), std::mem::take(&mut status.waiters));
        drop(status);
        interrupt.into_iter().for_each(|interrupt| interrupt());
        waiters.into_iter().for_each(|waiter| _ = waiter.fail(cause.clone()));
        cause
    }

    /// Has a stop call `interrupt`, or calls it now if there has been one.
    fn on_stop(&self, interrupt: impl FnOnce() + Send + 'static) {
        let mut status = self.status.lock();
        let stopped = status.stopped.is_some();
        let _earlier = status.interrupt.replace(Box::new(interrupt));
        let due = status.interrupt.take_if(|_| stopped);
        drop(status);
        sometimes!(stopped, "a reconnecting client is closed between two of its steps");
        due.into_iter().for_each(|interrupt| interrupt());
    }

    /// `operation`, which a stop cancels.
    fn unless_stopped<T: Send + 'static>(&self, operation: Promise<T>) -> Promise<T> {
        let cancel = operation.canceller();
        self.on_stop(|| _ = cancel());
        operation
    }
}

impl<Out> Status<Out> {
    fn channel(&self) -> Result<Channel<Out>> {
        match (&self.stopped, &self.state) {
            (Some(cause), _) => Err(cause.clone()),
            (None, ConnectionState::Connected(channel)) => match channel.refusal() {
                None => Ok(channel.clone()),
                Some(cause) => Err(not_connected(Some(&cause))),
            },
            (None, _) => Err(not_connected(self.last_failure.as_ref())),
        }
    }
}

impl<Out> Keeper<Out> {
    pub(super) fn start(settings: ReconnectBuilder<Out>) -> Result<Arc<Shared<Out>>> {
        let ReconnectBuilder { group, dialer, backoff, stable_after, observers } = settings;
        let home = group.next().clone();
        let (completer, closed) = Promise::committed(home.inbox());
        let (last_failure, stopped, interrupt, waiters) = Default::default();
        let state = ConnectionState::Connecting;
        let status = Mutex::new(Status { state, last_failure, stopped, interrupt, waiters });
        let shared = Arc::new(Shared { home, dialer, closed, status });
        let keeper = Self {
            shared: shared.clone(),
            backoff,
            stable_after,
            observers,
            shutting_down: group.shutting_down(),
            retries: 0,
            closed: completer,
            outcome: Ok(()),
        };
        shared.home.spawn(keeper.run()).cause().map_or(Ok(shared), Err)
    }

    async fn run(mut self) {
        while self.goes_on() {
            let cause = self.connect_once().await;
            if !self.goes_on() {
                return;
            }
            let Some(delay) = self.backoff.delay(self.retries) else {
                sometimes!("a reconnecting client gives up");
                return self.give_up(cause.context("gave up reconnecting"));
            };
            self.retries += 1;
            let pause = self.shared.unless_stopped(self.shared.home.schedule(delay, || ()));
            self.report(ConnectionState::Waiting { cause, delay });
            if let Err(error) = pause.await
                && self.goes_on()
            {
                return self.give_up(error.context("cannot wait to reconnect"));
            }
        }
    }

    /// Makes one attempt, and lasts as long as its connection. Returns why it is over.
    async fn connect_once(&mut self) -> Error {
        self.report(ConnectionState::Connecting);
        let attempt = self.shared.unless_stopped(self.shared.dialer.dial(&self.shared.home));
        let channel = match attempt.await {
            Ok(channel) => channel,
            Err(error) => return error,
        };
        let (since, handle) = (Instant::now(), channel.clone());
        self.shared.on_stop(move || drop(handle.close()));
        if self.goes_on() {
            self.report(ConnectionState::Connected(channel.clone()));
        }
        let failure = channel.closed().await.err();
        if since.elapsed() >= self.stable_after {
            sometimes!(self.retries > 0, "a stable connection starts the backoff afresh");
            self.retries = 0;
        }
        failure.or_else(|| channel.refusal()).expect("a closed channel refuses writes")
    }

    fn goes_on(&self) -> bool {
        !self.shutting_down.is_done() && self.shared.status.lock().stopped.is_none()
    }

    fn give_up(&mut self, cause: Error) {
        self.outcome = Err(self.shared.stop(cause));
    }

    fn report(&mut self, state: ConnectionState<Out>) {
        let mut status = self.shared.status.lock();
        status.state = state.clone();
        let mut waiters = Vec::new();
        match &state {
            ConnectionState::Waiting { cause, .. } => status.last_failure = Some(cause.clone()),
            ConnectionState::Connected(_) => waiters = std::mem::take(&mut status.waiters),
            ConnectionState::Connecting | ConnectionState::Closed(_) => {}
        }
        drop(status);
        for observer in &mut self.observers {
            let _ = unwind::logged("an observer of a reconnecting client", || observer(&state));
        }
        if let ConnectionState::Connected(channel) = state {
            waiters.into_iter().for_each(|waiter| _ = waiter.succeed(channel.clone()));
        }
    }
}

// A loop that shuts down drops its futures wherever they stand, so every end is reported from here.
impl<Out> Drop for Keeper<Out> {
    fn drop(&mut self) {
        if platform::is_killed() {
            return;
        }
        let mut last_channel = None;
        if let ConnectionState::Connected(channel) = self.shared.state() {
            // It may be of another loop, and closes by itself once it owes nothing.
            let _close = self.shared.status.lock().interrupt.take();
            last_channel = Some(channel.closed()).filter(|closed| !closed.is_done());
        }
        let shutdown = Error::new(ErrorKind::Shutdown, "the event loop group has shut down");
        self.report(ConnectionState::Closed(self.shared.stop(shutdown)));
        let (closed, outcome) = (self.closed.take(), self.outcome.clone());
        match last_channel {
            Some(closing) => closing.finally(move |_| _ = closed.complete(outcome)),
            None => _ = closed.complete(outcome),
        }
    }
}

//! Carrying out what a pool's ledger decides.

use std::sync::Arc;

use super::ledger::{Ledger, Limits, Pooled, Step};
use super::{Dialer, HealthCheck, Lease};
use crate::sync::Mutex;
use crate::time::Instant;
use crate::{Error, ErrorKind, EventLoop, Promise, platform, sometimes, unwind};

pub(super) struct Shared<Out: 'static> {
    home: EventLoop,
    pub(super) dialer: Dialer<Out>,
    health_check: Option<HealthCheck<Out>>,
    pub(super) ledger: Mutex<Ledger<Out>>,
    pub(super) closed: Promise<()>,
}

impl<Out> Shared<Out> {
    pub(super) fn new(
        home: EventLoop,
        dialer: Dialer<Out>,
        limits: Limits,
        health_check: Option<HealthCheck<Out>>,
    ) -> Arc<Self> {
        let (finished, closed) = Promise::committed(home.inbox());
        let ledger = Mutex::new(Ledger::new(limits, finished));
        Arc::new(Self { home, dialer, health_check, ledger, closed })
    }

    pub(super) fn acquire(self: &Arc<Self>) -> Promise<Lease<Out>> {
        let (completer, promise) = self.home.promise();
        // Nobody else has the promise yet, so nothing here can call back into the pool.
        self.update(|ledger, now| match ledger.admit() {
            Ok(ticket) => {
                let pool = Arc::downgrade(self);
                completer.on_cancel(move || {
                    pool.upgrade().inspect(|pool| pool.update(|ledger, _| ledger.withdraw(ticket)));
                });
                ledger.enqueue(ticket, completer, now);
            }
            Err(refusal) => _ = completer.fail(refusal),
        });
        promise
    }

    pub(super) fn close(self: &Arc<Self>, cause: Error) {
        self.update(|ledger, _| ledger.close(cause));
    }

    /// Changes the ledger, and takes the steps that follow, unless a thread is at that already.
    ///
    /// Having one at a time keeps the waiters in order. It also keeps the stack flat: a lease whose
    /// promise was dropped comes straight back here, and so may a thousand after it.
    pub(super) fn update(self: &Arc<Self>, change: impl FnOnce(&mut Ledger<Out>, Instant)) {
        if platform::is_killed() {
            return;
        }
        let mut ledger = self.ledger.lock();
        change(&mut ledger, Instant::now());
        if std::mem::replace(&mut ledger.dispatching, true) {
            return;
        }
        while let Some(step) = ledger.next_step(Instant::now()) {
            drop(ledger);
            // A user's waker runs in here. If it panicked through this loop, the pool would stop.
            let _ = unwind::logged("a pool", || self.take(step));
            ledger = self.ledger.lock();
        }
        ledger.dispatching = false;
    }

    fn take(self: &Arc<Self>, step: Step<Out>) {
        match step {
            Step::Lend(waiter, connection) => {
                _ = waiter.succeed(Lease::new(self.clone(), connection))
            }
            Step::Refuse(waiter, cause) => _ = waiter.fail(cause),
            Step::Retire(channel) => drop(channel.close()),
            Step::Connect(ticket) => self.connect(ticket),
            Step::Check(ticket, connection) => self.check(ticket, connection),
            Step::Cancel(cancel) => _ = cancel(),
            Step::SetAlarm(deadline) => self.set_alarm(deadline),
            Step::Finish(finished) => _ = finished.succeed(()),
        }
    }

    fn connect(self: &Arc<Self>, ticket: u64) {
        let (attempt, pool) = (self.dialer.dial(&self.home), self.clone());
        self.ledger.lock().started(ticket, Box::new(attempt.canceller()));
        attempt.finally(move |outcome| {
            let closed = outcome.as_ref().ok().map(|channel| channel.closed());
            pool.update(|ledger, now| ledger.connected(ticket, outcome, now));
            if let Some(closed) = closed {
                closed.finally(move |_| pool.update(|ledger, _| ledger.channel_closed()));
            }
        });
    }

    fn check(self: &Arc<Self>, ticket: u64, connection: Pooled<Out>) {
        let check = self.health_check.as_ref().expect("the ledger asks only if there is one");
        let verdict = unwind::logged("a health check", || check(&connection.channel));
        let verdict = verdict.unwrap_or_else(|panic| self.home.completed(Err(panic)));
        self.ledger.lock().started(ticket, Box::new(verdict.canceller()));
        let pool = self.clone();
        verdict.finally(move |verdict| {
            if let Err(error) = verdict {
                sometimes!("a connection fails its health check");
                tracing::debug!(channel = %connection.channel.id(), "{} has failed its health check: {error}", connection.channel);
                connection.channel.abort();
            }
            pool.update(|ledger, now| ledger.checked(ticket, connection, now));
        });
    }

    fn set_alarm(self: &Arc<Self>, deadline: Instant) {
        let (timer, pool) = (self.home.schedule_at(deadline, || ()), Arc::downgrade(self));
        self.ledger.lock().alarm_set(Box::new(timer.canceller()));
        timer.finally(move |rang| match (pool.upgrade(), rang) {
            (Some(pool), Ok(())) => pool.update(|ledger, _| ledger.alarm_rang(deadline)),
            (Some(pool), Err(error)) if error.kind() == ErrorKind::Shutdown => pool.close(error),
            (Some(pool), Err(error)) if error.kind() != ErrorKind::Cancelled => {
                pool.update(|ledger, _| ledger.alarm_refused(deadline, &error));
            }
            _ => {}
        });
    }
}

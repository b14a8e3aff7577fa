//! A pool's accounts, and what follows from them.
//!
//! A connect belongs to the pool, not to the acquire that caused it, and its connection goes to
//! whoever is first in line. So an acquire that ends early has nothing to give back.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use super::{Lease, PoolStats};
use crate::time::Instant;
use crate::{Channel, Completer, Error, ErrorKind, Result, buggify, sometimes};

#[derive(Clone, Copy, Debug)]
pub(super) struct Limits {
    pub(super) max_connections: usize,
    pub(super) max_waiters: usize,
    pub(super) acquire_timeout: Duration,
    pub(super) idle_timeout: Duration,
    pub(super) max_lifetime: Duration,
    pub(super) checks_health: bool,
}

pub(super) struct Pooled<Out> {
    pub(super) channel: Channel<Out>,
    pub(super) reused: bool,
    made: Instant,
    idle_since: Instant,
}

pub(super) type Cancel = Box<dyn FnOnce() -> bool + Send>;

pub(super) struct Ledger<Out: 'static> {
    limits: Limits,
    /// By ticket, which is also by deadline.
    waiters: BTreeMap<u64, Waiter<Out>>,
    /// The longest idle first.
    idle: VecDeque<Pooled<Out>>,
    leased: usize,
    /// Connects and health checks, each with the way to cancel it once it has started.
    in_flight: BTreeMap<u64, Option<Cancel>>,
    /// Channels that have yet to finish closing, those that hold no slot any more included.
    unclosed: usize,
    tickets: u64,
    decided: VecDeque<Step<Out>>,
    /// When the pool's one timer rings.
    alarm: Instant,
    cancel_alarm: Option<Cancel>,
    refusal: Option<Error>,
    finished: Option<Completer<()>>,
    /// Whether some thread is taking the steps.
    pub(super) dispatching: bool,
}

struct Waiter<Out: 'static> {
    completer: Completer<Lease<Out>>,
    deadline: Instant,
}

/// Something to do outside the lock.
pub(super) enum Step<Out: 'static> {
    Lend(Completer<Lease<Out>>, Pooled<Out>),
    Refuse(Completer<Lease<Out>>, Error),
    Retire(Channel<Out>),
    Connect(u64),
    Check(u64, Pooled<Out>),
    Cancel(Cancel),
    SetAlarm(Instant),
    Finish(Completer<()>),
}

impl Limits {
    pub(super) fn check(&self) -> Result<()> {
        let zeros = [
            ("max_connections", self.max_connections == 0),
            ("acquire_timeout", self.acquire_timeout.is_zero()),
            ("idle_timeout", self.idle_timeout.is_zero()),
            ("max_lifetime", self.max_lifetime.is_zero()),
        ];
        zeros.iter().find(|(_, zero)| *zero).map_or(Ok(()), |(setting, _)| {
            Err(Error::new(ErrorKind::InvalidInput, format!("a pool's {setting} cannot be zero")))
        })
    }

    fn may_lend<Out>(&self, connection: &Pooled<Out>, now: Instant) -> bool {
        connection.channel.is_open() && now < connection.made + self.max_lifetime
    }

    fn expiry<Out>(&self, connection: &Pooled<Out>) -> Instant {
        connection.idle_since + self.idle_timeout
    }
}

impl<Out> Ledger<Out> {
    pub(super) fn new(limits: Limits, finished: Completer<()>) -> Self {
        Self {
            limits,
            waiters: BTreeMap::new(),
            idle: VecDeque::new(),
            leased: 0,
            in_flight: BTreeMap::new(),
            unclosed: 0,
            tickets: 0,
            decided: VecDeque::new(),
            alarm: Instant::NEVER,
            cancel_alarm: None,
            refusal: None,
            finished: Some(finished),
            dispatching: false,
        }
    }

    pub(super) fn stats(&self) -> PoolStats {
        PoolStats {
            leased: self.leased,
            idle: self.idle.iter().filter(|connection| connection.channel.is_open()).count(),
            connecting: self.in_flight.len(),
            waiting: self.waiters.len(),
        }
    }

    /// The ticket of a further acquire, if there is room for one.
    pub(super) fn admit(&mut self) -> Result<u64> {
        self.refusal.clone().map_or(Ok(()), Err)?;
        let Limits { max_connections, max_waiters, .. } = self.limits;
        if self.waiters.len() < max_waiters.saturating_add(max_connections - self.leased) {
            return Ok(self.next_ticket());
        }
        let message = format!(
            "the pool's {max_connections} connections are taken, \
             and {max_waiters} acquires are waiting already (max_waiters)"
        );
        Err(Error::new(ErrorKind::Overloaded, message))
    }

    pub(super) fn enqueue(&mut self, ticket: u64, completer: Completer<Lease<Out>>, now: Instant) {
        let deadline = now + self.limits.acquire_timeout;
        self.waiters.insert(ticket, Waiter { completer, deadline });
    }

    pub(super) fn withdraw(&mut self, ticket: u64) {
        self.waiters.remove(&ticket);
    }

    pub(super) fn take_back(&mut self, connection: Pooled<Out>, now: Instant) {
        self.leased -= 1;
        self.shelve(connection, now);
    }

    /// Notes how to cancel a connect or a check.
    pub(super) fn started(&mut self, ticket: u64, cancel: Cancel) {
        match self.refusal {
            Some(_) => {
                sometimes!("a pool closes just as it starts a connect or a check");
                self.decided.push_back(Step::Cancel(cancel));
            }
            None => _ = self.in_flight.insert(ticket, Some(cancel)),
        }
    }

    pub(super) fn connected(&mut self, ticket: u64, outcome: Result<Channel<Out>>, now: Instant) {
        self.in_flight.remove(&ticket);
        self.unclosed += usize::from(outcome.is_ok());
        match outcome.and_then(|channel| channel.refusal().map_or(Ok(channel), Err)) {
            Ok(channel) => {
                self.hand_on(Pooled { channel, reused: false, made: now, idle_since: now }, now);
            }
            // It costs one waiter, unless all have other prospects.
            Err(error)
                if self.refusal.is_none()
                    && self.waiters.len() > self.in_flight.len() + self.idle.len() =>
            {
                let refusal = self.pop_waiter().map(|waiter| Step::Refuse(waiter, error));
                self.decided.extend(refusal);
            }
            Err(_) => sometimes!(self.refusal.is_none(), "a pool's failed connect costs no waiter"),
        }
    }

    pub(super) fn checked(&mut self, ticket: u64, connection: Pooled<Out>, now: Instant) {
        self.in_flight.remove(&ticket);
        if connection.channel.is_open() {
            self.hand_on(connection, now);
        }
    }

    pub(super) fn channel_closed(&mut self) {
        self.unclosed -= 1;
    }

    pub(super) fn alarm_set(&mut self, cancel: Cancel) {
        self.decided.extend(self.cancel_alarm.replace(cancel).map(Step::Cancel));
    }

    pub(super) fn alarm_rang(&mut self, alarm: Instant) {
        if self.alarm == alarm {
            self.alarm = Instant::NEVER;
        }
    }

    /// The loop is overloaded. With no timer, nobody may wait and nothing may lie idle.
    pub(super) fn alarm_refused(&mut self, alarm: Instant, cause: &Error) {
        self.alarm_rang(alarm);
        while let Some(waiter) = self.pop_waiter() {
            self.decided.push_back(Step::Refuse(waiter, cause.clone()));
        }
        self.decided.extend(self.idle.drain(..).map(|idle| Step::Retire(idle.channel)));
    }

    pub(super) fn close(&mut self, cause: Error) {
        self.refusal.get_or_insert(cause);
        let cancels = self.in_flight.values_mut().filter_map(Option::take);
        self.decided.extend(cancels.map(Step::Cancel));
    }

    /// The next thing to do. It is on the books already.
    pub(super) fn next_step(&mut self, now: Instant) -> Option<Step<Out>> {
        self.decided.pop_front().or_else(|| match self.refusal.clone() {
            Some(cause) => self.wind_down(cause),
            None => self.expire(now).or_else(|| self.serve(now)).or_else(|| self.set_alarm()),
        })
    }

    fn wind_down(&mut self, cause: Error) -> Option<Step<Out>> {
        let refusal = self.pop_waiter().map(|waiter| Step::Refuse(waiter, cause));
        let is_empty = self.unclosed == 0 && self.in_flight.is_empty();
        refusal
            .or_else(|| Some(Step::Retire(self.idle.pop_front()?.channel)))
            .or_else(|| self.cancel_alarm.take().map(Step::Cancel))
            .or_else(|| self.finished.take_if(|_| is_empty).map(Step::Finish))
    }

    fn expire(&mut self, now: Instant) -> Option<Step<Out>> {
        if let Some(stale) = self.idle.pop_front_if(|idle| now >= self.limits.expiry(idle)) {
            return Some(Step::Retire(stale.channel));
        }
        let overdue = self.waiters.first_entry().filter(|first| now >= first.get().deadline)?;
        sometimes!("an acquire times out");
        let (timeout, leased) = (self.limits.acquire_timeout, self.leased);
        let message = format!(
            "no connection within {timeout:?}, with {leased} leased and {} connecting \
             (acquire_timeout)",
            self.in_flight.len()
        );
        Some(Step::Refuse(overdue.remove().completer, Error::new(ErrorKind::TimedOut, message)))
    }

    fn serve(&mut self, now: Instant) -> Option<Step<Out>> {
        let Limits { max_connections, checks_health, .. } = self.limits;
        self.waiters.first_key_value()?;
        let needs_more = self.waiters.len() > self.in_flight.len();
        let has_room = self.leased + self.in_flight.len() < max_connections;
        match self.idle.back() {
            None => (needs_more && has_room).then(|| Step::Connect(self.take_slot())),
            Some(last)
                if !self.limits.may_lend(last, now)
                    || buggify!("a pool retires an idle connection early") =>
            {
                Some(Step::Retire(self.idle.pop_back()?.channel))
            }
            Some(_) if checks_health => {
                let connection = self.idle.pop_back_if(|_| needs_more)?;
                Some(Step::Check(self.take_slot(), connection))
            }
            Some(_) => {
                let waiter = self.pop_waiter()?;
                self.leased += 1;
                Some(Step::Lend(waiter, self.idle.pop_back()?))
            }
        }
    }

    fn set_alarm(&mut self) -> Option<Step<Out>> {
        let waiter = self.waiters.values().next().map(|waiter| waiter.deadline);
        let idle = self.idle.front().map(|connection| self.limits.expiry(connection));
        self.alarm = waiter.into_iter().chain(idle).min().filter(|next| *next < self.alarm)?;
        Some(Step::SetAlarm(self.alarm))
    }

    /// Gives a connection that has just been made or checked to the first waiter, unexamined: a
    /// server that accepts and drops would otherwise keep the pool connecting for ever.
    fn hand_on(&mut self, connection: Pooled<Out>, now: Instant) {
        if self.refusal.is_none()
            && let Some(waiter) = self.pop_waiter()
        {
            self.leased += 1;
            self.decided.push_back(Step::Lend(waiter, connection));
        } else {
            sometimes!("a pool's connection finds that its waiter has gone");
            self.shelve(connection, now);
        }
    }

    fn shelve(&mut self, connection: Pooled<Out>, now: Instant) {
        if connection.channel.is_open() {
            self.idle.push_back(Pooled { reused: true, idle_since: now, ..connection });
        }
    }

    /// The first waiter that has not been cancelled. From here on it cannot be.
    fn pop_waiter(&mut self) -> Option<Completer<Lease<Out>>> {
        std::iter::from_fn(|| Some(self.waiters.pop_first()?.1.completer)).find(Completer::commit)
    }

    fn take_slot(&mut self) -> u64 {
        let ticket = self.next_ticket();
        self.in_flight.insert(ticket, None);
        ticket
    }

    fn next_ticket(&mut self) -> u64 {
        self.tickets += 1;
        self.tickets
    }
}

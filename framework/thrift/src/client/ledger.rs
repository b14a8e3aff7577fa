//! Which call goes on which of one server's connections, and when those open and close.
//!
//! It runs under the pool's lock. Whatever might call back into a pool is left as a [`Step`].

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use tickwire::bytes::Bytes;
use tickwire::time::Instant;
use tickwire::{Channel, ChannelId, Error, ErrorKind, Promise, sometimes};

use super::builder::Settings;
use super::engine::Engine;
use super::job::{Attempt, Ending, Stage};
use crate::transport::Envelope;

/// After a connect has failed beside connections that work, those must do for this long.
const GROWTH_PAUSE: Duration = Duration::from_secs(1);

pub(super) struct Ledger {
    settings: Arc<Settings>,
    waiting: VecDeque<Attempt>,
    connections: Vec<Connection>,
    connecting: usize,
    no_growth_until: Instant,
    state: State,
    /// No deadline of a call or of an idle connection comes before this.
    pub(super) next_check: Instant,
    pub(super) steps: VecDeque<Step>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum State {
    Open,
    /// A connection closes as soon as no call needs it.
    WindingDown,
    /// And calls that have not been sent go elsewhere.
    Withdrawn,
}

pub(super) enum Step {
    Connect(Arc<Engine>),
    End(Attempt, Ending),
    /// Report when this oneway call has been written.
    Watch(ChannelId, i32, Promise<()>),
}

/// Why a connection has ended.
pub(super) enum Parting {
    /// The server has said that no call without a reply has run.
    Farewell(Error),
    Broken(Error),
}

struct Connection {
    channel: Channel,
    in_flight: VecDeque<Sent>,
    /// How many calls have been handed to the channel.
    handed: u64,
    idle_since: Instant,
    /// It takes no further call.
    is_retired: bool,
    has_carried_oneway: bool,
}

struct Sent {
    seqid: i32,
    /// How many calls came before it on its connection.
    place: u64,
    /// Gone once its deadline has passed. The entry stays, to swallow the reply.
    attempt: Option<Attempt>,
}

impl Ledger {
    pub(super) fn new(settings: Arc<Settings>) -> Self {
        Self {
            settings,
            waiting: VecDeque::new(),
            connections: Vec::new(),
            connecting: 0,
            no_growth_until: Instant::ORIGIN,
            state: State::Open,
            next_check: Instant::NEVER,
            steps: VecDeque::new(),
        }
    }

    pub(super) fn submit(&mut self, attempt: Attempt) {
        self.next_check = self.next_check.min(attempt.job.deadline);
        self.waiting.push_back(attempt);
    }

    /// Returns the promises that its connections have closed.
    pub(super) fn enter(&mut self, state: State) -> Vec<Promise<()>> {
        self.state = self.state.max(state);
        self.connections.iter().map(|connection| connection.channel.closed()).collect()
    }

    pub(super) fn connected(&mut self, channel: Channel) {
        self.connecting -= 1;
        let mut connection = Connection {
            channel,
            in_flight: VecDeque::new(),
            handed: 0,
            idle_since: Instant::ORIGIN,
            is_retired: false,
            has_carried_oneway: false,
        };
        self.next_check = self.next_check.min(connection.rest(&self.settings));
        self.connections.push(connection);
    }

    pub(super) fn connect_failed(&mut self, cause: &Error) {
        self.connecting -= 1;
        if self.connections.iter().any(|connection| !connection.is_retired) {
            self.no_growth_until = Instant::now() + GROWTH_PAUSE;
        } else {
            self.end_waiting(|| Ending::Unserved(cause.clone()));
        }
    }

    /// Ends the call that `reply` is for. It fails if the connection has had no such call.
    pub(super) fn answered(&mut self, id: ChannelId, reply: Envelope) -> Result<(), Envelope> {
        let Some(connection) = self.connections.iter().find(|c| c.channel.id() == id) else {
            return Ok(());
        };
        if connection.in_flight.iter().any(|sent| sent.seqid == reply.seqid && !sent.is_oneway()) {
            self.settle(id, reply.seqid, Ending::Answered(reply));
        } else if !connection.has_carried_oneway {
            // Apache's servers answer a oneway call of a method that they do not know.
            return Err(reply);
        }
        Ok(())
    }

    pub(super) fn settle(&mut self, id: ChannelId, seqid: i32, ending: Ending) {
        if let Some(connection) = self.connections.iter_mut().find(|c| c.channel.id() == id)
            && let Some(index) = connection.in_flight.iter().position(|sent| sent.seqid == seqid)
            && let Some(Sent { attempt, .. }) = connection.in_flight.remove(index)
        {
            sometimes!(attempt.is_none(), "a Thrift reply comes after its deadline");
            self.steps.extend(attempt.map(|attempt| Step::End(attempt, ending)));
            if connection.in_flight.is_empty() {
                self.next_check = self.next_check.min(connection.rest(&self.settings));
            }
        }
    }

    /// The first `written` calls of the connection may have reached the server, and no other.
    pub(super) fn parted(&mut self, id: ChannelId, written: u64, parting: &Parting) {
        let Some(index) = self.connections.iter().position(|c| c.channel.id() == id) else {
            return;
        };
        let in_flight = self.connections.remove(index).in_flight;
        let first = in_flight.iter().find(|sent| !sent.is_oneway()).map(|sent| sent.place);
        for sent in in_flight {
            let is_next = first == Some(sent.place);
            let ending = match parting {
                Parting::Farewell(cause) | Parting::Broken(cause) if sent.place >= written => {
                    Ending::Unwritten(cause.clone())
                }
                // A oneway call has no reply whether or not it has run.
                Parting::Farewell(cause) if sent.is_oneway() => Ending::Lost(cause.clone()),
                Parting::Farewell(cause) if is_next && cause.kind() == ErrorKind::CorruptFrame => {
                    Ending::Rejected(cause.clone())
                }
                Parting::Farewell(cause) if cause.kind() != ErrorKind::Closed => {
                    Ending::Unwritten(cause.clone())
                }
                Parting::Broken(cause) if is_next && cause.kind() == ErrorKind::FrameTooLong => {
                    Ending::Oversized(cause.clone())
                }
                Parting::Farewell(cause) => {
                    sometimes!("a Thrift call crosses its server's farewell");
                    Ending::Unserved(cause.clone())
                }
                Parting::Broken(cause) => Ending::Lost(cause.clone()),
            };
            self.steps.extend(sent.attempt.map(|attempt| Step::End(attempt, ending)));
        }
    }

    /// Ends the calls whose time is up, and retires the connections that have idled too long.
    pub(super) fn check(&mut self, now: Instant) {
        let mut next = Instant::NEVER;
        let mut is_due = |deadline: Instant| {
            next = if deadline > now { next.min(deadline) } else { next };
            deadline <= now
        };
        let stage = if self.connections.is_empty() { Stage::Connect } else { Stage::Room };
        for attempt in std::mem::take(&mut self.waiting) {
            match is_due(attempt.job.deadline) {
                true => self.steps.push_back(Step::End(attempt, Ending::Expired(stage))),
                false => self.waiting.push_back(attempt),
            }
        }
        for connection in &mut self.connections {
            connection.is_retired |= connection.in_flight.is_empty()
                && is_due(connection.idle_since + self.settings.idle_timeout);
            for sent in &mut connection.in_flight {
                if let Some(attempt) = sent.attempt.take_if(|attempt| is_due(attempt.job.deadline))
                {
                    // A later call would wait behind this one, or on a server that has gone.
                    connection.is_retired = true;
                    self.steps.push_back(Step::End(attempt, Ending::Expired(Stage::Reply)));
                }
            }
        }
        self.next_check = next;
    }

    /// Follows every change: closes what is spent, and sends what can be sent.
    pub(super) fn advance(&mut self) {
        if self.state == State::Withdrawn {
            self.end_waiting(|| Ending::Withdrawn);
        }
        let is_needed = self.state == State::Open || !self.waiting.is_empty();
        self.connections.retain(|connection| {
            let is_spent = (connection.is_retired || !is_needed)
                && connection.in_flight.iter().all(|sent| sent.attempt.is_none());
            if is_spent {
                connection.close();
            }
            !is_spent
        });
        while !self.waiting.is_empty() && self.place_one() {}
    }

    /// An idle connection is best, and then a new one. Pipelining comes last, since a server runs
    /// the calls of a connection one at a time.
    fn place_one(&mut self) -> bool {
        let Settings { max_connections, max_pipelined, .. } = *self.settings;
        let may_grow = self.connections.len() + self.connecting < max_connections;
        let usable = self.connections.iter_mut().filter(|connection| !connection.is_retired);
        let best = usable.min_by_key(|connection| connection.in_flight.len());
        let is_covered = self.waiting.len() <= self.connecting;
        match best {
            Some(idle) if idle.in_flight.is_empty() => {
                idle.send(&mut self.waiting, &mut self.steps)
            }
            _ if is_covered => return false,
            _ if may_grow && (best.is_none() || Instant::now() >= self.no_growth_until) => {
                self.connecting += 1;
                self.steps.push_back(Step::Connect(self.waiting[0].job.engine.clone()));
            }
            Some(busy) if busy.in_flight.len() < max_pipelined && busy.channel.is_writable() => {
                busy.send(&mut self.waiting, &mut self.steps);
            }
            _ => return false,
        }
        true
    }

    fn end_waiting(&mut self, ending: impl Fn() -> Ending) {
        self.steps.extend(self.waiting.drain(..).map(|attempt| Step::End(attempt, ending())));
    }
}

impl Connection {
    /// Sends the first of `waiting`. If the channel refuses, it has begun to close, and its link's
    /// count of what was written will say so.
    fn send(&mut self, waiting: &mut VecDeque<Attempt>, steps: &mut VecDeque<Step>) {
        let Some(attempt) = waiting.pop_front() else { return };
        let (seqid, message): (_, Bytes) = (attempt.job.order.seqid, attempt.job.message.clone());
        if attempt.job.order.method.oneway {
            self.has_carried_oneway = true;
            steps.push_back(Step::Watch(
                self.channel.id(),
                seqid,
                self.channel.send_watched(message),
            ));
        } else {
            self.is_retired |= self.channel.send(message).is_err();
        }
        self.in_flight.push_back(Sent { seqid, place: self.handed, attempt: Some(attempt) });
        self.handed += 1;
    }

    /// Notes that it has turned idle, and returns when that will have lasted too long.
    fn rest(&mut self, settings: &Settings) -> Instant {
        self.idle_since = Instant::now();
        self.idle_since + settings.idle_timeout
    }

    /// A reset tells the server to drop the calls that nobody waits for, but would take with them
    /// oneway calls that it has yet to read.
    fn close(&self) {
        let is_orderly = self.in_flight.is_empty() || self.has_carried_oneway;
        drop(if is_orderly { self.channel.close() } else { self.channel.abort() });
    }
}

impl Sent {
    fn is_oneway(&self) -> bool {
        self.attempt.as_ref().is_some_and(|attempt| attempt.job.order.method.oneway)
    }
}

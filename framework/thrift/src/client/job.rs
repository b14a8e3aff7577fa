//! One call's way from its start to its end: where it goes, and whether it is tried again.

use std::sync::Arc;
use std::time::Duration;

use tickwire::bytes::Bytes;
use tickwire::discovery::Pick;
use tickwire::net::Address;
use tickwire::thread::catch_panic;
use tickwire::time::Instant;
use tickwire::{Completer, ErrorKind, Promise, sometimes};

use super::engine::Engine;
use super::pool::Pool;
use crate::transport::{Encoding, Envelope};
use crate::wire::{ApplicationErrorKind, MessageKind};
use crate::{Error, Method, Outcome, Result};

/// How often a call is sent with no word of its fate. One that crashes its server must not go on
/// to crash them all.
const MAX_LOSSES: u32 = 3;

/// What the caller has asked for.
#[derive(Clone, Copy)]
pub(super) struct Order {
    pub(super) method: &'static Method,
    pub(super) seqid: i32,
    pub(super) timeout: Duration,
    pub(super) is_idempotent: bool,
}

pub(super) struct Job {
    pub(super) engine: Arc<Engine>,
    pub(super) order: Order,
    pub(super) message: Bytes,
    pub(super) deadline: Instant,
    started: Instant,
    completer: Completer<Result<Received>>,
    /// The servers that have failed it in this round, and the rounds before.
    tried: Vec<Address>,
    rounds: u64,
    losses: u32,
    has_awaited_members: bool,
    last_failure: Option<(Address, tickwire::Error)>,
}

/// A job, at the server that was picked for it.
pub(super) struct Attempt {
    pub(super) job: Box<Job>,
    pub(super) pick: Pick<Arc<Pool>>,
}

/// How an attempt ended.
pub(super) enum Ending {
    Answered(Envelope),
    /// The system has taken the last byte of a oneway call.
    Written,
    /// Its server is no longer listed, and it was never sent.
    Withdrawn,
    /// The server could not be reached, or has said that the call will not run.
    Unserved(tickwire::Error),
    /// Its connection ended before the server could read it, which says nothing of the server.
    Unwritten(tickwire::Error),
    /// The server has said that it cannot read this call, and nor would another.
    Rejected(tickwire::Error),
    /// It was written, and its connection has ended.
    Lost(tickwire::Error),
    /// Its reply passes a limit, as it would again.
    Oversized(tickwire::Error),
    Expired(Stage),
}

/// What a call was waiting for at its deadline.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stage {
    Connect,
    Room,
    Reply,
}

/// A reply that holds a result or a declared exception.
pub(super) struct Received {
    /// A oneway call has none.
    pub(super) body: Option<Bytes>,
    pub(super) threw: bool,
}

impl Received {
    pub(super) fn of(reply: Envelope, method: &Method, encoding: &Encoding) -> Result<Self> {
        use ApplicationErrorKind::{InvalidMessageType, WrongMethodName};
        // Some multiplexing servers repeat the service's name.
        let name = reply.name().rsplit(|byte| *byte == b':').next().unwrap_or_default();
        match reply.kind {
            MessageKind::Reply if name == method.name.as_bytes() => {
                let body = reply.into_body();
                let threw = encoding.protocol.first_field(&body).is_some_and(|id| id != 0);
                Ok(Self { body: Some(body), threw })
            }
            MessageKind::Reply => {
                let message =
                    format_args!("the reply to {method} names {:?}", String::from_utf8_lossy(name));
                Err(Error::application(WrongMethodName, message))
            }
            MessageKind::Exception => Err(Error::Application(
                encoding.decode(&reply.into_body()).map_err(|cause| cause.context(method))?,
            )),
            kind => {
                let message =
                    format_args!("{method} was answered by a message of the kind {kind:?}");
                Err(Error::application(InvalidMessageType, message))
            }
        }
    }
}

impl Job {
    pub(super) fn start(
        engine: &Arc<Engine>,
        order: Order,
        message: tickwire::Result<Vec<u8>>,
    ) -> Promise<Result<Received>> {
        let (started, (completer, promise)) = (Instant::now(), engine.home.promise());
        let hooks = || engine.settings.hooks.iter().try_for_each(|hook| hook.before(order.method));
        let mut job = Box::new(Self {
            engine: engine.clone(),
            order,
            message: Bytes::new(),
            deadline: started + order.timeout,
            started,
            completer,
            tried: Vec::new(),
            rounds: 0,
            losses: 0,
            has_awaited_members: false,
            last_failure: None,
        });
        let message = catch_panic("a hook", hooks).flatten().and(message);
        match message.and_then(|message| engine.admit().map(|()| message)) {
            Ok(message) => {
                job.message = message.into();
                job.route(started);
            }
            Err(cause) => job.report(Err(Error::NotRun(cause.context(order.method))), None),
        }
        promise
    }

    fn route(mut self: Box<Self>, now: Instant) {
        if now >= self.deadline {
            let cause = self.timed_out("a server");
            return self.give_up(cause, None);
        }
        let balancer = &self.engine.balancer;
        match balancer.pick_except(&self.tried) {
            Ok(pick) => pick.state().clone().submit(Attempt { job: self, pick }),
            Err(_) if !self.has_awaited_members && self.tried.is_empty() => {
                self.has_awaited_members = true;
                balancer.ready(self.deadline - now).finally(|ready| self.resume(ready));
            }
            Err(nobody) => self.pause(nobody, now),
        }
    }

    /// Waits for the next round, if there is one.
    fn pause(mut self: Box<Self>, nobody: tickwire::Error, now: Instant) {
        let Some(delay) = self.engine.settings.retries.delay(self.rounds) else {
            let last = self.last_failure.as_ref().filter(|_| !self.tried.is_empty());
            let cause = last.map_or(nobody, |(_, cause)| cause.clone());
            return self.give_up(cause, None);
        };
        sometimes!("a Thrift call has been to every server");
        self.rounds += 1;
        self.tried.clear();
        let timer = self.engine.home.schedule_at((now + delay).min(self.deadline), || ());
        timer.finally(|rang| self.resume(rang));
    }

    fn resume(self: Box<Self>, waited: tickwire::Result<()>) {
        match waited {
            Ok(()) => self.route(Instant::now()),
            Err(cause) => self.give_up(cause, None),
        }
    }

    fn retry(mut self: Box<Self>, server: Address, cause: tickwire::Error) {
        if cause.kind() == ErrorKind::Shutdown {
            return self.give_up(cause, Some(&server));
        }
        self.tried.push(server.clone());
        self.last_failure = Some((server, cause));
        self.route(Instant::now());
    }

    fn timed_out(&self, awaited: impl std::fmt::Display) -> tickwire::Error {
        let mut message = format!("timed out after {:?} waiting for {awaited}", self.order.timeout);
        if let Some((_, cause)) = &self.last_failure {
            message = format!("{message}; before that: {cause}");
        }
        tickwire::Error::new(ErrorKind::TimedOut, message)
    }

    fn give_up(self, cause: tickwire::Error, server: Option<&Address>) {
        let cause = cause.context(self.order.method);
        let error = if self.losses == 0 { Error::NotRun(cause) } else { Error::Failed(cause) };
        self.finish(Err(error), server);
    }

    fn finish(self, result: Result<Received>, server: Option<&Address>) {
        self.engine.release();
        self.report(result, server);
    }

    fn report(self, result: Result<Received>, server: Option<&Address>) {
        let server = server.or(self.last_failure.as_ref().map(|(server, _)| server));
        let outcome = match &result {
            Ok(Received { threw: false, .. }) => Outcome::Returned,
            Ok(Received { threw: true, .. }) => Outcome::Threw,
            Err(error) => Outcome::Failed(error),
        };
        for hook in self.engine.settings.hooks.iter().rev() {
            let elapsed = self.started.elapsed();
            let _ =
                catch_panic("a hook", || hook.after(self.order.method, server, outcome, elapsed));
        }
        self.completer.succeed(result);
    }
}

impl Attempt {
    /// Tells the balancer what this says of the server, and moves the job on.
    pub(super) fn end(self, ending: Ending, server: &Address) {
        let Self { mut job, pick } = self;
        match ending {
            Ending::Answered(reply) => {
                pick.succeeded();
                let result = Received::of(reply, job.order.method, &job.engine.settings.encoding);
                job.finish(result, Some(server));
            }
            Ending::Written => {
                pick.succeeded();
                job.finish(Ok(Received { body: None, threw: false }), Some(server));
            }
            Ending::Withdrawn => {
                drop(pick);
                job.route(Instant::now());
            }
            Ending::Unserved(cause) => {
                pick.failed(&cause);
                job.retry(server.clone(), cause);
            }
            Ending::Unwritten(cause) => {
                sometimes!("a Thrift call is handed to a connection that is closing");
                drop(pick);
                job.retry(server.clone(), cause);
            }
            Ending::Rejected(cause) => job.give_up(cause, Some(server)),
            Ending::Lost(cause) => {
                pick.failed(&cause);
                job.losses += 1;
                if job.order.is_idempotent && job.losses < MAX_LOSSES {
                    sometimes!("an idempotent Thrift call is sent again");
                    job.retry(server.clone(), cause);
                } else {
                    job.give_up(cause, Some(server));
                }
            }
            Ending::Oversized(cause) => {
                job.losses += 1;
                job.give_up(cause, Some(server));
            }
            Ending::Expired(stage) => {
                let cause = job.timed_out(match stage {
                    Stage::Connect => format!("a connection to {server}"),
                    Stage::Room => format!("its turn at {server} (max_connections, max_pipelined)"),
                    Stage::Reply => format!("{server}"),
                });
                if stage != Stage::Room {
                    pick.failed(&cause);
                }
                job.losses += u32::from(stage == Stage::Reply);
                job.give_up(cause, Some(server));
            }
        }
    }
}

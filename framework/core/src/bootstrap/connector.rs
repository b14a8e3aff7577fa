//! The driver of a connect, from the look-up of its name to the channel.

use std::collections::VecDeque;
use std::{fmt, io};

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use super::{Recipe, resolve_then, shutting_down};
use crate::channel::{Endpoints, Role, Socket, WaitingConnect};
use crate::event_loop::{Call, Driver, Key, Life, Local};
use crate::net::{Address, BACKLOG_RETRY, Target, connect_progress};
use crate::platform::{Readiness, Stream};
use crate::time::{Instant, WheelKey};
use crate::{Channel, Completer, Error, ErrorKind, EventLoop, Promise, Result, sometimes};

const TIME_IS_UP: u64 = 0;
const CANCELLED: u64 = 1;

pub(super) struct Connector<Out: 'static> {
    local: Rc<Local>,
    key: Key,
    address: Address,
    recipe: Arc<Recipe>,
    timeout: Duration,
    deadline: Instant,
    completer: Completer<Channel<Out>>,
    cancel_lookup: Option<Box<dyn FnOnce() -> bool>>,
    untried: VecDeque<Target>,
    attempt: Option<Box<dyn Stream>>,
    alarm: Option<WheelKey>,
}

type Found = Result<Vec<Target>>;

impl<Out: 'static> Connector<Out> {
    pub(super) fn start(
        event_loop: &EventLoop,
        address: Address,
        recipe: Arc<Recipe>,
        timeout: Duration,
    ) -> Promise<Channel<Out>> {
        let (completer, promise) = event_loop.promise();
        let deadline = Instant::now() + timeout;
        let begin = move || {
            let local = Local::of_task();
            let Ok(()) = local.add_driver::<_, std::convert::Infallible>(|key| {
                let (cancel_lookup, untried, attempt, alarm) = Default::default();
                let connector = Self {
                    local: local.clone(),
                    key,
                    address,
                    recipe,
                    timeout,
                    deadline,
                    completer,
                    cancel_lookup,
                    untried,
                    attempt,
                    alarm,
                };
                Ok((Box::new(connector) as _, ()))
            });
        };
        promise.unless_refused(event_loop.inbox().submit(begin))
    }

    fn begin(&mut self) -> Result<Life> {
        if !self.completer.withdraw_with(self.key.withdrawal(CANCELLED)) {
            return Ok(Life::Finished);
        }
        self.recipe.limits.check()?;
        self.local.event_loop.check_does_io()?;
        if self.local.is_shutting_down() {
            return Err(shutting_down());
        }
        if self.address.host_name().is_none() {
            return self.try_addresses(self.address.targets());
        }
        let key = self.key;
        let deliver = move |local: Rc<Local>, found: Found| {
            local.offer(key, found);
        };
        let withdraw =
            resolve_then(&self.local.event_loop, self.address.clone(), Address::targets, deliver);
        self.cancel_lookup = Some(Box::new(withdraw));
        self.wake_at(self.deadline);
        Ok(Life::Alive)
    }

    fn try_addresses(&mut self, found: Found) -> Result<Life> {
        self.untried = found?.into();
        self.try_next(None)
    }

    /// Starts on the next address that will have it. With none left, the last failure stands, and
    /// none means that time ran out.
    fn try_next(&mut self, mut failure: Option<Error>) -> Result<Life> {
        sometimes!(
            self.attempt.is_some() && !self.untried.is_empty(),
            "a connect moves on from a silent address"
        );
        self.attempt = None;
        while let Some(target) = self.untried.pop_front() {
            match self.open(&target) {
                Ok(stream) => {
                    self.attempt = Some(stream);
                    let (now, shares) = (Instant::now(), self.untried.len() as u32 + 1);
                    self.wake_at(now + (self.deadline - now) / shares);
                    return Ok(Life::Alive);
                }
                Err(error) if error.kind() == ErrorKind::Io(io::ErrorKind::WouldBlock) => {
                    let now = Instant::now();
                    self.untried.extend((now < self.deadline).then_some(target));
                    self.wake_at((now + BACKLOG_RETRY).min(self.deadline));
                    return Ok(Life::Alive);
                }
                Err(error) => failure = Some(error),
            }
        }
        Err(failure.unwrap_or_else(|| self.timed_out()))
    }

    fn open(&self, target: &Target) -> Result<Box<dyn Stream>> {
        let mut stream = target.connect(&self.recipe.options)?;
        self.local.register(&mut *stream, self.key)?;
        Ok(stream)
    }

    fn check(&mut self, readiness: Readiness) -> Result<Life> {
        let Some(stream) = self.attempt.take() else { return Ok(Life::Alive) };
        match connect_progress(&*stream) {
            Ok(Some((local, peer))) => {
                let endpoints = Endpoints::of(&*stream, local, peer)?;
                self.succeed(stream, endpoints, readiness)
            }
            Ok(None) => {
                self.attempt = Some(stream);
                Ok(Life::Alive)
            }
            Err(error) => {
                drop(stream);
                self.try_next(Some(error.into()))
            }
        }
    }

    fn succeed(
        &mut self,
        stream: Box<dyn Stream>,
        endpoints: Endpoints,
        readiness: Readiness,
    ) -> Result<Life> {
        if self.completer.is_cancelled() {
            sometimes!("a connect is cancelled just as it succeeds");
            return Ok(Life::Finished);
        }
        let (mut core, chain) =
            self.recipe.assemble(&self.local, self.key, endpoints, Role::Connected)?;
        let channel = Channel::new(core.shared().clone());
        // Even with no TLS stage yet, since an edit may add one.
        if let Some(host) = self.address.peer_name() {
            core.opening().host = Some(host.into());
        }
        match core.existing_opening().filter(|opening| opening.gates > 0) {
            Some(opening) => opening.connect = Some(Box::new(self.await_handshake(channel))),
            None if self.completer.take().succeed(channel) => {}
            None => return Ok(Life::Finished),
        }
        Ok(Life::Becomes(Socket::new(stream, readiness, None).into_driver(core, chain)))
    }

    /// Leaves the promise to the channel. It can still be cancelled, and still time out.
    fn await_handshake(&mut self, channel: Channel<Out>) -> WaitingConnect {
        let (completer, address) = (self.completer.take(), self.address.clone());
        let unwanted = channel.clone();
        completer.on_cancel(move || drop(unwanted.abort()));
        let finish = Box::new(move |outcome: Result<()>| {
            completer.complete(outcome.map(|()| channel).map_err(|error| failure(&address, error)))
        });
        WaitingConnect { deadline: self.deadline, timed_out: self.timed_out(), finish }
    }

    fn wake_at(&mut self, deadline: Instant) {
        self.disarm();
        self.alarm = Some(self.local.add_alarm(deadline, self.key, TIME_IS_UP));
    }

    fn disarm(&mut self) {
        self.alarm.take().and_then(|alarm| self.local.remove_alarm(alarm));
    }

    fn timed_out(&self) -> Error {
        let message = format!("timed out after {:?} (connect_timeout)", self.timeout);
        Error::new(ErrorKind::TimedOut, message)
    }
}

fn failure(address: &Address, cause: Error) -> Error {
    cause.context(format_args!("cannot connect to {address}"))
}

impl<Out: 'static> Driver for Connector<Out> {
    fn run(&mut self, call: Call<'_>) -> Life {
        let step = match call {
            Call::Start => self.begin(),
            Call::Request(found) => match found.downcast_mut().and_then(Option::take) {
                Some(found) => self.try_addresses(found),
                None => Ok(Life::Alive),
            },
            Call::Ready(readiness) => self.check(readiness),
            Call::Tagged(CANCELLED) => Ok(Life::Finished),
            Call::Tagged(_) => self.try_next(None),
            Call::Shutdown | Call::Abort(_) => Err(shutting_down()),
            Call::Again | Call::EndOfBatch | Call::Write(..) => Ok(Life::Alive),
        };
        let life = step.unwrap_or_else(|error| {
            self.attempt = None;
            self.completer.take().fail(failure(&self.address, error));
            Life::Finished
        });
        if !matches!(life, Life::Alive) {
            self.disarm();
            self.cancel_lookup.take().map(|cancel| cancel());
        }
        life
    }
}

impl<Out> fmt::Display for Connector<Out> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a connect to {}", self.address)
    }
}

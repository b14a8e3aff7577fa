//! Pings, and giving up on a peer that has vanished.

use std::fmt;
use std::time::Duration;

use super::silence::{Silence, look_at};
use crate::time::Instant;
use crate::{Context, Error, ErrorKind, Handler, Result};

/// Pings a quiet peer, answers its pings, and aborts the channel with an [`ErrorKind::TimedOut`]
/// once the peer has been silent for the timeout. The handlers above see no ping or pong.
///
/// It pings after each interval in which either direction was quiet. Any byte from the peer is a
/// sign of life, and so is its taking part of a long transfer, behind which a ping would be stuck.
/// At the peer's end of input only the pings go on.
///
/// ```
/// # use std::time::Duration;
/// # use tickwire::{Pipeline, codec::Lines, handlers::Heartbeat, testing::TestChannel};
/// let mut channel = TestChannel::new(|p: Pipeline| {
///     p.codec(Lines::new(8192)).handler(Heartbeat::new("PING".into(), "PONG".into()))
/// });
/// channel.advance(Duration::from_secs(30));
/// assert_eq!(channel.take_sent(), ["PING\n", "PING\n"]);
/// assert!(channel.is_closed());
/// ```
#[must_use]
pub struct Heartbeat<In, Out = In> {
    ping: Box<dyn FnMut() -> Out>,
    sort: Box<dyn FnMut(In) -> Beat<In, Out>>,
    interval: Option<Duration>,
    quiet: Silence,
    dead: Silence,
    input_closed: bool,
}

/// What a message that has arrived is to a [`Heartbeat`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Beat<In, Out = In> {
    /// A ping, with its answer.
    Ping(Out),
    /// An answer, which goes no further.
    Pong,
    /// A message for the handlers above.
    Other(In),
}

impl<T: Clone + PartialEq + 'static> Heartbeat<T> {
    /// For a protocol whose `ping` and `pong` are fixed messages. If they are the same, nothing is
    /// answered, and each end needs a heartbeat of its own.
    pub fn new(ping: T, pong: T) -> Self {
        let sent = ping.clone();
        let sort = move |message| match message {
            _ if message == pong => Beat::Pong,
            _ if message == ping => Beat::Ping(pong.clone()),
            _ => Beat::Other(message),
        };
        Self::custom(move || sent.clone(), sort)
    }
}

impl<In: 'static, Out: 'static> Heartbeat<In, Out> {
    /// For any other protocol: `ping` makes each ping, and `sort` is given each message that
    /// arrives.
    pub fn custom(
        ping: impl FnMut() -> Out + 'static,
        sort: impl FnMut(In) -> Beat<In, Out> + 'static,
    ) -> Self {
        let dead = Silence::new(Duration::from_secs(30));
        let (ping, sort) = (Box::new(ping), Box::new(sort));
        let (interval, input_closed) = Default::default();
        Self { ping, sort, interval, quiet: dead, dead, input_closed }
    }

    /// How long the peer may be silent. 30 s by default.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { dead: Silence::new(timeout), ..self }
    }

    /// How long a quiet channel waits before each ping. A third of the timeout by default. Unless
    /// it is above zero and below the timeout, that is an error on the channel.
    pub fn interval(self, interval: Duration) -> Self {
        Self { interval: Some(interval), ..self }
    }

    fn look(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        if !ctx.is_open() {
            return Ok(());
        }
        let activity = ctx.activity();
        let last_sign_of_life = match self.input_closed {
            true => Instant::now(),
            false => activity.last_read.max(activity.last_delivery),
        };
        // The peer cannot have answered a ping that we were too held up to send.
        self.dead.due += self.quiet.delay().unwrap_or_default();
        if self.dead.has_rung(last_sign_of_life) {
            let message =
                format!("the peer has been silent for {:?} (Heartbeat)", self.dead.period);
            ctx.abort_with(Error::new(ErrorKind::TimedOut, message));
            return Ok(());
        }
        let is_quiet = self.quiet.has_rung(activity.last_read.min(activity.last_write));
        look_at(ctx, self.quiet.due.min(self.dead.due), Self::look);
        if is_quiet && ctx.flushed_bytes() == 0 && ctx.is_writable() {
            ctx.send((self.ping)());
        }
        Ok(())
    }
}

impl<In: 'static, Out: 'static> Handler for Heartbeat<In, Out> {
    type In = In;
    type Out = Out;

    fn active(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        let timeout = self.dead.period;
        let interval = self.interval.unwrap_or(timeout / 3);
        self.quiet = Silence::new(interval);
        self.dead.start("a heartbeat's timeout")?;
        self.quiet.start("a heartbeat's interval")?;
        if interval >= timeout {
            let message = format!(
                "a heartbeat's interval ({interval:?}) must be below its timeout ({timeout:?})"
            );
            return Err(Error::new(ErrorKind::InvalidInput, message));
        }
        self.look(ctx)
    }

    fn read(&mut self, ctx: &mut Context<Self>, message: In) -> Result<()> {
        match (self.sort)(message) {
            Beat::Other(message) => ctx.forward(message),
            Beat::Ping(answer) if ctx.is_writable() => ctx.send(answer),
            // The bytes that are waiting will show that we are alive.
            Beat::Ping(_) | Beat::Pong => {}
        }
        Ok(())
    }

    fn input_closed(&mut self, _: &mut Context<Self>) -> Result<()> {
        self.input_closed = true;
        Ok(())
    }
}

impl<In, Out> fmt::Debug for Heartbeat<In, Out> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Heartbeat").field("timeout", &self.dead.period).finish_non_exhaustive()
    }
}

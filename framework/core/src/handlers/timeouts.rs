//! Read and write timeouts.

use std::fmt;
use std::marker::PhantomData;
use std::time::Duration;

use super::silence::{Silence, look_at};
use crate::time::Instant;
use crate::{Context, Error, ErrorKind, Handler, Result};

/// Closes a channel on which no byte has arrived for a period.
///
/// The handlers above first get an [`ErrorKind::TimedOut`], and can write last words. The channel
/// closes even if they take the error. It stops watching at the peer's end of input.
///
/// ```
/// # use std::time::Duration;
/// # use tickwire::{Pipeline, handlers::ReadTimeout, testing::TestChannel};
/// let minute = Duration::from_secs(60);
/// let mut channel = TestChannel::new(|p: Pipeline| p.handler(ReadTimeout::new(minute)));
/// channel.advance(minute);
/// assert!(channel.is_closed());
/// ```
pub struct ReadTimeout<In, Out = In> {
    silence: Silence,
    input_closed: bool,
    passes: PhantomData<fn(In, Out)>,
}

/// Aborts a channel, with an [`ErrorKind::TimedOut`], whose flushed bytes have made no progress at
/// all for a period. A large write may take as long as it needs.
///
/// It sees the flushes of the stages above it, so it belongs next to the socket. Progress inside
/// the kernel is looked at four times a period, so a stall can take a quarter more to show.
pub struct WriteTimeout<In, Out = In> {
    silence: Silence,
    /// Since when there have been flushed bytes waiting.
    backlog_began: Instant,
    watching: bool,
    passes: PhantomData<fn(In, Out)>,
}

impl<In: 'static, Out: 'static> ReadTimeout<In, Out> {
    /// A zero `period` is an error on the channel.
    pub fn new(period: Duration) -> Self {
        Self { silence: Silence::new(period), input_closed: false, passes: PhantomData }
    }

    fn look(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        if self.input_closed || !ctx.is_open() {
            return Ok(());
        }
        if self.silence.has_rung(ctx.activity().last_read) {
            let period = self.silence.period;
            let message = format!("the peer has sent nothing for {period:?} (ReadTimeout)");
            ctx.forward_error(Error::new(ErrorKind::TimedOut, message));
            ctx.close();
        } else {
            look_at(ctx, self.silence.due, Self::look);
        }
        Ok(())
    }
}

impl<In: 'static, Out: 'static> Handler for ReadTimeout<In, Out> {
    type In = In;
    type Out = Out;

    fn active(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        self.silence.start("a read timeout")?;
        self.look(ctx)
    }

    fn input_closed(&mut self, _: &mut Context<Self>) -> Result<()> {
        self.input_closed = true;
        Ok(())
    }
}

impl<In: 'static, Out: 'static> WriteTimeout<In, Out> {
    /// A zero `period` is an error on the channel.
    pub fn new(period: Duration) -> Self {
        let (silence, backlog_began) = (Silence::new(period), Instant::ORIGIN);
        Self { silence, backlog_began, watching: false, passes: PhantomData }
    }

    /// Passes on an operation that flushes, and watches whatever the socket did not take.
    fn release(&mut self, ctx: &mut Context<Self>, pass_on: fn(&mut Context<Self>)) -> Result<()> {
        let had_backlog = ctx.flushed_bytes() > 0;
        pass_on(ctx);
        if ctx.flushed_bytes() > 0 && !(had_backlog && self.watching) {
            self.backlog_began = Instant::now();
            if !self.watching {
                return self.look(ctx);
            }
        }
        Ok(())
    }

    fn look(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        let (waiting, progress) = (ctx.flushed_bytes(), ctx.activity().last_write);
        self.watching = waiting > 0;
        if self.watching && self.silence.has_rung(progress.max(self.backlog_began)) {
            let period = self.silence.period;
            let message = format!(
                "the peer has taken none of {waiting} flushed bytes for {period:?} (WriteTimeout)"
            );
            ctx.abort_with(Error::new(ErrorKind::TimedOut, message));
        } else if self.watching {
            let next_look =
                Instant::now() + (self.silence.period / 4).max(Duration::from_millis(1));
            look_at(ctx, self.silence.due.min(next_look), Self::look);
        }
        Ok(())
    }
}

impl<In: 'static, Out: 'static> Handler for WriteTimeout<In, Out> {
    type In = In;
    type Out = Out;

    fn active(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        self.silence.start("a write timeout")?;
        self.look(ctx)
    }

    fn flush(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        self.release(ctx, |ctx| ctx.flush())
    }

    fn shutdown_output(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        self.release(ctx, |ctx| ctx.shutdown_output())
    }

    fn close(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        self.release(ctx, |ctx| ctx.close())
    }
}

impl<In, Out> fmt::Debug for ReadTimeout<In, Out> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ReadTimeout").field(&self.silence.period).finish()
    }
}

impl<In, Out> fmt::Debug for WriteTimeout<In, Out> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("WriteTimeout").field(&self.silence.period).finish()
    }
}

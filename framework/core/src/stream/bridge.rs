//! The loop's end of a stream: the handler at the top of its pipeline.

use std::mem::take;
use std::sync::Arc;

use bytes::Bytes;

use super::Stream;
use super::pipe::{Pipe, State, Waiter};
use super::silence::Silence;
use crate::channel::weight;
use crate::sync::atomic::Ordering;
use crate::{Context, Error, ErrorKind, Handler, Hold, Pipeline, Receipt, Result, platform};

struct Bridge {
    pipe: Arc<Pipe>,
    high_water: usize,
    is_offloaded: bool,
    give: Option<Box<dyn FnOnce(Stream)>>,
    /// Has a shutdown wait for the stream, while either direction is open.
    hold: Option<Hold>,
    input_closed: bool,
    output_shut: bool,
    paused: bool,
    silence: Silence,
}

impl Pipeline<'_> {
    /// Ends the pipeline in a [`Stream`], which `give` gets on the channel's loop.
    ///
    /// ```
    /// # use futures_util::AsyncReadExt;
    /// # use tickwire::{EventLoopGroup, Server, future};
    /// # let group = EventLoopGroup::new(1)?;
    /// let echo = Server::builder(&group).pipeline(|p| {
    ///     p.stream(|stream| {
    ///         let (reader, mut writer) = stream.split();
    ///         future::spawn(async move { futures_util::io::copy(reader, &mut writer).await });
    ///     })
    /// });
    /// # echo.bind("127.0.0.1:0").wait()?;
    /// # Ok::<(), tickwire::Error>(())
    /// ```
    pub fn stream(mut self, give: impl FnOnce(Stream) + 'static) -> Self {
        // As on a plain socket, a reader must get on while a writer waits, or the two could deadlock.
        self.core().never_throttle();
        let (high_water, is_offloaded) =
            (self.core().limits.high_water, self.core().principal().is_some());
        self.handler(Bridge {
            pipe: Arc::default(),
            high_water,
            is_offloaded,
            give: Some(Box::new(give)),
            hold: None,
            input_closed: false,
            output_shut: false,
            paused: false,
            silence: Silence::default(),
        })
    }
}

impl Bridge {
    /// Gives the channel what was written, if it has room or this is the `last` chance, and
    /// reads on if the reader has caught up.
    #[inline]
    fn pump(&mut self, ctx: &mut Context<Self>, last: bool) {
        let has_room = last || ctx.is_writable();
        let mut state = self.pipe.state.lock();
        state.bridge_called = false;
        let (resume, timeout) = (self.paused && !state.paused, state.new_silence_timeout.take());
        let (output, receipt, writer) = match has_room {
            true => (state.take_output(), state.receipt.take(), state.writer.take()),
            false => Default::default(),
        };
        if last {
            state.refusal.get_or_insert_with(|| closed("has been shut for writing"));
        }
        drop(state);
        if let Some(timeout) = timeout {
            self.silence.watch(ctx, timeout, Self::check_silence);
        }
        if resume {
            self.paused = false;
            ctx.resume_reading();
        }
        if !output.is_empty() || receipt.is_some() {
            self.silence.interrupt();
            ctx.write_with(output, receipt.unwrap_or(Receipt::UNWATCHED));
        }
        writer.wake();
    }

    fn check_silence(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        // A slow reader takes bytes from the kernel unseen. The stall timeout watches over that.
        if take(&mut self.pipe.state.lock().wrote_through)
            || (ctx.is_open() && !self.output_shut && !ctx.is_writable())
        {
            self.silence.interrupt();
        }
        self.silence.check()
    }

    /// Makes a `change` that any of the stream's tasks may be waiting for.
    fn announce(&self, change: impl FnOnce(&mut State)) {
        let mut state = self.pipe.state.lock();
        change(&mut state);
        // A grace does not register again, so it is woken only by what finishes it.
        let grace = state.grace.as_mut().filter(|_| self.pipe.ending.load(Ordering::Relaxed));
        let grace = grace.map(Waiter::take).unwrap_or_default();
        let waiters = [state.reader.take(), state.writer.take(), grace];
        drop(state);
        waiters.into_iter().for_each(Waiter::wake);
    }

    /// Ends both directions. Input that has arrived can still be read, and the first cause stays.
    fn end(&self, cause: &Error) {
        let mut unsent = None;
        self.announce(|state| {
            state.end_of_input.get_or_insert_with(|| Err(cause.clone()));
            state.refusal.get_or_insert_with(|| cause.clone());
            state.take_output();
            unsent = state.receipt.take();
            self.pipe.ending.store(true, Ordering::Release);
        });
        if let Some(receipt) = unsent {
            receipt.complete(Err(cause.clone()));
        }
    }

    fn release_if_finished(&mut self) {
        self.hold.take_if(|_| self.input_closed && self.output_shut);
    }
}

fn closed(how: &str) -> Error {
    Error::new(ErrorKind::Closed, format!("the stream {how}"))
}

impl Handler for Bridge {
    type In = Bytes;
    type Out = Bytes;

    fn active(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        ctx.keep_half_open();
        if let Some(give) = self.give.take() {
            give(Stream::new(self.pipe.clone(), ctx.channel(), self.is_offloaded));
        }
        Ok(())
    }

    #[inline]
    fn read(&mut self, ctx: &mut Context<Self>, bytes: Bytes) -> Result<()> {
        // A reader would take it for the end of the stream.
        if bytes.is_empty() {
            return Ok(());
        }
        self.silence.interrupt();
        let mut state = self.pipe.state.lock();
        state.unread += weight(&bytes);
        state.input.push_back(bytes);
        state.paused |= state.unread > self.high_water;
        let (pause, reader) = (state.paused && !self.paused, state.reader.take());
        drop(state);
        if pause {
            self.paused = true;
            ctx.pause_reading();
        }
        reader.wake();
        Ok(())
    }

    fn writability_changed(&mut self, ctx: &mut Context<Self>, writable: bool) -> Result<()> {
        if writable { self.flush(ctx) } else { Ok(()) }
    }

    fn input_closed(&mut self, _: &mut Context<Self>) -> Result<()> {
        self.input_closed = true;
        self.release_if_finished();
        self.announce(|state| _ = state.end_of_input.get_or_insert(Ok(())));
        Ok(())
    }

    fn shutting_down(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        let mut is_claimed = false;
        self.announce(|state| {
            (state.shutting_down, is_claimed) = (true, !state.unclaimed);
            self.pipe.ending.store(true, Ordering::Release);
        });
        self.hold = is_claimed.then(|| ctx.hold());
        self.release_if_finished();
        Ok(())
    }

    /// Passing it on closes the channel, which still sends what it can.
    fn error(&mut self, _: &mut Context<Self>, error: Error) -> Result<()> {
        let cause = error.clone();
        self.announce(|state| {
            state.end_of_input.get_or_insert_with(|| Err(cause.clone()));
            state.refusal.get_or_insert(cause);
        });
        Err(error)
    }

    fn removed(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        let refusal = ctx.channel().refusal();
        self.end(&refusal.unwrap_or_else(|| closed("has been removed from its pipeline")));
        Ok(())
    }

    #[inline]
    fn flush(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        self.pump(ctx, false);
        ctx.flush();
        Ok(())
    }

    fn shutdown_output(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        self.pump(ctx, true);
        self.output_shut = true;
        self.release_if_finished();
        ctx.shutdown_output();
        Ok(())
    }

    fn close(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        self.pump(ctx, true);
        ctx.close();
        Ok(())
    }
}

// A loop that ends abruptly tells no handler, and a task of another thread may be waiting.
impl Drop for Bridge {
    fn drop(&mut self) {
        if !platform::is_killed() {
            self.end(&Error::new(ErrorKind::Shutdown, "the stream's event loop has gone"));
        }
    }
}

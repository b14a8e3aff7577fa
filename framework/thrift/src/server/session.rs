//! One connection of a server: its queue of calls, the order of their replies, and its end.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::Poll;

use tickwire::handlers::IdleEvent;
use tickwire::sync::atomic::Ordering;
use tickwire::{Blame, Context, Error, Handler, Hold, Result, UserEvent, sometimes};

use super::Request;
use super::dispatch::{Dispatcher, Finished};
use super::router::Response;
use crate::farewell::Farewell;
use crate::transport::{Envelope, Flaw};
use crate::wire::MessageKind;

/// A connection is not read while this many of its calls, or of their bytes, wait to start.
const MAX_WAITING: usize = 64;
const MAX_WAITING_BYTES: usize = 256 << 10;

pub(super) struct Session {
    dispatcher: Arc<Dispatcher>,
    request: Option<Request>,
    /// With this, only the session decides when nothing is owed.
    _hold: Option<Hold>,
    waiting: VecDeque<Envelope>,
    /// The calls that have started and whose replies are unsent, in the order of their requests.
    running: VecDeque<Poll<Response>>,
    /// The number of the first of those.
    first_turn: u64,
    /// Whether a oneway call has come since it was last idle.
    has_oneway: bool,
    state: State,
}

enum State {
    Reading,
    Paused,
    /// It closes once the calls that it has read are answered.
    Ending(Option<Farewell>),
}

impl Session {
    pub(super) fn new(dispatcher: Arc<Dispatcher>) -> Self {
        let (request, _hold, waiting, running, first_turn, has_oneway) = Default::default();
        let state = State::Reading;
        Self { dispatcher, request, _hold, waiting, running, first_turn, has_oneway, state }
    }

    fn is_idle(&self) -> bool {
        self.waiting.is_empty() && self.running.is_empty()
    }

    fn is_full(&self) -> bool {
        self.waiting.len() >= MAX_WAITING
            || self.waiting.iter().map(Envelope::len).sum::<usize>() >= MAX_WAITING_BYTES
    }

    /// A peer that does not read its replies gets no more made.
    #[inline]
    fn may_start(&self, ctx: &Context<Self>) -> bool {
        self.running.len() < self.dispatcher.concurrent_calls && ctx.is_writable()
    }

    #[inline]
    fn start(&mut self, ctx: &mut Context<Self>, call: Envelope) {
        let request = self.request.get_or_insert_with(|| Request::blank(ctx.channel()));
        let turn = self.first_turn + self.running.len() as u64;
        match self.dispatcher.start(call, &mut self.waiting, request, turn) {
            Poll::Ready(Some(reply)) if self.running.is_empty() => self.reply(ctx, reply),
            Poll::Ready(None) => {}
            later => self.running.push_back(later),
        }
    }

    fn advance(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        // Replies that have waited for an earlier one could together pass `max_pending`.
        while let Some(done) = self.running.pop_front_if(|it| it.is_ready() && ctx.is_writable()) {
            self.first_turn += 1;
            if let Poll::Ready(Some(reply)) = done {
                self.reply(ctx, reply);
            }
        }
        while !self.waiting.is_empty()
            && self.may_start(ctx)
            && let Some(call) = self.waiting.pop_front()
        {
            self.start(ctx, call);
        }
        self.regulate(ctx)
    }

    #[inline]
    fn reply(&self, ctx: &mut Context<Self>, reply: Vec<u8>) {
        ctx.send(reply);
        if self.dispatcher.blocks_connections {
            // The next handler could keep it from the socket for any time.
            ctx.flush();
        }
    }

    fn regulate(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        match self.state {
            State::Reading if self.is_full() => {
                sometimes!("a Thrift server stops reading a connection");
                self.state = State::Paused;
                ctx.pause_reading();
            }
            State::Paused if !self.is_full() => {
                self.state = State::Reading;
                ctx.resume_reading();
            }
            State::Ending(_) if self.is_idle() && ctx.is_open() => {
                if let State::Ending(Some(farewell)) =
                    std::mem::replace(&mut self.state, State::Ending(None))
                {
                    ctx.write(farewell.encode(&self.dispatcher.router.encoding)?);
                }
                ctx.close();
            }
            _ => {}
        }
        Ok(())
    }

    fn end(&mut self, ctx: &mut Context<Self>, farewell: Option<Farewell>) -> Result<()> {
        if !matches!(self.state, State::Ending(_)) {
            self.state = State::Ending(farewell);
            ctx.pause_reading();
        }
        self.advance(ctx)
    }

    fn finish(&mut self, ctx: &mut Context<Self>, finished: Finished) -> Result<()> {
        let Finished { turn, response, unstarted } = finished;
        sometimes!(turn > self.first_turn, "a Thrift reply waits for an earlier one");
        self.running[(turn - self.first_turn) as usize] = Poll::Ready(response);
        unstarted.into_iter().rev().for_each(|call| self.waiting.push_front(call));
        self.advance(ctx)
    }
}

impl Handler for Session {
    type In = Result<Envelope, Box<Flaw>>;
    type Out = Vec<u8>;

    fn active(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        self._hold = Some(ctx.hold());
        match self.dispatcher.is_shutting_down.load(Ordering::Relaxed) {
            true => self.shutting_down(ctx),
            false => Ok(()),
        }
    }

    fn read(&mut self, ctx: &mut Context<Self>, message: Self::In) -> Result<()> {
        // Calls for workers wait until `read_complete`, so that those that arrive together go together.
        let is_next = self.dispatcher.workers.is_none() && self.waiting.is_empty();
        self.has_oneway = (self.has_oneway && !self.is_idle())
            || message.as_ref().is_ok_and(|call| call.kind == MessageKind::Oneway);
        match message {
            Ok(call) if is_next && self.may_start(ctx) => {
                self.start(ctx, call);
                Ok(())
            }
            Ok(call) => {
                self.waiting.push_back(call);
                self.regulate(ctx)
            }
            Err(flaw) => {
                tracing::warn!("closing the connection from {}: {}", ctx.peer_addr(), flaw.cause);
                self.end(ctx, Some(Farewell::BadInput(flaw)))
            }
        }
    }

    fn read_complete(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        self.advance(ctx)
    }

    fn writability_changed(&mut self, ctx: &mut Context<Self>, _: bool) -> Result<()> {
        self.advance(ctx)
    }

    fn user_event(&mut self, ctx: &mut Context<Self>, event: UserEvent) -> Result<()> {
        match event.downcast() {
            Ok(finished) => self.finish(ctx, finished),
            Err(event) if event.downcast_ref::<IdleEvent>().is_some() && self.is_idle() => {
                self.end(ctx, Some(Farewell::Idle))
            }
            Err(_) => Ok(()),
        }
    }

    fn input_closed(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        // Their caller has no reason to stay, so `drain_timeout` must not cut oneway calls off.
        if self.has_oneway {
            ctx.keep_half_open();
        }
        self.end(ctx, None)
    }

    fn shutting_down(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        sometimes!(!self.is_idle(), "a Thrift server shuts down with calls in progress");
        self.end(ctx, Some(Farewell::Shutdown))
    }

    /// Clients come and go, and a reset is nothing to warn of.
    fn error(&mut self, ctx: &mut Context<Self>, error: Error) -> Result<()> {
        if error.blame() != Blame::Peer {
            return Err(error);
        }
        tracing::debug!("{error}");
        ctx.close();
        Ok(())
    }
}

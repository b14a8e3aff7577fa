//! Running calls that do not end inside the callback that read them: on a worker, or as a future.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use tickwire::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use tickwire::time::Instant;
use tickwire::{buggify, future, sometimes};

use super::Request;
use super::processor::Later;
use super::router::{Progress, Response, Router};
use super::workers::Workers;
use crate::transport::Envelope;
use crate::wire::{ApplicationError, ApplicationErrorKind};

/// A worker starts no further call of a batch after this long, so that other connections get a turn.
const TURN: Duration = Duration::from_millis(1);

/// What all the connections of a server share.
pub(super) struct Dispatcher {
    pub(super) router: Arc<Router>,
    pub(super) workers: Option<Arc<Workers>>,
    /// Whether handlers may block the threads that serve connections.
    pub(super) blocks_connections: bool,
    pub(super) concurrent_calls: usize,
    pub(super) max_calls: usize,
    pub(super) in_progress: AtomicUsize,
    pub(super) is_shutting_down: AtomicBool,
}

/// The event that ends a dispatch.
pub(super) struct Finished {
    pub(super) turn: u64,
    pub(super) response: Response,
    /// The rest of its batch.
    pub(super) unstarted: VecDeque<Envelope>,
}

/// One dispatch, which counts against `max_calls` while this lives.
struct Errand {
    dispatcher: Arc<Dispatcher>,
    request: Request,
    turn: u64,
}

impl Dispatcher {
    /// Starts `call`, and returns its response if it has one at once. Otherwise
    /// a [`Finished`] for `turn` is fired on the channel later.
    ///
    /// If the `later` calls must wait for it anyway, a worker takes them too, which saves two wake-ups
    /// for each. It sends every reply but the last by itself, as soon as it has it.
    #[inline]
    pub(super) fn start(
        self: &Arc<Self>,
        call: Envelope,
        later: &mut VecDeque<Envelope>,
        request: &mut Request,
        turn: u64,
    ) -> Poll<Response> {
        let refusal = self.refusal();
        if let Some(workers) = self.workers.as_ref().filter(|_| refusal.is_none()) {
            let takes_all = self.concurrent_calls == 1 && !buggify!("a Thrift batch of one call");
            let rest = if takes_all { std::mem::take(later) } else { VecDeque::new() };
            let errand = Errand::new(self, request, turn);
            workers.submit(Box::new(move || errand.work_through(call, rest)));
            return Poll::Pending;
        }
        match self.begin(call, request, refusal) {
            Progress::Done(response) => Poll::Ready(response),
            Progress::Pending(future) => {
                Errand::new(self, request, turn).follow(future, VecDeque::new());
                Poll::Pending
            }
        }
    }

    fn refusal(&self) -> Option<ApplicationError> {
        let limit = self.max_calls;
        (self.in_progress.load(Ordering::Relaxed) >= limit).then(|| {
            let message = format!("the server is busy with {limit} calls (max_calls)");
            ApplicationError::new(ApplicationErrorKind::InternalError, message)
        })
    }

    /// Most async handlers never wait, and one poll here saves them a trip through the loop.
    #[inline]
    fn begin(
        &self,
        call: Envelope,
        request: &mut Request,
        refusal: Option<ApplicationError>,
    ) -> Progress {
        match self.router.begin(call, request, refusal) {
            Progress::Pending(mut future) => {
                match future.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
                    Poll::Ready(response) => Progress::Done(response),
                    Poll::Pending => Progress::Pending(future),
                }
            }
            done => done,
        }
    }
}

impl Errand {
    fn new(dispatcher: &Arc<Dispatcher>, request: &Request, turn: u64) -> Self {
        dispatcher.in_progress.fetch_add(1, Ordering::Relaxed);
        Self { dispatcher: dispatcher.clone(), request: request.clone(), turn }
    }

    fn work_through(mut self, mut call: Envelope, mut rest: VecDeque<Envelope>) {
        let end = Instant::now() + TURN;
        while self.request.channel.is_open() {
            let response = match self.dispatcher.begin(call, &mut self.request, None) {
                Progress::Done(response) => response,
                Progress::Pending(future) => return self.follow(future, rest),
            };
            let may_go_on = |_: &mut _| self.request.channel.is_writable() && Instant::now() < end;
            let Some(next) = rest.pop_front_if(may_go_on) else {
                sometimes!(!rest.is_empty(), "a Thrift worker hands back part of a batch");
                return self.finish(response, rest);
            };
            // A channel that refuses is no longer open.
            let _ = response.map(|reply| self.request.channel.send(reply));
            call = next;
        }
    }

    /// The future belongs to the loop and not to the channel: as a plain handler does, an async
    /// one runs to its end whatever becomes of the caller.
    fn follow(self, future: Later<Response>, unstarted: VecDeque<Envelope>) {
        drop(future::spawn(async move { self.finish(future.await, unstarted) }));
    }

    fn finish(self, response: Response, unstarted: VecDeque<Envelope>) {
        let (channel, turn) = (self.request.channel.clone(), self.turn);
        // First, or the connection's next call could be refused on account of this one.
        drop(self);
        channel.fire(Finished { turn, response, unstarted });
    }
}

impl Drop for Errand {
    fn drop(&mut self) {
        self.dispatcher.in_progress.fetch_sub(1, Ordering::Relaxed);
    }
}

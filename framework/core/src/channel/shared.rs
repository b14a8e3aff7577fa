//! What a channel's handles share with its loop. It is made when the first handle is.

use std::any::Any;
use std::io::IoSlice;
use std::sync::Arc;

use super::connection::FLUSH;
use super::{ChannelLimits, Control, Endpoints, Receipt, Role};
use crate::event_loop::{Call, Key, Local};
use crate::pipeline::Command;
use crate::sync::Mutex;
use crate::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use crate::{Completer, Error, ErrorKind, EventLoop, Promise, Result, sometimes};

pub(crate) struct Shared {
    pub(crate) endpoints: Endpoints,
    pub(crate) event_loop: EventLoop,
    key: Key,
    pub(crate) limits: Arc<ChannelLimits>,
    /// The weight of the writes that are between threads, and the bytes in the loop's queue. It is
    /// one number, so that a write on its way from one to the other counts exactly once.
    pending: AtomicUsize,
    /// The part of `pending` that has reached the loop. Only the loop touches it.
    queued: AtomicU64,
    /// The part of `pending` that offloaded stages have passed on, and which is counted again there.
    pub(crate) counted_twice: AtomicUsize,
    /// Any thread sets this. Only the loop clears it, and then tells the handlers.
    pub(super) unwritable: AtomicBool,
    pub(super) holds: AtomicUsize,
    /// The input was cut short. The end of input that follows orders it, so loom need not see it.
    pub(super) truncated: std::sync::atomic::AtomicBool,
    refusing: AtomicBool,
    /// After one write past the hard cap, every later one fails too.
    overflowed: AtomicBool,
    /// A write past the hard cap fails alone instead.
    of_datagrams: bool,
    state: Mutex<State>,
    pub(super) closed: Promise<()>,
}

#[derive(Default)]
struct State {
    /// How it was ended. Most closes see no late write, so the error is made only for one.
    ending: Option<&'static str>,
    overflow: Option<Error>,
    failure: Option<Error>,
    attributes: Vec<Box<dyn Any + Send>>,
}

/// Completes a channel's `closed` promise when dropped. Offloaded handlers hold it back.
pub(crate) struct ClosedGuard {
    pub(crate) shared: Arc<Shared>,
    completer: Completer<()>,
}

impl ClosedGuard {
    pub(super) fn new(
        endpoints: Endpoints,
        event_loop: EventLoop,
        key: Key,
        limits: Arc<ChannelLimits>,
        role: Role,
    ) -> Self {
        let (completer, closed) = Promise::committed(event_loop.inbox());
        let (pending, queued, holds, unwritable, refusing, overflowed, state) = Default::default();
        let shared = Arc::new(Shared {
            endpoints,
            event_loop,
            key,
            limits,
            pending,
            queued,
            counted_twice: AtomicUsize::new(0),
            unwritable,
            holds,
            truncated: false.into(),
            refusing,
            overflowed,
            of_datagrams: role == Role::Datagrams,
            state,
            closed,
        });
        Self { shared, completer }
    }
}

impl Drop for ClosedGuard {
    fn drop(&mut self) {
        let state = self.shared.state.lock();
        let outcome = state.failure.clone().map_or(Ok(()), Err);
        drop(state);
        self.completer.take().complete(outcome);
    }
}

impl Shared {
    /// Counts a write that is about to cross threads. Past the hard cap it closes a stream.
    #[inline]
    pub(crate) fn admit(&self, weight: usize) -> Result<()> {
        if self.of_datagrams && self.is_past_cap(0) {
            return Err(self.shed_datagram());
        }
        let pending = self.pending.fetch_add(weight, Ordering::SeqCst);
        let is_over = (pending > self.limits.max_pending && self.is_past_cap(weight))
            || self.overflowed.load(Ordering::Relaxed);
        if is_over && !self.of_datagrams {
            sometimes!("a write from another thread passes the hard cap");
            self.overflowed.store(true, Ordering::Relaxed);
            let overflow = self.limits.overflow();
            self.state.lock().overflow = Some(overflow.clone());
            self.refuse("closed");
            self.withdraw(weight);
            self.control(Control::Close(Some(overflow.clone())));
            return Err(overflow);
        }
        if pending + weight > self.limits.high_water {
            self.unwritable.store(true, Ordering::Relaxed);
        }
        Ok(())
    }

    /// Whether the writes ahead of one that counts for `own` are past the hard cap.
    fn is_past_cap(&self, own: usize) -> bool {
        // In this order, since a write leaves `pending` first.
        let spare = own + self.counted_twice.load(Ordering::SeqCst);
        self.pending().saturating_sub(spare) > self.limits.max_pending
    }

    /// An offloaded handler has no other way to learn of a write that it does not watch.
    #[cold]
    fn shed_datagram(&self) -> Error {
        let overflow = self.limits.overflow();
        if !self.overflowed.swap(true, Ordering::Relaxed) {
            tracing::warn!(channel = %self.endpoints.id, "{} drops datagrams from other threads: {overflow}", self.endpoints);
        }
        overflow
    }

    /// As [`admit`](Self::admit), for a handle, which may not write once a close has begun.
    #[inline]
    pub(super) fn admit_while_open(&self, weight: usize) -> Result<()> {
        self.check_open()?;
        self.admit(weight)?;
        // A close refuses first and then looks at the count, so one of the two sees the other.
        self.check_open().inspect_err(|_| {
            sometimes!("a write loses a race with a close");
            self.withdraw(weight);
            self.control(Control::Settle);
        })
    }

    /// Takes back what was admitted, and will never arrive.
    pub(crate) fn withdraw(&self, weight: usize) {
        self.pending.fetch_sub(weight, Ordering::SeqCst);
    }

    /// On the loop, counts an admitted write as queued, until the loop next publishes its queue.
    #[inline]
    pub(crate) fn arrived(&self, weight: usize) {
        self.queued.poke(self.queued.peek() + weight as u64);
    }

    #[inline]
    pub(super) fn publish_queue(&self, queued: usize) {
        let before = self.queued.peek() as usize;
        if queued != before {
            self.queued.poke(queued as u64);
            self.pending.fetch_add(queued.wrapping_sub(before), Ordering::SeqCst);
        }
    }

    /// For the loop alone.
    pub(super) fn in_flight(&self) -> usize {
        self.pending() - self.queued.peek() as usize
    }

    pub(super) fn pending(&self) -> usize {
        self.pending.load(Ordering::SeqCst)
    }

    pub(crate) fn is_writable(&self) -> bool {
        !self.unwritable.load(Ordering::Relaxed) && self.is_open()
    }

    #[inline]
    pub(super) fn is_open(&self) -> bool {
        !self.refusing.load(Ordering::SeqCst)
    }

    #[inline]
    pub(crate) fn check_open(&self) -> Result<()> {
        match self.is_open() {
            true => Ok(()),
            false => Err(self.refusal()),
        }
    }

    /// The error of a write that has passed the hard cap between threads, and so cut the stream.
    pub(super) fn overflow(&self) -> Option<Error> {
        self.overflowed.load(Ordering::Relaxed).then(|| self.state.lock().overflow.clone())?
    }

    /// Why writes fail, once they do.
    pub(crate) fn refusal(&self) -> Error {
        let state = self.state.lock();
        let (cause, ending) =
            (state.failure.clone().or_else(|| state.overflow.clone()), state.ending);
        drop(state);
        let orderly = || ending.map(|how| self.endpoints.closed(how));
        cause.or_else(orderly).unwrap_or_else(|| self.event_loop.inbox().gone())
    }

    /// Makes every later write through a handle fail. The first ending stays.
    pub(super) fn refuse(&self, how: &'static str) {
        self.state.lock().ending.get_or_insert(how);
        self.refusing.store(true, Ordering::SeqCst);
    }

    pub(super) fn record_failure(&self, failure: Error) {
        self.state.lock().failure = Some(failure);
    }

    pub(crate) fn control(&self, control: Control) {
        let key = self.key;
        self.event_loop.inbox().push(move || {
            Local::of_task().offer(key, control);
        });
    }

    /// Flushes from the application's end: on its loop at the end of the batch, ahead of any tasks.
    #[inline]
    pub(crate) fn flush_soon(&self) {
        match Local::behind(self.event_loop.inbox()) {
            Some(local) => local.defer(self.key, FLUSH),
            None => self.control(Control::Command(Command::Flush)),
        }
    }

    /// Flushes inside this call, if the caller is on its loop and not in one of its callbacks.
    pub(crate) fn try_flush_now(&self) {
        if let Some(local) = Local::behind(self.event_loop.inbox()) {
            local.drive(self.key, Call::Tagged(FLUSH));
        }
    }

    /// Sends a prefix of `parts` inside this call and past its only stage, and returns its length.
    /// That is zero unless the caller is on its loop, and no other stage or queued byte is in the way.
    pub(crate) fn try_write_now(&self, parts: &[IoSlice<'_>]) -> usize {
        let mut written = 0;
        if let Some(local) = Local::behind(self.event_loop.inbox()) {
            local.drive(self.key, Call::Write(parts, &mut written));
        }
        written
    }

    /// Offers `request` to the channel, from a task of its loop. Hands it back if nothing took it.
    #[inline]
    pub(crate) fn deliver<R: 'static>(&self, request: R) -> Option<R> {
        Local::of_task().offer(self.key, request)
    }

    /// Fails a write that no stage took: the channel has closed, or an edit has removed its type.
    #[cold]
    pub(crate) fn turn_away(&self, receipt: Receipt) {
        let cause = self.check_open().err().unwrap_or_else(|| {
            let message = "no stage of the pipeline accepts this handle's messages any more";
            let error = Error::new(ErrorKind::InvalidInput, message);
            self.control(Control::Close(Some(error.clone())));
            error
        });
        if !receipt.is_watched() {
            tracing::info!(channel = %self.endpoints.id, "{} dropped a write: {cause}", self.endpoints);
        }
        receipt.complete(Err(cause));
    }

    pub(crate) fn attribute<A: Any + Clone>(&self) -> Option<A> {
        self.state.lock().attributes.iter().find_map(|value| value.downcast_ref()).cloned()
    }

    /// Stores `new`, or nothing, as the attribute of its type, and returns the one before.
    pub(crate) fn replace_attribute<A: Any + Send>(&self, new: Option<A>) -> Option<A> {
        let attributes = &mut self.state.lock().attributes;
        let old = attributes.extract_if(.., |value| value.is::<A>()).next();
        attributes.extend(new.map(|value| Box::new(value) as Box<dyn Any + Send>));
        old?.downcast().ok().map(|value| *value)
    }
}

//! A channel's state on its loop, and its way from open to closed.

use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;

use super::activity::Tracker;
use super::jobs::Jobs;
use super::outgoing::{Buffers, Outgoing};
use super::{ChannelLimits, ClosedGuard, Control, Endpoints, Hold, Shared};
use crate::event_loop::{Key, Local};
use crate::pipeline::{Edits, StageId};
use crate::platform::{self, with_thread_state};
use crate::sync::atomic::Ordering;
use crate::time::WheelKey;
use crate::{Completer, Error, ErrorKind};

/// What every stage is lent. Servers hold many idle channels, so what most never need is in
/// [`Extras`].
pub(crate) struct Core {
    pub(crate) local: Rc<Local>,
    pub(crate) key: Key,
    pub(crate) endpoints: Endpoints,
    pub(crate) limits: Arc<ChannelLimits>,
    pub(super) buffers: Rc<Buffers>,
    pub(super) outgoing: Option<Box<Outgoing>>,
    pub(super) extras: Option<Box<Extras>>,
    pub(super) role: Role,
    pub(crate) phase: Phase,
    halts: u8,
    stages: u32,
    /// Something was read or sent, so the end of the batch has work to do.
    pub(crate) batch_open: bool,
    /// Something was sent, and not yet flushed.
    pub(super) sent: bool,
    /// A handle has sent something in this batch.
    pub(crate) sent_from_tail: bool,
    /// A decoder was stopped, and may hold whole frames.
    pub(crate) undecoded: bool,
    pub(super) writable: bool,
    /// Changes of `writable` that the handlers have yet to hear.
    pub(super) writability_changes: u32,
    /// Further writes fail.
    pub(super) output_shut: bool,
    half_open: bool,
    /// The peer's end of input has passed every handler.
    input_ended: bool,
    shutting_down: bool,
    pub(super) tracks_activity: bool,
    /// Unsent bytes were discarded, which the peer must not mistake for the end of the stream.
    pub(super) reset: bool,
    /// A close that waits for writes from other threads, and the stage that it starts below.
    close_from: Option<StageId>,
}

#[derive(Default)]
pub(crate) struct Extras {
    pub(super) guard: Option<Arc<ClosedGuard>>,
    pub(super) failure: Option<Error>,
    pub(super) errors: VecDeque<Error>,
    pub(super) refusal_reported: bool,
    pub(super) jobs: Jobs,
    pub(crate) edits: Edits,
    pub(super) activity: Tracker,
    pub(super) when_writable: Vec<Completer<()>>,
    /// One for each offload that has stopped its input until this channel would read.
    pub(super) when_unthrottled: Vec<Box<dyn FnOnce() + Send>>,

    pub(super) drain_deadline: Option<WheelKey>,
    pub(super) socket_check: Option<WheelKey>,
    /// How many offloaded stages have a full backlog.
    pub(crate) full_backlogs: u32,
    /// How many errors have left these offloaded stages, and are not known to be taken.
    errors_in_doubt: u32,
    /// How often a close has been asked for, so that an offload can tell which side asked.
    pub(crate) close_requests: u32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    /// It stops reading while its peer does not.
    Accepted,
    /// It keeps reading, so that two of ours cannot deadlock.
    Connected,
    /// It stops reading while it cannot send, and a write that does not fit costs only itself.
    Datagrams,
    /// It runs offloaded stages for a channel of another loop, which makes the decisions.
    Offloaded,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Phase {
    Open,
    /// A close is on its way to the socket. Handlers can still write ahead of it.
    Closing,
    /// The socket is sending what is left.
    Draining,
    Closed,
}

/// A reason not to deliver input.
#[derive(Clone, Copy)]
#[repr(u8)]
pub(crate) enum Halt {
    Paused = 1,
    Throttled = 2,
    Backlogged = 4,
    Editing = 8,
    Closing = 16,
    /// An error has left offloaded stages, and may yet close the channel.
    InDoubt = 32,
    /// A shutdown waits only for the input that offloaded stages have been given.
    Finishing = 64,
}

impl Core {
    pub(crate) fn new(
        local: Rc<Local>,
        key: Key,
        endpoints: Endpoints,
        limits: Arc<ChannelLimits>,
        role: Role,
    ) -> Self {
        Self {
            local,
            key,
            endpoints,
            limits,
            buffers: with_thread_state(|state| state.get()),
            outgoing: None,
            extras: None,
            role,
            phase: Phase::Open,
            halts: 0,
            stages: 0,
            batch_open: false,
            sent: false,
            sent_from_tail: false,
            undecoded: false,
            writable: true,
            writability_changes: 0,
            output_shut: false,
            half_open: false,
            input_ended: false,
            shutting_down: false,
            tracks_activity: false,
            reset: false,
            close_from: None,
        }
    }

    /// The state for stages that run on `local` for the channel of `guard`.
    pub(crate) fn offloaded(local: Rc<Local>, key: Key, guard: Arc<ClosedGuard>) -> Self {
        let (endpoints, limits) = (guard.shared.endpoints, guard.shared.limits.clone());
        let mut core = Self::new(local, key, endpoints, limits, Role::Offloaded);
        core.extras().guard = Some(guard);
        core
    }

    pub(crate) fn extras(&mut self) -> &mut Extras {
        self.extras.get_or_insert_default()
    }

    pub(crate) fn new_stage_id(&mut self) -> StageId {
        self.stages = self.stages.wrapping_add(1);
        StageId::nth(self.stages)
    }

    pub(crate) fn closed_guard(&mut self) -> &Arc<ClosedGuard> {
        if self.existing_shared().is_none() {
            let (event_loop, limits) = (self.local.event_loop.clone(), self.limits.clone());
            let guard = ClosedGuard::new(self.endpoints, event_loop, self.key, limits, self.role);
            guard.shared.unwritable.store(!self.writable, Ordering::Relaxed);
            self.extras().guard = Some(Arc::new(guard));
            self.publish_end();
        }
        self.extras().guard.as_ref().expect("it was just made")
    }

    pub(crate) fn shared(&mut self) -> &Arc<Shared> {
        &self.closed_guard().shared
    }

    #[inline]
    pub(crate) fn existing_shared(&self) -> Option<&Arc<Shared>> {
        Some(&self.extras.as_ref()?.guard.as_ref()?.shared)
    }

    pub(crate) fn is_accepted(&self) -> bool {
        self.role == Role::Accepted
    }

    /// The real channel, if this only runs offloaded stages for it.
    pub(crate) fn principal(&self) -> Option<&Arc<Shared>> {
        self.existing_shared().filter(|_| self.role == Role::Offloaded)
    }

    #[inline]
    pub(crate) fn may_read(&self) -> bool {
        self.halts == 0
    }

    #[inline]
    pub(crate) fn is_halted_by(&self, halt: Halt) -> bool {
        self.halts & halt as u8 != 0
    }

    pub(super) fn is_halted_only_by(&self, halt: Halt) -> bool {
        self.halts == halt as u8
    }

    pub(crate) fn set_halt(&mut self, halt: Halt, on: bool) {
        if !self.may_read() {
            // The time until now was not the peer's silence.
            self.note_read();
        }
        self.halts = if on { self.halts | halt as u8 } else { self.halts & !(halt as u8) };
    }

    pub(crate) fn pause(&mut self, paused: bool) {
        match self.principal() {
            Some(channel) => channel.control(Control::Pause(paused)),
            None => self.set_halt(Halt::Paused, paused),
        }
    }

    pub(crate) fn keep_half_open(&mut self) {
        match self.principal() {
            Some(channel) => channel.control(Control::KeepHalfOpen),
            None => self.half_open = true,
        }
        if self.phase == Phase::Open
            && !self.is_ending_with_peer()
            && let Some(deadline) = self.extras.as_mut().and_then(|e| e.drain_deadline.take())
        {
            self.local.remove_alarm(deadline);
        }
    }

    /// Counts an error that leaves offloaded stages, or takes one off that a handler has taken.
    pub(crate) fn set_in_doubt(&mut self, one_more: bool) {
        let count = &mut self.extras().errors_in_doubt;
        *count = if one_more { *count + 1 } else { count.saturating_sub(1) };
        let any = *count > 0;
        self.set_halt(Halt::InDoubt, any);
    }

    pub(crate) fn end_input(&mut self) {
        self.input_ended = true;
    }

    pub(crate) fn begin_shutdown(&mut self) {
        self.shutting_down = true;
    }

    /// Whether the peer has finished, and nothing asks to stay open beyond what is owed.
    #[inline]
    pub(super) fn is_ending_with_peer(&self) -> bool {
        self.input_ended && (!self.half_open || self.output_shut)
    }

    /// Queues an error for the handlers, from the socket's end.
    pub(crate) fn report(&mut self, error: Error) {
        self.extras().errors.push_back(error);
    }

    /// Begins to close, and says whether the close can set off now. If not, it starts below `from`
    /// once the writes that are between threads have arrived.
    pub(crate) fn begin_close(&mut self, from: StageId) -> bool {
        self.count_close_request();
        if self.role == Role::Offloaded {
            self.set_halt(Halt::Closing, true);
            return true;
        }
        if self.phase >= Phase::Draining {
            return false;
        }
        self.enter(Phase::Closing);
        let clear = self.in_flight() == 0;
        if !clear {
            self.close_from.get_or_insert(from);
        }
        clear
    }

    /// Closes from the application's end, draining what is queued. The first `failure` is kept.
    pub(crate) fn close(&mut self, failure: Option<Error>) {
        self.count_close_request();
        if let Some(channel) = self.principal() {
            channel.control(Control::Close(failure));
            return self.set_halt(Halt::Closing, true);
        }
        if self.phase == Phase::Open {
            self.record(failure);
            self.enter(Phase::Closing);
            self.close_from = Some(StageId::TAIL);
        } else if self.phase != Phase::Closed {
            // A write that comes too late does not make a failure of an orderly close.
            self.record(failure.filter(|failure| failure.kind() != ErrorKind::Closed));
            self.publish_end();
        }
    }

    fn count_close_request(&mut self) {
        if let Some(extras) = &mut self.extras {
            extras.close_requests = extras.close_requests.wrapping_add(1);
        }
    }

    /// Closes now, with a reset. The handlers hear of a `failure`.
    pub(crate) fn abort(&mut self, failure: Option<Error>) {
        match self.principal() {
            Some(channel) => {
                channel.control(Control::Abort(failure));
                self.set_halt(Halt::Closing, true);
            }
            None => {
                self.reset |= failure.is_none();
                self.terminate(failure);
            }
        }
    }

    /// Ends the channel, discarding what is unsent. The handlers hear of a `failure`.
    pub(crate) fn terminate(&mut self, failure: Option<Error>) {
        if self.phase == Phase::Closed {
            return;
        }
        if let Some(failure) = &failure {
            self.report(failure.clone());
        }
        self.record(failure);
        self.enter(Phase::Closed);
        self.discard_writes();
    }

    pub(super) fn record(&mut self, failure: Option<Error>) {
        if let Some(failure) = failure {
            self.extras().failure.get_or_insert(failure);
        }
    }

    pub(super) fn enter(&mut self, phase: Phase) {
        self.phase = self.phase.max(phase);
        self.output_shut |= phase >= Phase::Draining;
        self.set_halt(Halt::Closing, true);
        self.publish_end();
    }

    /// The stage below which a close should set off now, if one should.
    #[inline]
    pub(super) fn due_close(&mut self) -> Option<StageId> {
        let finishing = self.shutting_down || self.is_ending_with_peer();
        if finishing && self.phase == Phase::Open && !self.owes() {
            self.finish();
        }
        self.close_from.filter(|_| self.in_flight() == 0)?;
        self.close_from.take()
    }

    /// Closes a channel that owes nothing. Nothing follows an end of input, but requests do follow
    /// the notice of a shutdown, and offloaded stages may have yet to say what they owe for those.
    #[cold]
    fn finish(&mut self) {
        let offloads = self.extras.as_ref().is_some_and(|e| e.edits.has_offloaded_stages());
        if self.input_ended || !offloads || self.is_halted_by(Halt::Finishing) {
            return self.close(None);
        }
        self.set_halt(Halt::Finishing, true);
        let shared = self.shared();
        shared.control(Control::AwaitInput(Hold::new(shared.clone())));
    }

    /// Whether a reply may still come: from a task, a timer, a future or another thread.
    pub(super) fn owes(&self) -> bool {
        let held = |shared: &Arc<Shared>| shared.holds.load(Ordering::Acquire) > 0;
        self.extras.as_ref().is_some_and(|extras| extras.jobs.owes())
            || self.existing_shared().is_some_and(held)
            || self.in_flight() > 0
    }

    pub(super) fn in_flight(&self) -> usize {
        self.existing_shared().map_or(0, |shared| shared.in_flight())
    }

    pub(super) fn failure(&self) -> Option<Error> {
        self.extras.as_ref()?.failure.clone()
    }

    /// Why an operation fails once the channel has begun to close.
    pub(crate) fn refusal(&self) -> Error {
        self.failure().unwrap_or_else(|| self.endpoints.closed(self.ending()))
    }

    fn ending(&self) -> &'static str {
        match () {
            () if self.reset => "aborted",
            () if self.phase == Phase::Open => "shut for writing",
            () if self.is_ending_with_peer() => "closed by the peer",
            () if self.shutting_down => "closed by a shutdown",
            () => "closed",
        }
    }

    /// Tells the handles, once they can write no more.
    pub(super) fn publish_end(&mut self) {
        let over = self.phase != Phase::Open || self.output_shut || self.failure().is_some();
        let Some(shared) = self.existing_shared().filter(|_| over) else { return };
        if self.role == Role::Offloaded {
            return;
        }
        if let Some(failure) = self.failure() {
            shared.record_failure(failure);
        }
        if shared.is_open() {
            shared.refuse(self.ending());
        }
        for waiter in std::mem::take(&mut self.extras().when_writable) {
            waiter.fail(self.refusal());
        }
    }
}

impl Drop for Core {
    fn drop(&mut self) {
        if self.extras.is_none() {
            return;
        }
        if self.phase != Phase::Closed {
            // The loop has gone from under it, or a destructor has panicked.
            let inbox = self.local.inbox();
            let gone = platform::is_killed() || inbox.is_closed();
            self.terminate(Some(if gone {
                inbox.gone()
            } else {
                self.endpoints.closed("dropped")
            }));
        }
        self.cancel_jobs(None);
        let extras = self.extras();
        for alarm in [extras.drain_deadline, extras.socket_check].into_iter().flatten() {
            self.local.remove_alarm(alarm);
        }
    }
}

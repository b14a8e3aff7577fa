//! A channel's way from open to closed.

use std::sync::Arc;

use super::{Core, Halt, Phase, Role};
use crate::channel::{Control, Hold, Shared};
use crate::pipeline::StageId;
use crate::platform;
use crate::sync::atomic::Ordering;
use crate::{Error, ErrorKind, sometimes};

impl Core {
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

    pub(crate) fn end_input(&mut self) {
        self.input_ended = true;
    }

    pub(crate) fn begin_shutdown(&mut self) {
        self.shutting_down = true;
    }

    /// Whether the peer has finished, and nothing asks to stay open beyond what is owed.
    #[inline]
    pub(in crate::channel) fn is_ending_with_peer(&self) -> bool {
        self.input_ended && (!self.half_open || self.output_shut)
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
            sometimes!("a close waits for writes from other threads");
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
        // Word of an overflow between threads may still be on its way here.
        let overflow = self.existing_shared().and_then(|shared| shared.overflow());
        self.record(failure.or(overflow));
        self.enter(Phase::Closed);
        self.discard_writes();
    }

    pub(in crate::channel) fn record(&mut self, failure: Option<Error>) {
        if let Some(failure) = failure {
            self.extras().failure.get_or_insert(failure);
        }
    }

    pub(in crate::channel) fn enter(&mut self, phase: Phase) {
        self.phase = self.phase.max(phase);
        self.output_shut |= phase >= Phase::Draining;
        self.set_halt(Halt::Closing, true);
        self.publish_end();
    }

    /// The stage below which a close should set off now, if one should.
    #[inline]
    pub(in crate::channel) fn due_close(&mut self) -> Option<StageId> {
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
        sometimes!("a shutdown waits to hear what offloaded stages owe");
        self.set_halt(Halt::Finishing, true);
        let shared = self.shared();
        shared.control(Control::AwaitInput(Hold::new(shared.clone())));
    }

    /// Whether a reply may still come: from a task, a timer, a future or another thread.
    pub(in crate::channel) fn owes(&self) -> bool {
        let held = |shared: &Arc<Shared>| shared.holds.load(Ordering::Acquire) > 0;
        self.extras.as_ref().is_some_and(|extras| extras.jobs.owes())
            || self.existing_shared().is_some_and(held)
            || self.in_flight() > 0
    }

    pub(in crate::channel) fn in_flight(&self) -> usize {
        self.existing_shared().map_or(0, |shared| shared.in_flight())
    }

    pub(in crate::channel) fn failure(&self) -> Option<Error> {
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
    pub(in crate::channel) fn publish_end(&mut self) {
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

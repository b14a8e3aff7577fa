//! A channel's state on its loop.

mod ending;
mod opening;

use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;

use opening::Opening;
pub(crate) use opening::WaitingConnect;

use super::activity::Tracker;
use super::jobs::Jobs;
use super::outgoing::{Buffers, Outgoing};
use super::{ChannelLimits, ClosedGuard, Control, Endpoints, Shared};
use crate::event_loop::{Counters, Key, Local};
use crate::pipeline::{Edits, StageId};
use crate::platform::with_thread_state;
use crate::sync::atomic::Ordering;
use crate::time::WheelKey;
use crate::{Completer, Error};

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
    opening: Option<Box<Opening>>,
    pub(super) activity: Tracker,
    pub(super) when_writable: Vec<Completer<()>>,
    /// One for each offload that has stopped its input until this channel would read.
    pub(super) when_unthrottled: Vec<Box<dyn FnOnce() + Send>>,
    pub(super) drain_deadline: Option<WheelKey>,
    pub(super) socket_check: Option<WheelKey>,
    /// How many offloaded stages have a full backlog.
    pub(crate) full_backlogs: u32,
    /// How many errors have crossed to the other loop, and are not known to be taken.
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
    /// What the decoders hold came before TLS, and must not be delivered after it was asked for.
    #[cfg(feature = "tls")]
    StartingTls = 128,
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
        let (endpoints, limits) = (guard.shared.endpoints.clone(), guard.shared.limits.clone());
        let mut core = Self::new(local, key, endpoints, limits, Role::Offloaded);
        core.extras().guard = Some(guard);
        core
    }

    #[inline(always)]
    pub(crate) fn counters(&self) -> &Counters {
        self.local.event_loop.counters()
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
            let guard =
                ClosedGuard::new(self.endpoints.clone(), event_loop, self.key, limits, self.role);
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

    /// Goes on reading while the peer does not, for an application that bounds its own output.
    pub(crate) fn never_throttle(&mut self) {
        if self.is_accepted() {
            self.role = Role::Connected;
        }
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

    /// Counts an error that enters or leaves offloaded stages, or takes one off that a handler has taken.
    pub(crate) fn set_in_doubt(&mut self, one_more: bool) {
        let count = &mut self.extras().errors_in_doubt;
        *count = if one_more { *count + 1 } else { count.saturating_sub(1) };
        let any = *count > 0;
        self.set_halt(Halt::InDoubt, any);
    }

    /// Queues an error for the handlers, from the socket's end.
    pub(crate) fn report(&mut self, error: Error) {
        self.extras().errors.push_back(error);
    }
}

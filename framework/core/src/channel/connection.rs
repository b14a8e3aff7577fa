//! The driver that runs one channel.
//!
//! Callbacks only note what they want in the [`Core`]. Once they have all returned, `settle`
//! carries it out, so nothing is ever re-entered.

use std::any::Any;
use std::fmt;
use std::io::IoSlice;

use super::{Core, Halt, Hold, Phase, Role};
use crate::event_loop::{Call, Driver, Life};
use crate::pipeline::{Command, Down, Edit, Event, Inbound, Link, StageId, UserEvent, Visit};
use crate::platform::Readiness;
use crate::time::Instant;
use crate::{Completer, Error, ErrorKind, buggify, sometimes};

/// Handlers can keep one another busy for ever. After this many events, other channels get a turn.
const EVENTS_PER_TURN: usize = 256;

const DRAIN_DEADLINE: u64 = u64::MAX;
pub(super) const SOCKET_CHECK: u64 = u64::MAX - 1;
pub(super) const FLUSH: u64 = u64::MAX - 2;

/// The bottom of a pipeline: a socket, or the way back from offloaded stages.
pub(crate) trait Transport: Down<Self::Out> + 'static {
    type In: 'static;
    type Out: 'static;

    /// The most reads, of up to 64 KiB, that one channel makes in a turn.
    const READS_PER_TURN: usize = 4;

    /// Starts a run of the driver, with the readiness that the poller reported, if any.
    fn wake(&mut self, _: &mut Core, _: Readiness) {}

    /// The next input, if there is any now.
    fn receive(&mut self, _: &mut Core) -> Option<Inbound<Self::In>> {
        None
    }

    /// Is given input from another loop, and hands it back if it is to be delivered now.
    fn admit(&mut self, _: &mut Core, input: Inbound<Self::In>) -> Option<Inbound<Self::In>> {
        Some(input)
    }

    /// Sends what it can of `parts` with no copy, if nothing is queued, and says how much.
    fn write_through(&mut self, _: &mut Core, _parts: &[IoSlice<'_>]) -> usize {
        0
    }

    /// Whether it could get further without waiting for the poller.
    fn has_work(&self, _: &Core) -> bool {
        false
    }

    /// Acts on the core's state, after the handlers have. `checking` says that its alarm has rung.
    fn sync(&mut self, _: &mut Core, _checking: bool) {}

    /// Its last call.
    fn close(&mut self, _: &Core) {}
}

/// What a handle asks of its channel, other than to write.
pub(crate) enum Control {
    /// Send this down from the application's end.
    Command(Command),
    Close(Option<Error>),
    Abort(Option<Error>),
    Pause(bool),
    KeepHalfOpen,
    Fire(UserEvent),
    Edit(Edit, Completer<()>),
    WhenWritable(Completer<()>),
    /// An offloaded stage's loop is shutting down.
    Shutdown,
    /// Keep this until all input so far has passed every stage.
    AwaitInput(Hold),
    /// Call this once the peer's backlog is no reason to stop reading.
    WhenUnthrottled(Box<dyn FnOnce() + Send>),
    /// That is so for the channel that these offloaded stages serve.
    Unthrottle,
    /// A handler has taken an error that these offloaded stages passed on.
    ErrorTaken,
    /// What has ended the channel that these offloaded stages serve. It passes input that waits.
    LastError(Error),
    /// That channel has closed.
    Stop,
    /// Something that it may be waiting for has happened.
    Settle,
}

// The order of the fields is the order of the end: handlers, socket, and the `closed` promise.
pub(crate) struct Connection<T: Transport> {
    chain: Link<T::In, T::Out>,
    transport: T,
    core: Core,
    again_requested: bool,
    end_of_batch_requested: bool,
    shutdown_announced: bool,
}

impl<T: Transport> Driver for Connection<T> {
    fn run(&mut self, call: Call<'_>) -> Life {
        let readiness = if let Call::Ready(readiness) = call { readiness } else { Readiness::NONE };
        self.transport.wake(&mut self.core, readiness);
        let (mut batch_over, mut checking) = (true, false);
        match call {
            Call::Ready(_) | Call::Again => {
                self.again_requested &= !matches!(call, Call::Again);
                self.read();
            }
            Call::Start => {
                tracing::trace!(channel = %self.core.endpoints.id, "{} is open", self.core.endpoints);
                self.deliver(Event::Start);
            }
            Call::EndOfBatch => self.end_of_batch_requested = false,
            Call::Shutdown => self.announce_shutdown(),
            Call::Abort(cause) => {
                self.core
                    .principal()
                    .inspect(|real| real.control(Control::Abort(Some(cause.clone()))));
                self.core.terminate(Some(cause.clone()));
            }
            Call::Tagged(DRAIN_DEADLINE) => self.expire(),
            Call::Tagged(SOCKET_CHECK) => checking = true,
            Call::Tagged(FLUSH) => self.obey(Control::Command(Command::Flush)),
            Call::Write(parts, written) if self.chain.has_one_stage() => {
                *written = self.transport.write_through(&mut self.core, parts);
            }
            Call::Write(..) => {}
            Call::Tagged(job) => {
                batch_over = false;
                self.run_job(job);
            }
            Call::Request(request) => {
                batch_over = false;
                self.serve(request);
            }
        }
        self.settle(batch_over, checking)
    }
}

impl<T: Transport> Connection<T> {
    pub(crate) fn new(core: Core, transport: T, chain: Link<T::In, T::Out>) -> Self {
        let (again_requested, end_of_batch_requested, shutdown_announced) = Default::default();
        Self { chain, transport, core, again_requested, end_of_batch_requested, shutdown_announced }
    }

    #[inline(always)]
    fn read(&mut self) {
        // Handlers hear that they may write before they are given more to answer.
        while let Some(writable) = self.core.next_writability_change() {
            self.deliver(Event::Writability(writable));
        }
        if self.core.undecoded && self.core.may_read() {
            sometimes!("a decoder goes on after a pause");
            self.core.undecoded = false;
            self.visit(Visit::Resume);
        }
        for _ in 0..T::READS_PER_TURN {
            if !self.core.wants_input() {
                break;
            }
            let Some(input) = self.transport.receive(&mut self.core) else { break };
            self.chain.pass(&mut self.core, &mut self.transport, input);
            // Replies that wait for the end of the batch must not pile up.
            if !self.core.writable {
                break;
            }
        }
    }

    fn deliver(&mut self, event: Event) {
        self.chain.event(&mut self.core, &mut self.transport, event);
    }

    #[inline]
    fn visit(&mut self, mut visit: Visit<'_>) {
        self.chain.visit(&mut self.core, &mut self.transport, &mut visit);
    }

    #[inline(never)]
    fn announce_shutdown(&mut self) {
        if let Some(channel) = self.core.principal() {
            channel.control(Control::Shutdown);
        } else if !std::mem::replace(&mut self.shutdown_announced, true) {
            self.deliver(Event::Shutdown);
        }
    }

    #[inline(never)]
    fn run_job(&mut self, tag: u64) {
        if let Some((stage, mut errand)) = self.core.start_job(tag) {
            let mut outcome = Ok(());
            self.visit(Visit::Errand { stage, errand: &mut *errand, outcome: &mut outcome });
            self.core.finish_job(tag, errand, outcome);
        }
    }

    #[inline(never)]
    fn serve(&mut self, request: &mut dyn Any) {
        if let Some(control) = request.downcast_mut::<Option<Control>>().and_then(Option::take) {
            self.obey(control);
        } else if let Some(input) = request.downcast_mut::<Option<_>>().and_then(Option::take) {
            self.core.note_read();
            if let Some(input) = self.transport.admit(&mut self.core, input) {
                self.chain.pass(&mut self.core, &mut self.transport, input);
            }
        } else {
            self.visit(Visit::Offer(request));
        }
        if self.core.role != Role::Offloaded {
            self.core.publish_queue();
            self.core.update_writability();
        }
    }

    fn obey(&mut self, control: Control) {
        match control {
            Control::Command(command) => {
                self.visit(Visit::Command { below: StageId::TAIL, command })
            }
            Control::Close(failure) => self.core.close(failure),
            Control::Abort(failure) => self.core.abort(failure),
            Control::Pause(paused) => self.core.pause(paused),
            Control::KeepHalfOpen => self.core.keep_half_open(),
            Control::Fire(event) => self.deliver(Event::User(event)),
            Control::Edit(edit, completer) => self.core.queue_edit(edit.into(), completer),
            Control::WhenWritable(waiter) => self.core.when_writable(waiter),
            Control::Shutdown => self.announce_shutdown(),
            Control::AwaitInput(hold) => self.deliver(Event::Marker(Box::new(|_| drop(hold)))),
            Control::WhenUnthrottled(waiter) => self.core.when_unthrottled(waiter),
            Control::Unthrottle => self.core.set_halt(Halt::Throttled, false),
            Control::ErrorTaken => self.core.set_in_doubt(false),
            Control::LastError(error) => self.deliver(Event::Error(error)),
            Control::Stop => self.core.terminate(None),
            Control::Settle => {}
        }
    }

    #[inline(never)]
    fn expire(&mut self) {
        let (unsent, timeout) = (self.core.pending_bytes(), self.core.limits.drain_timeout);
        sometimes!(unsent > 0, "a close times out with bytes unsent");
        // With nothing left but to hear from the peer, the kernel can finish alone.
        let failure = (unsent > 0 || self.core.phase < Phase::Draining).then(|| {
            let owed =
                if unsent > 0 { format!("{unsent} bytes unsent") } else { "work owed".into() };
            let message =
                format!("the close timed out after {timeout:?} with {owed} (drain_timeout)");
            Error::new(ErrorKind::TimedOut, message)
        });
        self.core.terminate(failure);
    }

    #[inline(always)]
    fn settle(&mut self, batch_over: bool, mut checking: bool) -> Life {
        for _ in 0..EVENTS_PER_TURN {
            if self.take_step(batch_over) {
                continue;
            }
            if self.core.phase == Phase::Closed {
                break;
            }
            self.transport.sync(&mut self.core, std::mem::take(&mut checking));
            if !self.has_news() {
                self.arrange_next_run(false);
                return Life::Alive;
            }
            if self.core.phase != Phase::Closed
                && buggify!("a channel's turn ends with events left")
            {
                break;
            }
        }
        self.finish_or_yield(checking)
    }

    #[cold]
    fn finish_or_yield(&mut self, checking: bool) -> Life {
        if self.core.phase == Phase::Closed {
            return self.finish();
        }
        self.transport.sync(&mut self.core, checking);
        self.arrange_next_run(true);
        Life::Alive
    }

    #[inline]
    fn has_news(&self) -> bool {
        self.core.phase == Phase::Closed || self.core.writability_changes > 0
    }

    /// Does the most urgent thing that callbacks have left to do, if there is one.
    #[inline(always)]
    fn take_step(&mut self, batch_over: bool) -> bool {
        let core = &mut self.core;
        if core.is_halted_by(Halt::Editing) {
            self.chain.edit_from_head(core, &mut self.transport);
        } else if core.batch_open && (batch_over || core.phase == Phase::Closed) {
            core.batch_open = false;
            self.visit(Visit::EndBatch);
        } else if let Some(error) = core.extras.as_mut().and_then(|e| e.errors.pop_front()) {
            self.deliver(Event::Error(error));
        } else if core.phase == Phase::Closed {
            return false;
        } else if let Some(writable) = core.next_writability_change() {
            self.deliver(Event::Writability(writable));
        } else if let Some(below) = core.due_close() {
            self.visit(Visit::Command { below, command: Command::Close });
        } else {
            return false;
        }
        true
    }

    #[inline(always)]
    fn arrange_next_run(&mut self, unsettled: bool) {
        let core = &mut self.core;
        let has_work = (core.undecoded && core.may_read()) || self.transport.has_work(core);
        if (unsettled || has_work) && !std::mem::replace(&mut self.again_requested, true) {
            core.local.drive_again(core.key);
        }
        if core.batch_open && !std::mem::replace(&mut self.end_of_batch_requested, true) {
            core.local.drive_at_end_of_batch(core.key);
        }
        if core.phase != Phase::Open || core.is_ending_with_peer() {
            self.arm_drain_deadline();
        }
    }

    #[cold]
    fn arm_drain_deadline(&mut self) {
        let core = &mut self.core;
        if core.extras().drain_deadline.is_none() {
            let deadline = Instant::now() + core.limits.drain_timeout;
            let alarm = core.local.add_alarm(deadline, core.key, DRAIN_DEADLINE);
            core.extras().drain_deadline = Some(alarm);
        }
    }

    fn finish(&mut self) -> Life {
        self.deliver(Event::Stop);
        for error in self.core.extras.iter_mut().flat_map(|extras| extras.errors.drain(..)) {
            tracing::info!(channel = %self.core.endpoints.id, "{} has closed: {error}", self.core.endpoints);
        }
        let (endpoints, failure) =
            (&self.core.endpoints, || self.core.failure().map(tracing::field::display));
        tracing::trace!(channel = %endpoints.id, error = failure(), "{endpoints} is closed");
        self.transport.close(&self.core);
        Life::Finished
    }
}

impl<T: Transport> fmt::Display for Connection<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.core.endpoints.fmt(f)
    }
}

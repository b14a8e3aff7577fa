//! Queueing writes, and the water marks.

use std::sync::Arc;

use super::outgoing::Outgoing;
use super::{Core, Halt, Output, Phase, Receipt, Role, Shared};
use crate::sync::atomic::Ordering;
use crate::{Completer, Error, Result, sometimes};

impl Core {
    /// Appends what `encode` puts out as one write, or nothing if it fails. True if the queue is
    /// past its high water mark, and the socket should be told.
    #[inline(always)]
    pub(crate) fn queue_write(
        &mut self,
        receipt: Receipt,
        encode: impl FnOnce(&mut Output) -> Result<()>,
    ) -> bool {
        // Only an unwritable channel can be past the hard cap.
        if self.output_shut || (!self.writable && self.is_past_cap()) {
            self.refuse_write(receipt);
            return false;
        }
        let outgoing = self.outgoing.get_or_insert_with(|| self.buffers.lend_outgoing());
        let before = outgoing.output.len();
        let outcome = encode(&mut outgoing.output);
        let crowded = outgoing.output.len() > self.limits.high_water;
        match outcome {
            Ok(()) if !receipt.is_watched() => {}
            Ok(()) => outgoing.watch(receipt, Ok(())),
            Err(error) => {
                outgoing.output.truncate(before);
                self.fail_write(receipt, error);
            }
        }
        crowded
    }

    #[cold]
    fn is_past_cap(&self) -> bool {
        self.queued() > self.limits.max_pending
    }

    #[cold]
    pub(super) fn refuse_write(&mut self, receipt: Receipt) {
        if !self.output_shut {
            sometimes!("a handler's write passes the hard cap");
            // The first write past the hard cap closes the channel, so the stream has no hole.
            self.record(Some(self.limits.overflow()));
            self.close(None);
            self.output_shut = true;
        }
        self.turn_down(receipt, self.refusal());
    }

    /// Fails a write that the channel as a whole cannot take.
    #[cold]
    pub(crate) fn turn_down(&mut self, receipt: Receipt, cause: Error) {
        // Only the first is reported, or an error callback that writes would never end.
        if receipt.is_watched() || !std::mem::replace(&mut self.extras().refusal_reported, true) {
            self.fail_write(receipt, cause);
        }
    }

    /// Fails one write: through its promise, in its turn, or else through the error callbacks.
    #[cold]
    pub(crate) fn fail_write(&mut self, receipt: Receipt, error: Error) {
        match &mut self.outgoing {
            _ if !receipt.is_watched() => self.report(error),
            Some(outgoing) => outgoing.watch(receipt, Err(error)),
            None => receipt.complete(Err(error)),
        }
    }

    #[inline]
    pub(crate) fn note_send(&mut self) {
        (self.sent, self.batch_open) = (true, true);
    }

    /// Lets everything queued so far go to the socket.
    #[inline]
    pub(super) fn release_writes(&mut self) {
        self.sent = false;
        if let Some(outgoing) = &mut self.outgoing {
            outgoing.released = outgoing.output.len();
        }
    }

    /// Applies the water marks to a UDP socket's own queue, of which `released` has been flushed.
    pub(super) fn count_datagrams(&mut self, queued: usize, released: usize) {
        if self.phase != Phase::Closed {
            let outgoing = self.outgoing.get_or_insert_default();
            (outgoing.datagrams, outgoing.released) = (queued, released);
            self.update_writability();
        }
    }

    /// Makes further writes fail.
    pub(super) fn shut_output(&mut self) {
        self.output_shut = true;
        self.publish_end();
    }

    #[cfg(feature = "tls")]
    pub(crate) fn is_output_shut(&self) -> bool {
        self.output_shut
    }

    pub(super) fn discard_writes(&mut self) {
        if let Some(outgoing) = self.outgoing.take() {
            self.reset |= !outgoing.output.is_empty();
            self.publish_queue();
            outgoing.fail(&self.refusal());
        }
    }

    /// Gives the queue back to the loop, if it is empty.
    #[inline(always)]
    pub(super) fn release_empty_queue(&mut self) {
        if let Some(outgoing) = self.outgoing.take_if(|outgoing| outgoing.output.is_empty()) {
            self.buffers.take_back(outgoing);
        }
    }

    #[inline]
    pub(super) fn queued(&self) -> usize {
        self.outgoing.as_deref().map_or(0, |outgoing| outgoing.output.len() + outgoing.datagrams)
    }

    #[inline]
    pub(crate) fn released(&self) -> usize {
        self.outgoing.as_deref().map_or(0, |outgoing: &Outgoing| outgoing.released)
    }

    pub(crate) fn pending_bytes(&self) -> usize {
        self.principal().map_or_else(|| self.queued() + self.in_flight(), |shared| shared.pending())
    }

    pub(crate) fn is_open(&self) -> bool {
        !self.is_halted_by(Halt::Closing) && self.principal().is_none_or(|shared| shared.is_open())
    }

    #[inline]
    pub(crate) fn is_writable(&self) -> bool {
        self.writable
            && !self.is_halted_by(Halt::Closing)
            && !self.output_shut
            && self.existing_shared().is_none_or(|shared| shared.is_writable())
    }

    /// Applies the water marks, after the queue has changed or another thread has written.
    pub(crate) fn update_writability(&mut self) {
        let (queued, shared) = (self.queued(), self.existing_shared().map(Arc::as_ref));
        let flagged = shared.is_some_and(|shared| shared.unwritable.load(Ordering::Relaxed));
        let pending = queued + shared.map_or(0, Shared::in_flight);
        if self.writable && (flagged || pending > self.limits.high_water) {
            self.set_writable(false);
        }
        // A queue that a failure has emptied is no invitation to write.
        if !self.writable && pending < self.limits.low_water && self.failure().is_none() {
            self.set_writable(true);
        }
        let throttled = matches!(self.role, Role::Accepted | Role::Datagrams)
            && !self.writable
            && self.released() > 0;
        if throttled != self.is_halted_by(Halt::Throttled) {
            self.set_throttled(throttled);
        }
    }

    #[cold]
    fn set_throttled(&mut self, throttled: bool) {
        sometimes!(throttled, "a channel stops reading while its peer does not");
        self.set_halt(Halt::Throttled, throttled);
        if !throttled && let Some(extras) = &mut self.extras {
            extras.when_unthrottled.drain(..).for_each(|waiter| waiter());
        }
    }

    pub(super) fn when_unthrottled(&mut self, waiter: Box<dyn FnOnce() + Send>) {
        self.update_writability();
        match self.is_halted_by(Halt::Throttled) {
            true => self.extras().when_unthrottled.push(waiter),
            false => waiter(),
        }
    }

    fn set_writable(&mut self, writable: bool) {
        self.writable = writable;
        self.writability_changes += 1;
        self.publish_queue();
        if let Some(shared) = self.existing_shared() {
            shared.unwritable.store(!writable, Ordering::Relaxed);
        }
        if writable && let Some(extras) = &mut self.extras {
            extras.when_writable.drain(..).for_each(|waiter| _ = waiter.succeed(()));
        }
    }

    #[inline]
    pub(crate) fn publish_queue(&self) {
        if let Some(shared) = self.existing_shared().filter(|_| self.role != Role::Offloaded) {
            shared.publish_queue(self.queued());
        }
    }

    /// The oldest change that the handlers have yet to hear. Changes alternate.
    #[inline]
    pub(super) fn next_writability_change(&mut self) -> Option<bool> {
        self.writability_changes = self.writability_changes.checked_sub(1)?;
        Some(self.writable == self.writability_changes.is_multiple_of(2))
    }

    pub(super) fn when_writable(&mut self, waiter: Completer<()>) {
        self.update_writability();
        if self.phase != Phase::Open || self.output_shut {
            waiter.fail(self.refusal());
        } else if self.writable {
            waiter.succeed(());
        } else {
            waiter.wait_among(&mut self.extras().when_writable);
        }
    }
}

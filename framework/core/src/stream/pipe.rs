//! What a stream shares with its channel's loop: a bounded buffer each way.

use std::collections::VecDeque;
use std::task::{Context, Waker};
use std::time::Duration;

use bytes::{Bytes, BytesMut};

use crate::sync::Mutex;
use crate::sync::atomic::AtomicBool;
use crate::{Error, Receipt, Result};

#[derive(Default)]
pub(super) struct Pipe {
    pub(super) state: Mutex<State>,
    /// The loop is shutting down, or the channel has closed. It is set under the lock.
    pub(super) ending: AtomicBool,
}

#[derive(Default)]
pub(super) struct State {
    pub(super) input: VecDeque<Bytes>,
    /// The weight of `input`.
    pub(super) unread: usize,
    /// What follows `input`, once that is known.
    pub(super) end_of_input: Option<Result<()>>,
    pub(super) paused: bool,
    pub(super) reader: Waiter,

    /// Written, and not yet given to the channel.
    pub(super) output: BytesMut,
    /// Told when the kernel has `output` and all before it.
    pub(super) receipt: Option<Receipt>,
    /// Why writes fail, once they do.
    pub(super) refusal: Option<Error>,
    pub(super) writer: Waiter,

    /// It has written past the bridge, which therefore cannot tell that it is not silent.
    pub(super) wrote_through: bool,
    /// A setting that the bridge has yet to take up.
    pub(super) new_silence_timeout: Option<Duration>,

    /// Whether the loop has been asked to look here.
    pub(super) bridge_called: bool,
    /// It waits in a listener's queue, and so owes its peer nothing.
    pub(super) unclaimed: bool,
    pub(super) shutting_down: bool,
    /// The waiter of the [`Grace`](super::Grace), while there is one.
    pub(super) grace: Option<Waiter>,
}

impl State {
    /// A small buffer is kept, since it is likely to be needed for each reply.
    #[inline]
    pub(super) fn take_output(&mut self) -> Bytes {
        match self.output.len() {
            0 => Bytes::new(),
            1..=1024 => self.output.split().freeze(),
            _ => std::mem::take(&mut self.output).freeze(),
        }
    }
}

/// The task to wake when something changes. Only the latest is kept.
#[derive(Default)]
pub(super) struct Waiter(Option<Waker>);

impl Waiter {
    #[inline]
    pub(super) fn set(&mut self, context: &Context<'_>) {
        if !self.0.as_ref().is_some_and(|waker| waker.will_wake(context.waker())) {
            self.0 = Some(context.waker().clone());
        }
    }

    /// Moves it out, to be woken once the lock is released.
    #[inline]
    #[must_use]
    pub(super) fn take(&mut self) -> Self {
        Self(self.0.take())
    }

    #[inline]
    pub(super) fn wake(self) {
        if let Some(waker) = self.0 {
            waker.wake();
        }
    }
}

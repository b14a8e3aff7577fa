//! What a channel does for a stage that begins with a handshake, and ends with a farewell.

#![cfg_attr(not(feature = "tls"), expect(dead_code, reason = "only TLS has a handshake"))]

use std::io;
use std::sync::atomic::Ordering::Relaxed;

use super::{Core, Phase};
use crate::time::Instant;
use crate::{Error, ErrorKind, Result};

/// What a connect and the stages that shake hands tell each other.
#[derive(Default)]
pub(crate) struct Opening {
    /// How many stages keep those above them from starting.
    pub(crate) gates: u8,
    /// The socket is read even if the application has paused, or is closing.
    pub(crate) handshaking: bool,
    /// The name that was connected to.
    pub(crate) host: Option<String>,
    /// How many bytes at the end of the stream only say that it is over.
    pub(crate) farewell: usize,
    pub(crate) connect: Option<Box<WaitingConnect>>,
}

/// A connect that succeeds when the last gate opens.
pub(crate) struct WaitingConnect {
    pub(crate) deadline: Instant,
    pub(crate) timed_out: Error,
    /// False if it has been cancelled.
    pub(crate) finish: Box<dyn FnOnce(Result<()>) -> bool>,
}

impl Opening {
    pub(crate) fn connect_deadline(&self) -> Option<(Instant, Error)> {
        self.connect.as_ref().map(|connect| (connect.deadline, connect.timed_out.clone()))
    }
}

impl Core {
    pub(crate) fn opening(&mut self) -> &mut Opening {
        self.extras().opening.get_or_insert_default()
    }

    pub(crate) fn existing_opening(&mut self) -> Option<&mut Opening> {
        self.extras.as_mut()?.opening.as_deref_mut()
    }

    /// Whether the socket is to be read.
    #[inline]
    pub(crate) fn wants_input(&self) -> bool {
        // What a decoder holds back comes first, or input could pile up behind it.
        (self.may_read() && !self.undecoded) || self.is_handshaking()
    }

    #[cold]
    fn is_handshaking(&self) -> bool {
        let opening = self.extras.as_ref().and_then(|extras| extras.opening.as_ref());
        self.phase < Phase::Draining && opening.is_some_and(|opening| opening.handshaking)
    }

    /// False if the connect has been cancelled, so that nobody wants the channel.
    pub(crate) fn open_gate(&mut self) -> bool {
        let opening = self.opening();
        opening.gates -= 1;
        let connect = opening.connect.take_if(|_| opening.gates == 0);
        connect.is_none_or(|connect| (connect.finish)(Ok(())))
    }

    /// True if a connect was waiting.
    pub(crate) fn fail_connect(&mut self, cause: &Error) -> bool {
        self.opening().connect.take().map(|connect| (connect.finish)(Err(cause.clone()))).is_some()
    }

    /// Whether all that is left to send is a farewell, to a peer that has closed in order first.
    pub(in crate::channel) fn misses_only_farewell(&mut self, error: &io::Error) -> bool {
        let (queued, is_draining) = (self.queued(), self.phase == Phase::Draining);
        let only = self.existing_opening().is_some_and(|it| (1..=it.farewell).contains(&queued));
        only && is_draining && error.kind() == io::ErrorKind::BrokenPipe
    }

    /// Whether a write from another thread was refused at the hard cap, so that the output stops short.
    pub(crate) fn has_overflowed(&self) -> bool {
        self.existing_shared().is_some_and(|shared| shared.overflow().is_some())
    }

    /// Whether the input was cut short, so that its last bytes must not pass for a frame.
    pub(crate) fn is_truncated(&self) -> bool {
        self.existing_shared().is_some_and(|shared| shared.truncated.load(Relaxed))
    }

    /// Tells every decoder of that, offloaded ones too, ahead of the end of input.
    pub(crate) fn note_truncation(&mut self) {
        self.shared().truncated.store(true, Relaxed);
    }

    /// A request to start TLS has passed every stage, or would change loops, and so let plain text
    /// overtake it. What follows it must not leave as plain text.
    #[cold]
    pub(crate) fn refuse_tls(&mut self) {
        let message = "start_tls needs a tls_on_request stage below the handler, with no offload between them";
        self.abort(Some(Error::new(ErrorKind::InvalidInput, message)));
    }
}

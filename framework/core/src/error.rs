//! The one error type, cheap to clone because a single failure often reaches many promises.

use std::sync::Arc;
use std::{fmt, io};

/// A result whose error is Tickwire's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure, with a message that names its cause. Two errors are equal when kind and message are.
#[derive(Clone)]
pub struct Error(Arc<Details>);

struct Details {
    kind: ErrorKind,
    message: String,
    cause: Option<Box<dyn std::error::Error + Send + Sync>>,
}

/// What went wrong, for code to match on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A call to the operating system failed: a port in use, a refused connection, a reset.
    Io(io::ErrorKind),
    /// The channel, pool or queue was closed in an orderly way before this operation.
    Closed,
    /// The event loop or timer has shut down.
    Shutdown,
    /// The operation was cancelled.
    Cancelled,
    /// A promise's completer was dropped without a result.
    Abandoned,
    /// A deadline passed.
    TimedOut,
    /// A queue or buffer is at its limit.
    Overloaded,
    /// A frame is longer than the codec's maximum.
    FrameTooLong,
    /// The bytes cannot be a frame.
    CorruptFrame,
    /// The input ended inside a frame.
    TruncatedFrame,
    /// Text is not valid UTF-8.
    InvalidUtf8,
    /// A TLS handshake or stream has failed, or a key does not fit its certificate.
    Tls(TlsFailure),
    /// A handler, task or listener panicked.
    Panicked,
    /// A blocking call was made on a thread that must not block.
    WouldBlockLoop,
    /// An argument or setting is not valid.
    InvalidInput,
    /// An error of the application's own.
    Other,
}

/// What went wrong with TLS. A handshake that takes too long is [`ErrorKind::TimedOut`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum TlsFailure {
    /// The peer's certificate, or an issuer's, has expired.
    Expired,
    /// The peer's certificate, or an issuer's, is not valid yet.
    NotValidYet,
    /// The server's certificate is for another host.
    WrongName,
    /// The peer's certificate leads to no trusted root.
    UnknownIssuer,
    /// The peer's certificate is unacceptable for another reason.
    BadCertificate,
    /// The client has no certificate, and one is required.
    NoCertificate,
    /// Our own private key is not that of our certificate.
    KeyMismatch,
    /// The peer sent something other than TLS.
    PlainText,
    /// The stream ended in the handshake, or with no `close_notify`.
    Truncated,
    /// The peer sent a fatal alert, as it does when it rejects our certificate.
    Refused,
    /// The two sides share no version, algorithm or application protocol.
    Incompatible,
    /// A record was damaged or forged, or the peer broke the protocol.
    Corrupt,
}

/// Whose doing an error is, which says where to look for the fix.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Blame {
    /// The other end, or the network on the way to it.
    Peer,
    /// A local limit or deadline, which a setting can raise.
    Limit,
    /// This program.
    Caller,
    /// The local operating system.
    System,
}

impl Error {
    /// An error of the given kind.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Arc::new(Details { kind, message: message.into(), cause: None }))
    }

    /// Wraps a message or an error of the application's own; see [`Error::downcast_ref`].
    pub fn other(cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self::wrapping(ErrorKind::Other, cause.into())
    }

    fn wrapping(kind: ErrorKind, cause: Box<dyn std::error::Error + Send + Sync>) -> Self {
        Self::explaining(kind, cause.to_string(), cause)
    }

    /// Wraps `cause`, under a message of our own.
    pub(crate) fn explaining(
        kind: ErrorKind,
        message: String,
        cause: Box<dyn std::error::Error + Send + Sync>,
    ) -> Self {
        Self(Arc::new(Details { kind, message, cause: Some(cause) }))
    }

    /// The same error, with `doing` put before its message.
    #[must_use]
    pub fn context(self, doing: impl fmt::Display) -> Self {
        let (kind, message) = (self.kind(), format!("{doing}: {self}"));
        Self(Arc::new(Details { kind, message, cause: Some(Box::new(self)) }))
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// Whose doing it is.
    pub fn blame(&self) -> Blame {
        use io::ErrorKind as Io;
        match self.kind() {
            ErrorKind::Tls(TlsFailure::KeyMismatch) => Blame::Caller,
            ErrorKind::CorruptFrame
            | ErrorKind::Tls(_)
            | ErrorKind::TruncatedFrame
            | ErrorKind::InvalidUtf8
            | ErrorKind::Io(
                Io::BrokenPipe
                | Io::ConnectionAborted
                | Io::ConnectionRefused
                | Io::ConnectionReset
                | Io::HostUnreachable
                | Io::NetworkUnreachable
                | Io::NotConnected
                | Io::TimedOut
                | Io::UnexpectedEof,
            ) => Blame::Peer,
            ErrorKind::Io(_) => Blame::System,
            ErrorKind::FrameTooLong | ErrorKind::Overloaded | ErrorKind::TimedOut => Blame::Limit,
            _ => Blame::Caller,
        }
    }

    /// The error that this one wraps, if it is an `E`.
    pub fn downcast_ref<E: std::error::Error + 'static>(&self) -> Option<&E> {
        let cause = self.0.cause.as_deref()?;
        cause.downcast_ref().or_else(|| cause.downcast_ref::<Self>()?.downcast_ref())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

// `main` and `unwrap` print this form, so it leads with the message.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self} [{:?}]", self.kind())
    }
}

impl std::error::Error for Error {
    // The message already holds the wrapped error's own text.
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.0.cause.as_deref()?.source()
    }
}

impl PartialEq for Error {
    fn eq(&self, other: &Self) -> bool {
        self.kind() == other.kind() && self.0.message == other.0.message
    }
}

impl Eq for Error {}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        error
            .downcast()
            .unwrap_or_else(|error| Self::wrapping(ErrorKind::Io(error.kind()), Box::new(error)))
    }
}

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        let kind = match error.kind() {
            ErrorKind::Io(kind) => kind,
            ErrorKind::TimedOut => io::ErrorKind::TimedOut,
            ErrorKind::InvalidInput => io::ErrorKind::InvalidInput,
            ErrorKind::Tls(TlsFailure::Truncated) => io::ErrorKind::UnexpectedEof,
            ErrorKind::Tls(_) => io::ErrorKind::InvalidData,
            _ => io::ErrorKind::Other,
        };
        Self::new(kind, error)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn context_keeps_the_kind_and_the_wrapped_error() {
        let error = Error::from(io::Error::new(io::ErrorKind::AddrInUse, "taken")).context("bind");
        assert_eq!(error.to_string(), "bind: taken");
        assert_eq!(error.kind(), ErrorKind::Io(io::ErrorKind::AddrInUse));
        assert_eq!(error.blame(), Blame::System);
        assert_eq!(error.downcast_ref::<io::Error>().unwrap().kind(), io::ErrorKind::AddrInUse);
    }

    #[test]
    fn an_error_survives_a_trip_through_io_error() {
        let error = Error::new(ErrorKind::FrameTooLong, "too long");
        assert_eq!(Error::from(io::Error::from(error.clone())), error);
    }
}

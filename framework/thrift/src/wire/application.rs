//! The failures that any call can have, beside those that its IDL declares.

use std::fmt;

/// Thrift's `TApplicationException`: the body of a
/// [`MessageKind::Exception`](super::MessageKind::Exception).
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ApplicationError {
    /// What went wrong, for people. It may be empty.
    pub message: String,
    /// What went wrong, for code.
    pub kind: ApplicationErrorKind,
}

crate::thrift_struct!(ApplicationError { 1: field message, 2: field kind });

impl ApplicationError {
    /// An error of the given kind.
    pub fn new(kind: ApplicationErrorKind, message: impl Into<String>) -> Self {
        Self { message: message.into(), kind }
    }
}

impl fmt::Display for ApplicationError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.message.as_str() {
            "" => self.kind.fmt(f),
            message => write!(f, "{}: {message}", self.kind),
        }
    }
}

impl std::error::Error for ApplicationError {}

/// The kinds of [`ApplicationError`] that Apache Thrift defines.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ApplicationErrorKind {
    /// The peer did not say.
    Unknown,
    /// The service has no such method.
    UnknownMethod,
    /// A reply came in place of a call, or a call in place of a reply.
    InvalidMessageType,
    /// The reply names another method.
    WrongMethodName,
    /// The reply has another call's seqid.
    BadSequenceId,
    /// The reply holds neither a result nor a declared exception.
    MissingResult,
    /// The handler failed.
    InternalError,
    /// The arguments could not be decoded.
    ProtocolError,
    /// The peer does not know a transform of the header transport.
    InvalidTransform,
    /// The peer does not know the protocol.
    InvalidProtocol,
    /// The peer does not serve this type of client.
    UnsupportedClientType,
    /// A number that is none of the above.
    Unrecognized(i32),
}

crate::thrift_enum!(ApplicationErrorKind {
    Unknown = 0 "unknown error",
    UnknownMethod = 1 "unknown method",
    InvalidMessageType = 2 "invalid message type",
    WrongMethodName = 3 "wrong method name",
    BadSequenceId = 4 "bad sequence id",
    MissingResult = 5 "missing result",
    InternalError = 6 "internal error",
    ProtocolError = 7 "protocol error",
    InvalidTransform = 8 "invalid transform",
    InvalidProtocol = 9 "invalid protocol",
    UnsupportedClientType = 10 "unsupported client type",
});

//! ZooKeeper's reasons for a failure, inside Tickwire's error.

use std::{fmt, io};

use tickwire::{Error, ErrorKind};

/// Why ZooKeeper failed an operation. [`Code::of`] finds it in an error.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Code {
    /// The request was sent, and the connection was lost. It may or may not have taken effect.
    ConnectionLoss,
    /// The request was never sent, since no server could be reached.
    Unreachable,
    /// The session has ended, and its ephemeral nodes and watches with it.
    SessionExpired,
    /// The node, or the parent of one to be created, does not exist.
    NoNode,
    /// The node exists already.
    NodeExists,
    /// The node has children.
    NotEmpty,
    /// The node's version is not the one given.
    BadVersion,
    /// The parent is ephemeral.
    NoChildrenForEphemerals,
    /// The node's access list does not allow it. This is how a wrong password shows.
    NoAuth,
    /// The server does not take digest credentials.
    AuthFailed,
    /// Any other, by its number in ZooKeeper's `KeeperException.Code`.
    Other(i32),
}

const NUMBERS: [(Code, i32); 9] = [
    (Code::ConnectionLoss, -4),
    (Code::NoNode, -101),
    (Code::NoAuth, -102),
    (Code::BadVersion, -103),
    (Code::NoChildrenForEphemerals, -108),
    (Code::NodeExists, -110),
    (Code::NotEmpty, -111),
    (Code::SessionExpired, -112),
    (Code::AuthFailed, -115),
];

#[derive(Debug)]
struct Failure {
    code: Code,
    message: String,
}

impl Code {
    pub(crate) const UNIMPLEMENTED: Self = Self::Other(-6);
    pub(crate) const BAD_ARGUMENTS: Self = Self::Other(-8);
    pub(crate) const INVALID_ACL: Self = Self::Other(-114);
    pub(crate) const SESSION_MOVED: Self = Self::Other(-118);
    const QUOTA_EXCEEDED: Self = Self::Other(-125);
    const THROTTLED: Self = Self::Other(-127);

    /// The code in `error`, if ZooKeeper or the way to it was the cause.
    pub fn of(error: &Error) -> Option<Self> {
        let failure = error
            .downcast_ref::<Failure>()
            .or_else(|| error.downcast_ref::<io::Error>()?.get_ref()?.downcast_ref())?;
        Some(failure.code)
    }

    /// Whether `error` comes of the client's state, and says nothing about the request.
    pub(crate) fn is_outage(error: &Error) -> bool {
        error.kind() == ErrorKind::Closed
            || Self::of(error).is_some_and(|code| code.io_kind().is_some())
    }

    pub(crate) fn from_number(number: i32) -> Self {
        NUMBERS.iter().find(|(_, known)| *known == number).map_or(Self::Other(number), |it| it.0)
    }

    #[cfg(feature = "stand-in")]
    pub(crate) fn number(self) -> i32 {
        match self {
            Self::Other(number) => number,
            _ => NUMBERS.iter().find(|(known, _)| *known == self).map_or(-1, |it| it.1),
        }
    }

    /// An error that says only this.
    pub(crate) fn error(self) -> Error {
        self.error_saying(self.to_string())
    }

    pub(crate) fn error_saying(self, message: String) -> Error {
        let failure = Failure { code: self, message };
        match self.io_kind() {
            Some(kind) => io::Error::new(kind, failure).into(),
            None => Error::other(failure),
        }
    }

    fn io_kind(self) -> Option<io::ErrorKind> {
        match self {
            Self::Unreachable => Some(io::ErrorKind::NotConnected),
            Self::ConnectionLoss | Self::SessionExpired => Some(io::ErrorKind::ConnectionAborted),
            _ => None,
        }
    }
}

/// Turns a failure with `code` into `None`.
pub(crate) fn unless<T>(code: Code, result: tickwire::Result<T>) -> tickwire::Result<Option<T>> {
    match result {
        Err(error) if Code::of(&error) == Some(code) => Ok(None),
        other => other.map(Some),
    }
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match *self {
            Self::ConnectionLoss => "the connection was lost, so the outcome is unknown",
            Self::Unreachable => "ZooKeeper is out of reach",
            Self::SessionExpired => "the ZooKeeper session has expired",
            Self::NoNode => "there is no such node",
            Self::NodeExists => "the node exists",
            Self::NotEmpty => "the node has children",
            Self::BadVersion => "the node has another version",
            Self::NoChildrenForEphemerals => "an ephemeral node cannot have children",
            Self::NoAuth => "not authorized",
            Self::AuthFailed => "ZooKeeper does not take digest credentials",
            Self::UNIMPLEMENTED => "the server does not have this operation",
            Self::BAD_ARGUMENTS => "the server refuses the arguments",
            Self::INVALID_ACL => "the server refuses the access list",
            Self::SESSION_MOVED => "the session has moved to another server",
            Self::QUOTA_EXCEEDED => "the path's quota is used up",
            Self::THROTTLED => "the server is overloaded",
            Self::Other(number) => return write!(f, "ZooKeeper error {number}"),
        })
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Failure {}

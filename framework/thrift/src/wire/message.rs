//! The header before each call and reply, and what to say when some other thing comes instead.

use std::fmt;

use tickwire::{Error, Result};

use super::input::{Input, corrupt};
use super::{Protocol, binary, compact};

/// Far beyond any real name, and what keeps other protocols from passing for an old binary header.
const MAX_NAME: usize = u16::MAX as usize;

/// What a message is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum MessageKind {
    /// A request; its body is the arguments.
    Call = 1,
    /// An answer; its body holds the result as field 0, or a declared exception.
    Reply = 2,
    /// An answer whose body is an [`ApplicationError`](super::ApplicationError).
    Exception = 3,
    /// A request that is never answered.
    Oneway = 4,
}

impl MessageKind {
    #[inline]
    pub(super) fn from_code(code: u8) -> Result<Self> {
        match code {
            1 => Ok(Self::Call),
            2 => Ok(Self::Reply),
            3 => Ok(Self::Exception),
            4 => Ok(Self::Oneway),
            _ => Err(corrupt(format_args!("{code} is not a kind of Thrift message"))),
        }
    }
}

/// What comes before a message's body, which is one struct.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MessageHeader<'a> {
    /// The method, or `Service:method` in a multiplexed request. At most 65,535 bytes.
    pub name: &'a str,
    /// What the message is for.
    pub kind: MessageKind,
    /// The caller's number for the call, which its reply repeats.
    pub seqid: i32,
}

/// The protocol and transport that a peer appears to use, for errors that name a mismatch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dialect {
    /// Its protocol.
    pub protocol: Protocol,
    /// Whether a length comes before each message.
    pub framed: bool,
}

impl Dialect {
    /// Recognises the start of a message: by 2 bytes if it is unframed, and by 5 if it is framed.
    pub fn sniff(start: &[u8]) -> Option<Self> {
        let (protocol, framed) = match *start {
            [first, second, ..] if [first, second] == binary::VERSION => (Protocol::Binary, false),
            [compact::PROTOCOL_ID, flags, ..]
                if flags & compact::VERSION_MASK == compact::VERSION =>
            {
                (Protocol::Compact, false)
            }
            [..0x10, _, _, _, first, ..] if first == binary::VERSION[0] => (Protocol::Binary, true),
            [..0x10, _, _, _, compact::PROTOCOL_ID, ..] => (Protocol::Compact, true),
            _ => return None,
        };
        Some(Self { protocol, framed })
    }
}

impl fmt::Display for Dialect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let transport = if self.framed { "framed" } else { "unframed (buffered)" };
        write!(f, "the {} protocol over the {transport} transport", self.protocol)
    }
}

#[inline]
pub(super) fn check_name_length(length: usize) -> Result<usize> {
    if length > MAX_NAME {
        return Err(corrupt(format_args!("a method name of {length} bytes exceeds {MAX_NAME}")));
    }
    Ok(length)
}

/// Explains why `start` does not open a message of the `expected` protocol.
#[cold]
pub(super) fn unexpected_start(expected: Protocol, start: &[u8]) -> Error {
    match (Dialect::sniff(start), start) {
        (Some(peer @ Dialect { framed: true, .. }), _) => corrupt(format_args!(
            "expected {}, but the peer uses {peer}",
            Dialect { protocol: expected, framed: false }
        )),
        (Some(Dialect { protocol, .. }), _) => corrupt(format_args!(
            "expected the {expected} protocol, but the peer uses the {protocol} protocol"
        )),
        // Only the byte after a frame's length can tell that it is one.
        (None, [..0x10, ..]) if start.len() < 5 => Input::new(start).truncated(5),
        (None, _) => corrupt(format_args!(
            "expected a Thrift message in the {expected} protocol, but got \"{}\"",
            start[..start.len().min(16)].escape_ascii()
        )),
    }
}

//! A server's last message on a connection.
//!
//! Thrift has no way to say that a connection is closing, so a request that crosses the close
//! leaves its caller unsure whether it ran. Our servers therefore end with an application exception
//! under a name that no IDL can declare. It follows every reply that is owed, and so proves that no
//! call without a reply has run. Apache's clients raise it from their next call, in place of an
//! end of file. The proof is in the name, which a handler that passes on an exception cannot forge.

use tickwire::{Error, ErrorKind, Result};

use crate::Transport;
use crate::transport::{Encoding, Envelope, Flaw};
use crate::wire::{ApplicationError, ApplicationErrorKind, Limits, MessageHeader, MessageKind};

const NAME: &str = "$closing";

/// Why a server is closing a connection.
#[derive(Debug)]
pub(crate) enum Farewell {
    Shutdown,
    Idle,
    BadInput(Box<Flaw>),
}

impl Farewell {
    /// The message, in the peer's dialect if that is not ours.
    pub(crate) fn encode(self, ours: &Encoding) -> Result<Vec<u8>> {
        use ApplicationErrorKind::{InternalError, ProtocolError, Unknown};
        let (kind, reason, peer) = match self {
            Self::Shutdown => (InternalError, "the server is shutting down".into(), None),
            Self::Idle => (Unknown, "the server has closed an idle connection".into(), None),
            Self::BadInput(flaw) => (
                ProtocolError,
                format!("the server cannot read the call: {}", flaw.cause),
                flaw.peer,
            ),
        };
        let peer = peer.unwrap_or(ours.dialect());
        let transport = if peer.framed { Transport::Framed } else { Transport::Buffered };
        let header = MessageHeader { name: NAME, kind: MessageKind::Exception, seqid: 0 };
        Encoding { protocol: peer.protocol, transport, limits: Limits::DEFAULT }
            .message(header, &ApplicationError::new(kind, reason))
    }

    pub(crate) fn is(message: &Envelope) -> bool {
        message.kind == MessageKind::Exception && message.name() == NAME.as_bytes()
    }

    /// The server's reason. Its kind is `CorruptFrame` if the first call without a reply is to blame,
    /// `TimedOut` if the connection was idle, and `Closed` if the server is going away.
    pub(crate) fn decode(message: Envelope, encoding: &Encoding) -> Result<Error> {
        let ApplicationError { kind, message } = encoding.decode(&message.into_body())?;
        let kind = match kind {
            ApplicationErrorKind::ProtocolError => ErrorKind::CorruptFrame,
            ApplicationErrorKind::Unknown => ErrorKind::TimedOut,
            _ => ErrorKind::Closed,
        };
        Ok(Error::new(kind, message))
    }
}

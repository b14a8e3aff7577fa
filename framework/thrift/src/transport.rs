//! How messages are told apart on a byte stream.

use std::fmt;
use std::marker::PhantomData;
use std::ops::Range;
use std::str::FromStr;

use tickwire::bytes::{Buf, Bytes, BytesMut};
use tickwire::codec::{Codec, Output};
use tickwire::{Error, ErrorKind, Result};

use crate::wire::{Decode, Dialect, Encode, Limits, MessageHeader, MessageKind, Protocol, Scanner};

/// The bytes of a frame's length.
const PREFIX: usize = 4;

/// Making `Bytes` of a vector allocates, which costs more than copying a message up to this long.
const WORTH_COPYING: usize = 4 << 10;

/// Room is made for the rest of a frame once that is under this many times what has arrived.
const ROOM_AHEAD: usize = 16;

/// How messages are told apart on a connection. Both ends must use the same one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Transport {
    /// `TFramedTransport`: four bytes of length come before each message.
    #[default]
    Framed,
    /// `TBufferedTransport`, or a bare `TSocket`: each message follows the last, unframed.
    Buffered,
}

/// All that two ends must agree on, and this end's limits.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Encoding {
    pub(crate) protocol: Protocol,
    pub(crate) transport: Transport,
    pub(crate) limits: Limits,
}

/// A whole message, whose header has been read.
#[derive(Debug)]
pub(crate) struct Envelope {
    pub(crate) kind: MessageKind,
    pub(crate) seqid: i32,
    bytes: Bytes,
    name: Range<usize>,
    body: usize,
}

/// Why a stream can be read no further.
#[derive(Debug)]
pub(crate) struct Flaw {
    pub(crate) cause: Error,
    /// What the peer would understand.
    pub(crate) peer: Option<Dialect>,
}

/// Cuts a stream into messages, and passes on those that [`Encoding::message`] has made.
///
/// A flaw is its last message and not an error, so that replies that are owed can still be sent.
pub(crate) struct Messages<Out> {
    encoding: Encoding,
    scanner: Scanner,
    is_flawed: bool,
    accepts: PhantomData<Out>,
}

impl Encoding {
    pub(crate) fn dialect(&self) -> Dialect {
        Dialect { protocol: self.protocol, framed: self.transport == Transport::Framed }
    }

    /// The bytes of a message as they go on the wire.
    #[inline]
    pub(crate) fn message(&self, header: MessageHeader<'_>, body: &impl Encode) -> Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(128);
        if self.transport == Transport::Framed {
            bytes.extend_from_slice(&[0; PREFIX]);
        }
        self.protocol.encode_message(header, body, &mut bytes, &self.limits)?;
        if self.transport == Transport::Framed {
            let length = self.check_frame(bytes.len() - PREFIX)?;
            bytes[..PREFIX].copy_from_slice(&(length as u32).to_be_bytes());
        }
        Ok(bytes)
    }

    pub(crate) fn decode<T: Decode>(&self, body: &Bytes) -> Result<T> {
        self.protocol.decode_shared(body, &self.limits)
    }

    #[inline]
    fn check_frame(&self, length: usize) -> Result<usize> {
        let Limits { max_frame, max_message, .. } = self.limits;
        let limit = max_frame.min(max_message);
        if length > limit {
            let setting = if limit == max_frame { "max_frame" } else { "max_message" };
            let message =
                format!("a frame of {length} bytes exceeds the limit of {limit} ({setting})");
            return Err(Error::new(ErrorKind::FrameTooLong, message));
        }
        Ok(length)
    }
}

impl Envelope {
    /// The method's name, which is valid UTF-8.
    pub(crate) fn name(&self) -> &[u8] {
        &self.bytes[self.name.clone()]
    }

    pub(crate) fn len(&self) -> usize {
        self.bytes.len()
    }

    pub(crate) fn into_body(mut self) -> Bytes {
        self.bytes.advance(self.body);
        self.bytes
    }
}

impl<Out> Messages<Out> {
    pub(crate) fn new(encoding: Encoding) -> Self {
        let scanner = Scanner::new(encoding.protocol, encoding.limits);
        Self { encoding, scanner, is_flawed: false, accepts: PhantomData }
    }

    /// Takes nothing from `input` unless it succeeds.
    #[inline]
    fn next(&mut self, input: &mut BytesMut) -> Result<Option<Envelope>> {
        let extent = match self.encoding.transport {
            Transport::Framed => self.frame(input)?,
            Transport::Buffered => self.scanner.scan(input)?.map(|length| 0..length),
        };
        let Some(Range { start, end }) = extent else { return Ok(None) };
        let (header, body) = (self.encoding.protocol.decode_header(&input[start..end]))
            .map_err(|error| error.context(format_args!("a frame of {} bytes", end - start)))?;
        let MessageHeader { name, kind, seqid } = header;
        let name_at = name.as_ptr().addr() - input.as_ptr().addr();
        let (name, body) = (name_at..name_at + name.len(), end - body.len());
        Ok(Some(Envelope { kind, seqid, bytes: input.split_to(end).freeze(), name, body }))
    }

    fn frame(&self, input: &mut BytesMut) -> Result<Option<Range<usize>>> {
        let Some((prefix, rest)) = input.split_first_chunk() else { return Ok(None) };
        let length = i32::from_be_bytes(*prefix);
        let length = usize::try_from(length).map_err(|_| {
            Error::new(ErrorKind::CorruptFrame, format!("a frame's length is negative: {length}"))
        });
        let length =
            length.and_then(|length| self.encoding.check_frame(length)).map_err(|error| {
                match prefix {
                    [0x16, 3, ..] => error.context("the peer seems to use TLS"),
                    _ if prefix.iter().all(|byte| matches!(byte, b' '..=b'~')) => error.context(
                        format_args!("the peer has sent the text \"{}\"", prefix.escape_ascii()),
                    ),
                    _ => error,
                }
            })?;
        let missing = length.saturating_sub(rest.len());
        // Growing in one step saves copies, but a length alone must not claim memory.
        if missing > 0 && missing / ROOM_AHEAD < input.len() {
            input.reserve(missing);
        }
        Ok((missing == 0).then_some(PREFIX..PREFIX + length))
    }

    #[cold]
    fn give_up(&mut self, cause: Error, input: &mut BytesMut) -> Box<Flaw> {
        self.is_flawed = true;
        let (ours, peer) = (self.encoding.dialect(), Dialect::sniff(&std::mem::take(input)));
        let cause = peer.filter(|peer| *peer != ours).map_or(cause, |peer| {
            Error::new(ErrorKind::CorruptFrame, format!("expected {ours}, but got {peer}"))
        });
        Box::new(Flaw { cause, peer })
    }
}

impl<Out: AsRef<[u8]> + Into<Bytes> + 'static> Codec for Messages<Out> {
    type In = Result<Envelope, Box<Flaw>>;
    type Out = Out;

    fn decode(&mut self, input: &mut BytesMut) -> Result<Option<Self::In>> {
        if self.is_flawed {
            input.clear();
            return Ok(None);
        }
        Ok(self.next(input).map_err(|cause| self.give_up(cause, input)).transpose())
    }

    fn decode_eof(&mut self, input: &mut BytesMut) -> Result<Option<Self::In>> {
        Ok((!input.is_empty()).then(|| {
            let message = format!("the input ended {} bytes into a message", input.len());
            Err(self.give_up(Error::new(ErrorKind::TruncatedFrame, message), input))
        }))
    }

    fn encode(&mut self, message: Out, output: &mut Output) -> Result<()> {
        match message.as_ref() {
            bytes if bytes.len() < WORTH_COPYING => output.put_slice(bytes),
            _ => output.put(message.into()),
        }
        Ok(())
    }
}

impl fmt::Display for Transport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Framed => "framed",
            Self::Buffered => "buffered",
        })
    }
}

impl FromStr for Transport {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "framed" => Ok(Self::Framed),
            "buffered" => Ok(Self::Buffered),
            _ => {
                let message = format!("{name:?} is not a transport; use framed or buffered");
                Err(Error::new(ErrorKind::InvalidInput, message))
            }
        }
    }
}

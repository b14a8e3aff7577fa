//! The choice of protocol at run time, and the way from values to bytes and back.

use std::fmt;
use std::str::FromStr;

use tickwire::bytes::Bytes;
use tickwire::{Error, ErrorKind, Result};

use super::binary::Binary;
use super::compact::Compact;
use super::format::Spelling;
use super::input::{Input, corrupt};
use super::message::check_name_length;
use super::{Decode, Encode, Format, Limits, MessageHeader, Reader, Writer};

/// How values are spelled on the wire. Both ends must use the same one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Protocol {
    /// `TBinaryProtocol`: numbers of fixed width.
    #[default]
    Binary,
    /// `TCompactProtocol`: varints, and about half the size.
    Compact,
}

impl Protocol {
    /// The bytes of `value`, within the default [`Limits`].
    pub fn encode<T: Encode + ?Sized>(self, value: &T) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.encode_into(value, &mut bytes, &Limits::DEFAULT).map(|()| bytes)
    }

    /// Appends the bytes of `value` to `output`. If it passes a limit, none are appended.
    #[inline]
    pub fn encode_into<T: Encode + ?Sized>(
        self,
        value: &T,
        output: &mut Vec<u8>,
        limits: &Limits,
    ) -> Result<()> {
        match self {
            Self::Binary => write::<Binary, T>(None, value, output, limits),
            Self::Compact => write::<Compact, T>(None, value, output, limits),
        }
    }

    /// As [`encode_into`](Self::encode_into), with `header` before the struct `body`.
    #[inline]
    pub fn encode_message<T: Encode + ?Sized>(
        self,
        header: MessageHeader<'_>,
        body: &T,
        output: &mut Vec<u8>,
        limits: &Limits,
    ) -> Result<()> {
        check_name_length(header.name.len())?;
        match self {
            Self::Binary => write::<Binary, T>(Some(header), body, output, limits),
            Self::Compact => write::<Compact, T>(Some(header), body, output, limits),
        }
    }

    /// The value that all of `bytes` spell, within the default [`Limits`].
    pub fn decode<T: Decode>(self, mut bytes: &[u8]) -> Result<T> {
        let value = self.decode_from(&mut bytes, &Limits::DEFAULT)?;
        match bytes.len() {
            0 => Ok(value),
            left => Err(corrupt(format_args!("{left} bytes follow the end of the value"))),
        }
    }

    /// Takes one value off the front of `input`. After an error, `input` is as it was.
    #[inline]
    pub fn decode_from<T: Decode>(self, input: &mut &[u8], limits: &Limits) -> Result<T> {
        self.read(input, None, limits)
    }

    /// The value at the front of `bytes`. A `binary` of at least 4 KiB that is a quarter or more of
    /// them shares their memory, with no copy.
    #[inline]
    pub fn decode_shared<T: Decode>(self, bytes: &Bytes, limits: &Limits) -> Result<T> {
        self.read(&mut &bytes[..], Some(bytes), limits)
    }

    /// Splits `message` into its header and the bytes of its body. If the peer uses the other
    /// protocol, or a frame's length comes first, the error says so.
    #[inline]
    pub fn decode_header(self, message: &[u8]) -> Result<(MessageHeader<'_>, &[u8])> {
        let mut input = Input::new(message);
        let header = match self {
            Self::Binary => Binary::read_message(&mut input),
            Self::Compact => Compact::read_message(&mut input),
        };
        Ok((header?, input.rest))
    }

    /// The id of the first field of the struct that `body` starts with, if it has one.
    #[inline]
    pub(crate) fn first_field(self, body: &[u8]) -> Option<i16> {
        let field = match self {
            Self::Binary => Binary::read_field(&mut Input::new(body), 0),
            Self::Compact => Compact::read_field(&mut Input::new(body), 0),
        };
        field.ok()?.map(|(id, _)| id)
    }

    #[inline]
    fn read<T: Decode>(
        self,
        input: &mut &[u8],
        owner: Option<&Bytes>,
        limits: &Limits,
    ) -> Result<T> {
        match self {
            Self::Binary => read::<Binary, T>(input, owner, limits),
            Self::Compact => read::<Compact, T>(input, owner, limits),
        }
    }
}

#[inline]
fn read<F: Format, T: Decode>(
    input: &mut &[u8],
    owner: Option<&Bytes>,
    limits: &Limits,
) -> Result<T> {
    let allowed = &input[..input.len().min(limits.max_message)];
    let mut reader = Reader::<F>::new(allowed, owner, limits);
    let decoded = T::decode(&mut reader);
    match &decoded {
        Ok(_) => *input = &input[allowed.len() - reader.input.rest.len()..],
        Err(error) if error.kind() == ErrorKind::TruncatedFrame => {
            limits.check_message(input.len())?
        }
        Err(_) => {}
    }
    decoded
}

#[inline]
fn write<F: Format, T: Encode + ?Sized>(
    header: Option<MessageHeader<'_>>,
    value: &T,
    output: &mut Vec<u8>,
    limits: &Limits,
) -> Result<()> {
    let start = output.len();
    let mut writer = Writer::<F>::new(std::mem::take(output), limits.max_depth);
    if let Some(header) = header {
        F::write_message(&mut writer.sink, header);
    }
    value.encode(&mut writer);
    *output = writer.sink.bytes;
    // Within this, every length inside fits the wire's `i32` too.
    let limits = Limits { max_message: limits.max_message.min(i32::MAX as usize), ..*limits };
    let written = match writer.too_deep {
        true => Err(limits.too_deep()),
        false => limits.check_message(output.len() - start),
    };
    written.inspect_err(|_| output.truncate(start))
}

impl fmt::Display for Protocol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Binary => "binary",
            Self::Compact => "compact",
        })
    }
}

impl FromStr for Protocol {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "binary" => Ok(Self::Binary),
            "compact" => Ok(Self::Compact),
            _ => {
                let message = format!("{name:?} is not a protocol; use binary or compact");
                Err(Error::new(ErrorKind::InvalidInput, message))
            }
        }
    }
}

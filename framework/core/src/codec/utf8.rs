//! Strings.

use bytes::{Buf, Bytes, BytesMut};

use super::{Codec, Converter, Output};
use crate::{Error, ErrorKind, Result};

/// Makes a string of each frame. Put it above a codec that cuts frames; on the bare stream, where
/// a character can be split between reads, use [`Utf8Stream`].
#[derive(Clone, Copy, Debug, Default)]
pub struct Utf8;

/// The byte stream as text, in pieces that end wherever a read did, but never inside a character.
/// Each invalid sequence is one error.
///
/// ```text
/// 68 69 e5 / bc a0   ->   "hi", "张"
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct Utf8Stream;

#[inline]
pub(super) fn text(what: &str, bytes: &[u8]) -> Result<String> {
    match str::from_utf8(bytes) {
        Ok(text) => Ok(text.to_owned()),
        Err(error) => {
            let (at, byte) = (error.valid_up_to(), bytes[error.valid_up_to()]);
            let message = format!("{what} is not valid UTF-8: it has {byte:#04x} at byte {at}");
            Err(Error::new(ErrorKind::InvalidUtf8, message))
        }
    }
}

impl Converter for Utf8 {
    type WireIn = Bytes;
    type WireOut = Bytes;
    type In = String;
    type Out = String;

    fn decode(&mut self, frame: Bytes) -> Result<String> {
        text("a frame", &frame)
    }

    fn encode(&mut self, text: String) -> Result<Bytes> {
        Ok(text.into())
    }
}

impl Codec for Utf8Stream {
    type In = String;
    type Out = String;

    fn decode(&mut self, input: &mut BytesMut) -> Result<Option<String>> {
        let valid = match str::from_utf8(input) {
            Ok(text) => text.len(),
            Err(error) => match (error.valid_up_to(), error.error_len()) {
                (0, Some(length)) => {
                    let message =
                        format!("the stream is not valid UTF-8: it has {:#04x}", input[0]);
                    input.advance(length);
                    return Err(Error::new(ErrorKind::InvalidUtf8, message));
                }
                (valid, _) => valid,
            },
        };
        let piece = text("the stream", &input[..valid])?;
        input.advance(valid);
        Ok(Some(piece).filter(|piece| !piece.is_empty()))
    }

    fn encode(&mut self, text: String, output: &mut Output) -> Result<()> {
        output.put(text.into());
        Ok(())
    }
}

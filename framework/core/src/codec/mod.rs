//! Codecs cut a byte stream into messages, and converters change a message's type.
//!
//! Every decoder here has a maximum. It skips an oversized frame without buffering it and reports
//! one error; if a handler takes that, decoding goes on after the frame. Results never depend on
//! how the bytes were split, memory follows the bytes received, and time is linear.

mod delimited;
mod fixed_length;
mod length_field;
mod lines;
mod payload;
mod utf8;

use bytes::BytesMut;
pub use delimited::Delimited;
pub use fixed_length::FixedLength;
pub use length_field::{ByteOrder, FrameLayout, LengthField};
pub use lines::{ByteLines, Lines};
pub use payload::Payload;
pub use utf8::{Utf8, Utf8Stream};

pub use crate::channel::Output;
use crate::{Error, ErrorKind, Result};

/// Turns a byte stream into messages, and messages into bytes.
///
/// ```
/// use tickwire::bytes::{Buf, BytesMut};
/// use tickwire::codec::{Codec, Output};
///
/// struct Numbers;
///
/// impl Codec for Numbers {
///     type In = u32;
///     type Out = u32;
///
///     fn decode(&mut self, input: &mut BytesMut) -> tickwire::Result<Option<u32>> {
///         Ok(input.try_get_u32().ok())
///     }
///
///     fn encode(&mut self, number: u32, output: &mut Output) -> tickwire::Result<()> {
///         output.put_slice(&number.to_be_bytes());
///         Ok(())
///     }
/// }
/// ```
pub trait Codec: 'static {
    /// What it decodes.
    type In: 'static;
    /// What it encodes.
    type Out: 'static;

    /// Takes one message off the front of `input`, or returns `None` to wait for more bytes. It is
    /// called again until it does. What it leaves is kept, so it must put a limit on that.
    ///
    /// After an error that took bytes, decoding goes on if a handler takes the error. An error
    /// that took none would only come again, so it closes the channel regardless.
    fn decode(&mut self, input: &mut BytesMut) -> Result<Option<Self::In>>;

    /// As [`decode`](Self::decode), once that has returned `None` and no more bytes will come. By
    /// default, bytes that are left are an error.
    fn decode_eof(&mut self, input: &mut BytesMut) -> Result<Option<Self::In>> {
        truncated_unless_empty(input).map(|()| None)
    }

    /// Appends the bytes of `message`. If it fails, none of them are sent.
    fn encode(&mut self, message: Self::Out, output: &mut Output) -> Result<()>;
}

/// Changes the type of each whole message, in both directions: frames to JSON values and back.
pub trait Converter: 'static {
    /// What it is given from the socket's side.
    type WireIn: 'static;
    /// What it hands to the socket's side.
    type WireOut: 'static;
    /// What it hands to the application's side.
    type In: 'static;
    /// What it is given from the application's side.
    type Out: 'static;

    /// Converts a message that has arrived. An error costs that message alone, if a handler takes it.
    fn decode(&mut self, message: Self::WireIn) -> Result<Self::In>;

    /// Converts a message to send. An error fails that write.
    fn encode(&mut self, message: Self::Out) -> Result<Self::WireOut>;
}

/// Takes what is left at the end of input, and reports it if there is any.
fn truncated_unless_empty(input: &mut BytesMut) -> Result<()> {
    match std::mem::take(input).len() {
        0 => Ok(()),
        count => {
            let message = format!("the input ended {count} bytes into a frame");
            Err(Error::new(ErrorKind::TruncatedFrame, message))
        }
    }
}

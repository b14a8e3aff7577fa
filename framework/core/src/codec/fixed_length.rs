//! Frames of one size.

use bytes::{Bytes, BytesMut};

use super::{Codec, Output};
use crate::{Error, ErrorKind, Result};

/// Frames that all have the same length. Writing refuses any other, which would shift every later
/// frame.
///
/// ```text
/// FixedLength::new(3)     "a" "bcde" "f"   ->   "abc", "def"
/// ```
#[derive(Clone, Copy, Debug)]
pub struct FixedLength(usize);

impl FixedLength {
    /// Frames of `length` bytes.
    ///
    /// # Panics
    ///
    /// If `length` is zero.
    pub fn new(length: usize) -> Self {
        assert!(length > 0, "a frame of fixed length has at least one byte");
        Self(length)
    }
}

impl Codec for FixedLength {
    type In = Bytes;
    type Out = Bytes;

    #[inline]
    fn decode(&mut self, input: &mut BytesMut) -> Result<Option<Bytes>> {
        Ok((input.len() >= self.0).then(|| input.split_to(self.0).freeze()))
    }

    #[inline]
    fn encode(&mut self, frame: Bytes, output: &mut Output) -> Result<()> {
        if frame.len() != self.0 {
            let message = format!("every frame has {} bytes, but this has {}", self.0, frame.len());
            return Err(Error::new(ErrorKind::InvalidInput, message));
        }
        output.put(frame);
        Ok(())
    }
}

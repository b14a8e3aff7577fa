//! Requests, and the one right reply to each.

use std::sync::LazyLock;

use tickwire::bytes::{Buf, BufMut, Bytes, BytesMut};
use tickwire::codec::LengthField;
use tickwire::{Result, random};

pub(crate) const LONGEST_REPLY: u32 = 32 << 10;

/// Replies are stretches of this. It has no short period, so a misplaced byte shows.
static TEXT: LazyLock<Vec<u8>> = LazyLock::new(|| {
    (0..2 * LONGEST_REPLY).map(|place| (place.wrapping_mul(2_654_435_761) >> 24) as u8).collect()
});

#[derive(Clone, Copy, Debug)]
pub(crate) struct Request {
    /// Drawn for each request, so that a reply to any other differs.
    nonce: u64,
    length: u32,
}

pub(crate) fn frames() -> LengthField {
    LengthField::new(2 * LONGEST_REPLY as usize)
}

impl Request {
    pub(crate) fn new(length: u32) -> Self {
        Self { nonce: random::u64(), length }
    }

    pub(crate) fn decode(mut frame: Bytes) -> Result<Self> {
        let nonce = frame.try_get_u64().map_err(std::io::Error::from)?;
        let length = frame.try_get_u32().map_err(std::io::Error::from)?;
        Ok(Self { nonce, length: length.min(LONGEST_REPLY) })
    }

    pub(crate) fn encode(self) -> Bytes {
        let mut frame = BytesMut::new();
        frame.put_u64(self.nonce);
        frame.put_u32(self.length);
        frame.freeze()
    }

    pub(crate) fn reply(self) -> Bytes {
        let start = (self.nonce % u64::from(LONGEST_REPLY)) as usize;
        [&self.nonce.to_be_bytes(), &TEXT[start..][..self.length as usize]].concat().into()
    }
}

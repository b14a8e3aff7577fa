//! Frames that say how long they are.

use bytes::{Buf, Bytes, BytesMut};

use super::{Codec, Output};
use crate::{Error, ErrorKind, Result};

/// Frames with a length field.
///
/// ```text
/// LengthField::new(..)     00 00 00 02 68 69   <->   68 69
/// ```
///
/// Writing is the inverse of reading: it takes what reading would give, puts back what that
/// strips, and fills in the length. A frame over the maximum is refused.
#[derive(Clone, Debug)]
pub struct LengthField {
    layout: FrameLayout,
    /// The least and the greatest value of the length field that make a frame.
    values: (u64, u64),
    /// Whether the layout is [`PLAIN`] but for its maximum.
    plain: bool,
    /// What is left of an oversized frame.
    skipping: u64,
}

/// Where a frame's length is, and what it counts.
///
/// A frame's size is `offset + width + value + adjustment`. Its first `strip` bytes are dropped.
///
/// ```text
/// offset 1, width 3, strip 4          7e 00 00 02 68 69   ->   68 69
/// width 2, adjustment -2, strip 2     00 05 65 6c 6b      ->   65 6c 6b
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FrameLayout {
    /// The largest size, before stripping. 16 MiB and the header by default.
    pub max_frame: usize,
    /// The bytes before the length field. None by default.
    pub offset: u16,
    /// The bytes of the length field: 1, 2, 3, 4 or 8. Four by default.
    pub width: u8,
    /// Added to the field's value: negative if that counts the header too. Zero by default.
    pub adjustment: i32,
    /// The leading bytes that handlers do not see. Four by default.
    pub strip: u16,
    /// Big-endian by default.
    pub order: ByteOrder,
}

/// The order of a number's bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ByteOrder {
    /// The most significant byte first.
    BigEndian,
    /// The least significant byte first.
    LittleEndian,
}

const PLAIN: FrameLayout = FrameLayout {
    max_frame: (16 << 20) + 4,
    offset: 0,
    width: 4,
    adjustment: 0,
    strip: 4,
    order: ByteOrder::BigEndian,
};

impl Default for FrameLayout {
    fn default() -> Self {
        PLAIN
    }
}

impl FrameLayout {
    #[inline]
    fn header(&self) -> usize {
        usize::from(self.offset) + usize::from(self.width)
    }

    /// What a frame's size has beyond the value of its length field.
    #[inline]
    fn overhead(&self) -> i64 {
        self.header() as i64 + i64::from(self.adjustment)
    }

    fn least(&self) -> usize {
        self.header().max(self.strip.into())
    }

    #[inline(always)]
    fn read(&self, field: &[u8]) -> u64 {
        let shift_in = |value: u64, byte: &u8| value << 8 | u64::from(*byte);
        match self.order {
            ByteOrder::BigEndian => field.iter().fold(0, shift_in),
            ByteOrder::LittleEndian => field.iter().rev().fold(0, shift_in),
        }
    }

    #[inline(always)]
    fn write(&self, value: u64, output: &mut Output) {
        let width = usize::from(self.width);
        match self.order {
            ByteOrder::BigEndian => output.put_slice(&value.to_be_bytes()[8 - width..]),
            ByteOrder::LittleEndian => output.put_slice(&value.to_le_bytes()[..width]),
        }
    }

    #[cold]
    fn too_long(&self, size: i128) -> Error {
        let limit = self.max_frame;
        let message = format!("a frame of {size} bytes exceeds the limit of {limit} (max_frame)");
        Error::new(ErrorKind::FrameTooLong, message)
    }
}

impl LengthField {
    /// A 4-byte big-endian length, and then up to `max_payload` bytes, which are the message.
    pub fn new(max_payload: usize) -> Self {
        Self::of(FrameLayout { max_frame: max_payload.saturating_add(4), ..PLAIN })
    }

    fn of(layout: FrameLayout) -> Self {
        let value = |size: usize| size as i128 - i128::from(layout.overhead());
        let least = value(layout.least()).max(0);
        let greatest = value(layout.max_frame).min((1 << (8 * layout.width)) - 1);
        let values = if least <= greatest { (least as u64, greatest as u64) } else { (1, 0) };
        let plain = FrameLayout { max_frame: PLAIN.max_frame, ..layout } == PLAIN;
        Self { layout, values, plain, skipping: 0 }
    }

    #[inline]
    fn allows(&self, value: u64) -> bool {
        self.values.0 <= value && value <= self.values.1
    }

    /// Any other layout. It fails if no frame could fit it.
    pub fn with_layout(layout: FrameLayout) -> Result<Self> {
        let FrameLayout { max_frame, width, .. } = layout;
        let least = layout.least();
        let problem = match width {
            1..=4 | 8 if max_frame >= least => return Ok(Self::of(layout)),
            1..=4 | 8 => {
                format!("max_frame is {max_frame}, but a frame has at least {least} bytes")
            }
            _ => format!("a length field's width is 1, 2, 3, 4 or 8 bytes, not {width}"),
        };
        Err(Error::new(ErrorKind::InvalidInput, problem))
    }

    /// The size of the first frame, once its header has arrived.
    #[inline(always)]
    fn measure(&mut self, layout: FrameLayout, input: &mut BytesMut) -> Result<Option<usize>> {
        let Some(field) = input.get(layout.offset.into()..layout.header()) else { return Ok(None) };
        match layout.read(field) {
            value if self.allows(value) => {
                Ok(Some(value.wrapping_add_signed(layout.overhead()) as usize))
            }
            value => Err(self.reject(value, input)),
        }
    }

    #[inline(always)]
    fn frame(&self, layout: FrameLayout, mut message: Bytes, output: &mut Output) -> Result<()> {
        let (offset, strip) = (usize::from(layout.offset), usize::from(layout.strip));
        let header = layout.header();
        if strip > 0 && (offset > 0 || strip > header) {
            let problem =
                "this layout strips more than its length field, so it cannot write frames";
            return Err(Error::new(ErrorKind::InvalidInput, problem));
        }
        let size = message.len() + strip;
        let value = (size as u64).checked_add_signed(-layout.overhead());
        let Some(value) = value.filter(|&value| self.allows(value)) else {
            return Err(self.refuse(size));
        };
        if offset > 0 {
            output.put_slice(&message[..offset]);
        }
        layout.write(value, output);
        if strip < header {
            message.advance(header - strip);
        }
        output.put(message);
        Ok(())
    }

    #[cold]
    fn skip(&mut self, input: &mut BytesMut) {
        let count = self.skipping.min(input.len() as u64);
        input.advance(count as usize);
        self.skipping -= count;
    }

    /// Looks at the next frame first, since a corrupt one must be reported with no input taken.
    #[cold]
    fn skip_to_next_frame(&mut self, input: &mut BytesMut) -> Result<()> {
        let next = usize::try_from(self.skipping).ok().and_then(|start| input.get(start..));
        if let Some(field) =
            next.and_then(|next| next.get(self.layout.offset.into()..self.layout.header()))
        {
            self.size_of(self.layout.read(field))?;
        }
        self.skip(input);
        Ok(())
    }

    /// Fails if no frame is that small. Taking no input makes that final, as it should be: the next
    /// frame cannot be found.
    fn size_of(&self, value: u64) -> Result<i128> {
        let (size, least) =
            (i128::from(value) + i128::from(self.layout.overhead()), self.layout.least());
        if size >= least as i128 {
            return Ok(size);
        }
        let message =
            format!("a length field gives a frame of {size} bytes, but the least is {least}");
        Err(Error::new(ErrorKind::CorruptFrame, message))
    }

    #[cold]
    fn reject(&mut self, value: u64, input: &mut BytesMut) -> Error {
        let size = match self.size_of(value) {
            Ok(size) => size,
            Err(corrupt) => return corrupt,
        };
        self.skipping = size.try_into().unwrap_or(u64::MAX);
        self.skip(input);
        self.layout.too_long(size)
    }

    #[cold]
    fn refuse(&self, size: usize) -> Error {
        let FrameLayout { max_frame, width, .. } = self.layout;
        if size > max_frame {
            return self.layout.too_long(size as i128);
        }
        let message =
            format!("this {width}-byte length field cannot describe a frame of {size} bytes");
        Error::new(ErrorKind::InvalidInput, message)
    }
}

// Nearly every protocol has the plain layout. Handing it over as a constant lets the compiler make
// a version of the general code for it, which takes half the instructions.
impl Codec for LengthField {
    type In = Bytes;
    type Out = Bytes;

    #[inline(always)]
    fn decode(&mut self, input: &mut BytesMut) -> Result<Option<Bytes>> {
        if self.skipping > 0 {
            self.skip_to_next_frame(input)?;
        }
        let size =
            if self.plain { self.measure(PLAIN, input) } else { self.measure(self.layout, input) };
        let Some(size) = size?.filter(|&size| size <= input.len()) else { return Ok(None) };
        let mut frame = input.split_to(size).freeze();
        frame.advance(self.layout.strip.into());
        Ok(Some(frame))
    }

    #[inline(always)]
    fn encode(&mut self, message: Bytes, output: &mut Output) -> Result<()> {
        if self.plain {
            self.frame(PLAIN, message, output)
        } else {
            self.frame(self.layout, message, output)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_corrupt_frame_behind_a_skipped_one_takes_no_input() {
        let layout = FrameLayout { max_frame: 2, width: 1, adjustment: -1, strip: 1, ..PLAIN };
        let mut codec = LengthField::with_layout(layout).unwrap();
        let mut input = BytesMut::from(&[3, 7][..]);
        assert_eq!(codec.decode(&mut input).unwrap_err().kind(), ErrorKind::FrameTooLong);
        input.extend([7, 0]);
        assert_eq!(codec.decode(&mut input).unwrap_err().kind(), ErrorKind::CorruptFrame);
        assert_eq!(input, [7, 0][..]);
    }
}

//! Frames that say how long they are.

use tickwire::ErrorKind;
use tickwire::codec::{self, ByteOrder, FrameLayout};

use super::{Item, Model, limit};

/// The model of [`codec::LengthField`]. The fields are those of a [`FrameLayout`].
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
#[expect(missing_docs, reason = "the layout documents them")]
pub struct LengthField {
    /// 255 is no limit.
    pub max_frame: u8,
    pub offset: u8,
    pub width: u8,
    pub adjustment: i32,
    pub strip: u8,
    pub little_endian: bool,
}

impl LengthField {
    fn header(self) -> usize {
        usize::from(self.offset) + usize::from(self.width)
    }

    fn least(self) -> usize {
        self.header().max(self.strip.into())
    }

    /// Where the field's bytes are, from the least significant.
    fn places(self) -> Vec<usize> {
        let places = usize::from(self.offset)..self.header();
        if self.little_endian { places.collect() } else { places.rev().collect() }
    }

    /// Writes the size of `frame` into its field. False if the field cannot say it.
    pub fn stamp(self, frame: &mut [u8]) -> bool {
        let mut value = frame.len() as i128 - self.header() as i128 - i128::from(self.adjustment);
        if frame.len() < self.header() || value < 0 {
            return false;
        }
        for place in self.places() {
            frame[place] = (value % 256) as u8;
            value /= 256;
        }
        value == 0
    }
}

impl Model for LengthField {
    type Codec = codec::LengthField;

    fn codec(&self) -> Option<Self::Codec> {
        let codec = codec::LengthField::with_layout(FrameLayout {
            max_frame: limit(self.max_frame),
            offset: self.offset.into(),
            width: self.width,
            adjustment: self.adjustment,
            strip: self.strip.into(),
            order: if self.little_endian { ByteOrder::LittleEndian } else { ByteOrder::BigEndian },
        });
        let valid = [1, 2, 3, 4, 8].contains(&self.width) && self.least() <= limit(self.max_frame);
        assert_eq!(codec.is_ok(), valid, "whether the layout is accepted");
        codec.ok()
    }

    fn read(&self, mut stream: &[u8]) -> Vec<Item> {
        let mut items = Vec::new();
        while stream.len() >= self.header() {
            let digits = self.places().into_iter().zip(0..);
            let value: i128 = digits.map(|(at, n)| i128::from(stream[at]) * 256_i128.pow(n)).sum();
            let size = self.header() as i128 + value + i128::from(self.adjustment);
            if size < self.least() as i128 {
                items.push(Err(ErrorKind::CorruptFrame));
                return items;
            }
            let (frame, rest) = stream.split_at(size.min(stream.len() as i128) as usize);
            items.push(if size > limit(self.max_frame) as i128 {
                Err(ErrorKind::FrameTooLong)
            } else if size > frame.len() as i128 {
                Err(ErrorKind::TruncatedFrame)
            } else {
                Ok(frame[self.strip.into()..].to_vec())
            });
            stream = rest;
        }
        items.extend((!stream.is_empty()).then_some(Err(ErrorKind::TruncatedFrame)));
        items
    }

    fn echo(&self, message: &[u8]) -> Option<Item> {
        let strip = usize::from(self.strip);
        let restorable = (0..strip).all(|place| self.places().contains(&place));
        let mut frame = [&vec![0; strip], message].concat();
        let fits = frame.len() <= limit(self.max_frame) && self.stamp(&mut frame);
        (restorable && fits).then(|| Ok(frame.split_off(strip)))
    }

    fn most_held(&self) -> usize {
        limit(self.max_frame) - 1
    }
}

//! Each codec against its model: under every split of a short stream, under random splits of a long
//! one, and reading back what it wrote.

use std::num::NonZeroU8;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use tickwire::codec::{Converter, Utf8};
use tickwire_models::codec::{
    ByteLines, Delimited, FixedLength, LengthField, Lines, Model, Utf8Stream,
};

/// A stream of this many bytes has 128 splits.
const SHORT: usize = 8;

/// The sizes of the pieces, for each way to cut `length` bytes.
fn every_split(length: usize) -> impl Iterator<Item = Vec<u8>> {
    (0..1u32 << length.saturating_sub(1)).map(move |cuts| {
        let bytes: Vec<_> = (0..length).collect();
        bytes.split_inclusive(|at| cuts >> at & 1 == 1).map(|piece| piece.len() as u8).collect()
    })
}

fn sizes() -> impl Strategy<Value = Vec<u8>> {
    prop_oneof![vec(1..4u8, 0..80), vec(1..30u8, 0..10)]
}

/// Bytes made of up to `most` of these few `parts`, so that the ones that matter meet often.
fn made_of(parts: &'static [&[u8]], most: usize) -> impl Strategy<Value = Vec<u8>> + Clone {
    vec(select(parts), 0..=most).prop_map(|parts| parts.concat())
}

fn max_length() -> impl Strategy<Value = u8> {
    prop_oneof![6 => 0..7u8, 1 => Just(u8::MAX)]
}

/// The three properties of a codec, from strategies for its model with a stream, and for a message.
macro_rules! properties {
    ($codec:ident, $reading:expr, $message:expr) => {
        mod $codec {
            use super::*;

            proptest! {
                #![proptest_config(crate::cases(60))]

                #[test]
                fn reads_the_same_under_every_split((model, mut stream) in $reading) {
                    stream.truncate(SHORT);
                    every_split(stream.len()).for_each(|sizes| model.check_reading(&stream, &sizes));
                }
            }

            proptest! {
                #![proptest_config(crate::cases(600))]

                #[test]
                fn reads_long_streams_as_its_model_does((model, stream) in $reading, sizes in sizes()) {
                    model.check_reading(&stream, &sizes);
                }

                #[test]
                fn reads_back_what_it_agrees_to_write(
                    (model, _) in $reading,
                    messages in vec($message, 0..6),
                    sizes in sizes(),
                ) {
                    model.check_round_trip(&messages, &sizes);
                }
            }
        }
    };
}

const LINE_PARTS: &[&[u8]] = &[b"a", b"b", b"\r", b"\n", b"\r\n", b"\xc3\xa9", b"\xc3"];
const DELIMITED_PARTS: &[&[u8]] = &[b"$", b"#", b"!", b"a"];
const UTF8_PARTS: &[&[u8]] = &[
    b"a",
    "é".as_bytes(),
    "张".as_bytes(),
    "🦀".as_bytes(),
    b"\x80",
    b"\xc0",
    b"\xe5",
    b"\xed\xa0",
    b"\xf0\x9f",
    b"\xff",
];

fn byte_lines() -> impl Strategy<Value = ByteLines> {
    (max_length(), any::<bool>()).prop_map(|(max_length, crlf)| ByteLines { max_length, crlf })
}

fn delimited() -> impl Strategy<Value = Delimited> {
    let delimiters = vec(vec(select(&b"$#!"[..]), 1..4), 1..4);
    (max_length(), delimiters, any::<bool>()).prop_map(|(max_length, delimiters, keep)| Delimited {
        max_length,
        delimiters,
        keep,
    })
}

fn fixed_length() -> impl Strategy<Value = FixedLength> {
    (1..6u8).prop_map(|length| FixedLength(NonZeroU8::new(length).unwrap()))
}

fn layout() -> impl Strategy<Value = LengthField> {
    let offset = prop_oneof![Just(0), 0..3u8];
    let width = prop_oneof![8 => select(&[1, 1, 2, 3, 4, 4, 8][..]), 1 => 0..10u8];
    let adjustment = prop_oneof![4 => Just(0), 4 => -10..4, 1 => any::<i32>()];
    (offset, width, adjustment, any::<bool>(), 0..12u8, max_length()).prop_map(
        |(offset, width, adjustment, little_endian, strip, room)| {
            let header = offset + width;
            let strip = if strip > header + 2 { header } else { strip };
            let max_frame = header.saturating_add(room);
            LengthField { max_frame, offset, width, adjustment, strip, little_endian }
        },
    )
}

/// Random bytes are nearly always one huge frame, so most of these get a true length.
fn length_field() -> impl Strategy<Value = (LengthField, Vec<u8>)> {
    let byte = prop_oneof![Just(0), Just(0xff), any::<u8>()];
    let frames = vec((vec(byte, 20), 0..9usize, prop::bool::weighted(0.8)), 0..8);
    (layout(), frames, 0..3usize).prop_map(|(model, frames, lost)| {
        let mut stream = Vec::new();
        for (mut frame, payload, honest) in frames {
            frame.truncate(usize::from(model.offset + model.width) + payload);
            if honest {
                model.stamp(&mut frame);
            }
            stream.extend(frame);
        }
        stream.truncate(stream.len().saturating_sub(lost));
        (model, stream)
    })
}

properties!(byte_lines, (byte_lines(), made_of(LINE_PARTS, 40)), made_of(LINE_PARTS, 4));
properties!(lines, (byte_lines().prop_map(Lines), made_of(LINE_PARTS, 40)), made_of(LINE_PARTS, 4));
properties!(delimited, (delimited(), made_of(DELIMITED_PARTS, 60)), made_of(DELIMITED_PARTS, 5));
properties!(fixed_length, (fixed_length(), vec(any::<u8>(), 0..40)), vec(any::<u8>(), 0..6));
properties!(
    length_field,
    length_field(),
    prop_oneof![9 => vec(any::<u8>(), 0..14), 1 => vec(any::<u8>(), 250..260)]
);
properties!(utf8_stream, (Just(Utf8Stream), made_of(UTF8_PARTS, 30)), made_of(&UTF8_PARTS[..4], 5));

proptest! {
    #![proptest_config(crate::cases(300))]

    #[test]
    fn a_frame_is_a_string_if_it_is_utf8(frame in made_of(UTF8_PARTS, 4)) {
        let text = Utf8.decode(frame.clone().into()).ok();
        prop_assert_eq!(&text, &String::from_utf8(frame.clone()).ok());
        prop_assert!(text.is_none_or(|text| Utf8.encode(text).unwrap() == frame));
    }
}

//! The stock decoders on a live channel, with the bytes split as the test says.

use tickwire::bytes::Bytes;
use tickwire::codec::{ByteOrder, Codec, FrameLayout, LengthField, Lines, Utf8Stream};
use tickwire::{Context, Handler, Result};
use tickwire_suite::*;

/// Counts the bytes that pass, so that the test can send each piece as a read of its own.
struct Meter(Transcript<u8>);

impl Handler for Meter {
    type In = Bytes;
    type Out = Bytes;

    fn read(&mut self, ctx: &mut Context<Self>, bytes: Bytes) -> Result<()> {
        bytes.iter().for_each(|byte| self.0.push(*byte));
        ctx.forward(bytes);
        Ok(())
    }
}

/// What a handler that takes errors sees of these reads and then the end of input.
fn decode<C, T>(codec: &C, reads: &[&[u8]]) -> Result<Vec<String>>
where
    C: Codec<In = T, Out = T> + Clone + Send + Sync,
    T: std::fmt::Debug + 'static,
{
    let arrived = Transcript::default();
    let (meter, codec) = (arrived.clone(), codec.clone());
    let rig = Rig::connected(move |p, seen| {
        p.handler(Meter(meter.clone()))
            .codec(codec.clone())
            .handler(Recorder::new(seen).taking_errors())
    })?;
    for read in reads {
        rig.peer.send(read)?;
        arrived.take(read.len());
    }
    // The channel may have gone already.
    let _ = rig.peer.finish();
    let mut seen = rig.seen.until("inactive");
    seen.retain(|event| event.starts_with("read") || event.starts_with("error"));
    Ok(seen)
}

/// Checks `input` whole, and a byte at a time.
#[track_caller]
fn check<C, T>(codec: C, input: &[u8], expected: &[&str]) -> Result<()>
where
    C: Codec<In = T, Out = T> + Clone + Send + Sync,
    T: std::fmt::Debug + 'static,
{
    assert_eq!(decode(&codec, &[input])?, expected);
    assert_eq!(decode(&codec, &input.chunks(1).collect::<Vec<_>>())?, expected);
    Ok(())
}

#[apply(on_both)]
#[seeds(5)]
fn a_line_of_the_maximum_is_one_line_though_its_ending_is_split() -> Result<()> {
    assert_eq!(decode(&Lines::new(4), &[b"abcd\r", b"\n"])?, [r#"read "abcd""#]);
    check(Lines::new(4), b"abcd\rx\nok\n", &["error FrameTooLong", r#"read "ok""#])
}

#[apply(on_both)]
#[seeds(5)]
fn lines_end_at_lf_or_crlf_a_lone_cr_is_data_and_an_empty_line_is_a_frame() -> Result<()> {
    let expected = [r#"read "a""#, r#"read "b""#, r#"read "c\rd""#, r#"read """#, r#"read """#];
    check(Lines::new(8), b"a\nb\r\nc\rd\n\n\r\n", &expected)
}

#[apply(on_both)]
#[seeds(5)]
fn at_the_end_of_input_a_last_line_is_a_line_and_an_unfinished_frame_an_error() -> Result<()> {
    check(Lines::new(8), b"a\nlast", &[r#"read "a""#, r#"read "last""#])?;
    check(LengthField::new(8), b"\0\0\0\x01a\0\0", &[r#"read b"a""#, "error TruncatedFrame"])?;
    check(LengthField::new(8), b"\0\0\0\x02a", &["error TruncatedFrame"])?;
    check(Utf8Stream, &"张".as_bytes()[..2], &["error TruncatedFrame"])
}

#[apply(on_both)]
#[seeds(5)]
fn an_oversized_or_invalid_frame_is_one_error_and_decoding_resumes_after_it() -> Result<()> {
    let expected =
        ["error FrameTooLong", "error InvalidUtf8", r#"read "张""#, "error FrameTooLong"];
    check(Lines::new(3), b"much too long\na\xff\n\xe5\xbc\xa0\nnever ends", &expected)?;
    check(
        LengthField::new(2),
        b"\0\0\0\x05large\0\0\0\x02ok",
        &["error FrameTooLong", r#"read b"ok""#],
    )
}

fn hex(text: &str) -> Vec<u8> {
    text.split_whitespace().map(|byte| u8::from_str_radix(byte, 16).unwrap()).collect()
}

fn layout(
    (max_frame, offset, width, adjustment, strip): (usize, u16, u8, i32, u16),
) -> FrameLayout {
    FrameLayout { max_frame, offset, width, adjustment, strip, order: ByteOrder::BigEndian }
}

#[apply(on_both)]
#[seeds(5)]
fn a_frame_is_offset_width_value_and_adjustment_less_what_is_stripped() -> Result<()> {
    let cases: [(_, _, &[_]); 8] = [
        ((64, 0, 2, 0, 0), "00 03 63 61 74", &["00 03 63 61 74"]),
        ((64, 0, 2, 0, 2), "00 / 02 6f / 78 00 00 00 01 21", &["6f 78", "", "21"]),
        ((64, 0, 2, -2, 2), "00 05 65 6c 6b", &["65 6c 6b"]),
        ((64, 1, 3, 0, 4), "7e 00 00 02 68 69", &["68 69"]),
        ((64, 0, 1, 2, 1), "01 a0 a1 55", &["a0 a1 55"]),
        ((4, 0, 1, 0, 1), "04 01 02 / 03 04 / 01 99", &["error FrameTooLong", "99"]),
        ((64, 0, 2, -2, 2), "00 01", &["error CorruptFrame"]),
        ((64, 0, 8, 0, 8), "ff ff ff ff ff ff ff ff", &["error FrameTooLong"]),
    ];
    let event = |frame: &&str| match frame.starts_with("error") {
        true => (*frame).to_owned(),
        false => format!("read {:?}", Bytes::from(hex(frame))),
    };
    for (settings, input, frames) in cases {
        let reads: Vec<_> = input.split('/').map(hex).collect();
        let reads: Vec<_> = reads.iter().map(Vec::as_slice).collect();
        let seen = decode(&LengthField::with_layout(layout(settings))?, &reads)?;
        assert_eq!(seen, frames.iter().map(event).collect::<Vec<_>>(), "{settings:?}");
    }
    Ok(())
}

#[apply(on_both)]
#[seeds(2)]
fn every_width_reads_and_writes_in_either_byte_order() -> Result<()> {
    for width in [1, 2, 3, 4, 8] {
        for order in [ByteOrder::BigEndian, ByteOrder::LittleEndian] {
            let codec = LengthField::with_layout(FrameLayout {
                order,
                ..layout((64, 0, width, 0, width.into()))
            })?;
            let rig = Rig::connected(move |p, seen| {
                echo(p.codec(codec.clone()).handler(Recorder::new(seen)))
            })?;
            let mut frame = vec![0; width.into()];
            frame[if order == ByteOrder::BigEndian { usize::from(width) - 1 } else { 0 }] = 2;
            frame.extend(b"hi");
            rig.peer.send(&frame)?;
            rig.seen.expect(["active", r#"read b"hi""#]);
            rig.peer.expect(&frame);
        }
    }
    assert!(LengthField::with_layout(layout((64, 0, 5, 0, 0))).is_err());
    Ok(())
}

#[apply(on_both)]
fn a_corrupt_length_closes_the_channel_even_if_a_handler_takes_the_error() -> Result<()> {
    let codec = LengthField::with_layout(layout((64, 0, 2, -2, 2)))?;
    let rig = Rig::accepted(move |p, seen| {
        p.codec(codec.clone()).handler(Recorder::new(seen).taking_errors())
    })?;
    rig.peer.send([0, 1])?;
    let error = rig.channel.closed().wait().unwrap_err();
    assert_eq!(error.to_string(), "a length field gives a frame of 1 bytes, but the least is 2");
    assert_eq!(rig.seen.drain(), ["active", "error CorruptFrame", "inactive"]);
    Ok(())
}

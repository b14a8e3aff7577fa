//! Frames that end at a delimiter, and frames of a fixed length.

use tickwire::bytes::{Bytes, BytesMut};
use tickwire::codec::{Codec, Delimited, FixedLength, Output};
use tickwire::{ErrorKind, Result};
use tickwire_suite::*;

type Outcome = Result<Bytes, ErrorKind>;

/// What `codec` makes of `pieces` and the end of input, when every error is taken.
fn decode<'a>(
    mut codec: impl Codec<In = Bytes>,
    pieces: impl IntoIterator<Item = &'a [u8]>,
) -> Vec<Outcome> {
    let (mut input, mut outcomes) = (BytesMut::new(), Vec::new());
    for piece in pieces {
        input.extend_from_slice(piece);
        let mut before = input.len();
        while let Some(outcome) = codec.decode(&mut input).transpose() {
            assert!(std::mem::replace(&mut before, input.len()) > input.len(), "it took nothing");
            outcomes.push(outcome.map_err(|error| error.kind()));
        }
    }
    outcomes.extend(codec.decode_eof(&mut input).map_err(|error| error.kind()).transpose());
    assert!(input.is_empty());
    outcomes
}

fn encode(codec: &mut impl Codec<Out = Bytes>, message: &[u8]) -> Result<Bytes> {
    let mut output = Output::default();
    codec.encode(Bytes::copy_from_slice(message), &mut output).map(|()| output.into_bytes())
}

fn frame(text: &'static str) -> Outcome {
    Ok(text.into())
}

/// Every string of `a`, `b` and `x` up to this length.
fn all_strings(longest: u32) -> impl Iterator<Item = Vec<u8>> {
    let spell = |length, number: usize| -> Vec<u8> {
        (0..length).map(|place| b"abx"[number / 3usize.pow(place) % 3]).collect()
    };
    (0..=longest).flat_map(move |length| (0..3usize.pow(length)).map(move |n| spell(length, n)))
}

/// The rule as the documentation gives it, with a maximum of two.
fn model(delimiters: &[&str], input: &[u8]) -> Vec<Outcome> {
    let (mut outcomes, mut held) = (Vec::new(), Vec::new());
    for &byte in input {
        held.push(byte);
        let ending = delimiters.iter().filter(|d| held.ends_with(d.as_bytes())).map(|d| d.len());
        if let Some(ending) = ending.max() {
            let frame = Bytes::copy_from_slice(&held[..held.len() - ending]);
            outcomes.push(Some(frame).filter(|f| f.len() <= 2).ok_or(ErrorKind::FrameTooLong));
            held.clear();
        }
    }
    let hopeless = held.len() >= 2 + delimiters.iter().map(|d| d.len()).max().unwrap();
    let rest = if hopeless { ErrorKind::FrameTooLong } else { ErrorKind::TruncatedFrame };
    outcomes.extend((!held.is_empty()).then_some(Err(rest)));
    outcomes
}

const DELIMITERS: [&[&str]; 5] = [&["a"], &["aa"], &["aba"], &["b", "ab"], &["aa", "bb", "abx"]];

#[test]
fn delimited_frames_never_depend_on_how_the_bytes_were_split() {
    for delimiters in DELIMITERS {
        let codec = Delimited::any_of(2, delimiters).unwrap();
        for input in all_strings(7) {
            let expected = model(delimiters, &input);
            let check = |found| assert_eq!(found, expected, "{}", input.escape_ascii());
            check(decode(codec.clone(), input.chunks(1)));
            (0..input.len())
                .for_each(|at| check(decode(codec.clone(), [&input[..at], &input[at..]])));
        }
    }
}

#[test]
fn a_write_is_refused_exactly_when_the_peer_would_read_something_else() {
    for delimiters in DELIMITERS {
        let mut codec = Delimited::any_of(64, delimiters).unwrap();
        let mut keeping = codec.clone().keep_delimiter();
        for message in all_strings(5) {
            let comes_back = |codec: &Delimited, wire: &[u8]| {
                decode(codec.clone(), [wire]) == [Ok(message.clone().into())]
            };
            let wire = [&message, delimiters[0].as_bytes()].concat();
            let expected = comes_back(&codec, &wire).then_some(wire.into());
            assert_eq!(encode(&mut codec, &message).ok(), expected);
            let expected = comes_back(&keeping, &message).then(|| message.clone().into());
            assert_eq!(encode(&mut keeping, &message).ok(), expected);
        }
    }
    let error = encode(&mut Delimited::new(64, "$$"), b"5$").unwrap_err();
    assert_eq!(error.to_string(), "this frame would be cut at byte 1 by a delimiter");
}

#[test]
fn a_kept_delimiter_does_not_count_towards_the_maximum() {
    let codec = Delimited::any_of(2, ["\n", "\r\n"]).unwrap().keep_delimiter();
    let frames = [frame("ab\r\n"), frame("\n"), Err(ErrorKind::FrameTooLong)];
    assert_eq!(decode(codec, [&b"ab\r"[..], b"\n\nabc\n"]), frames);
}

#[test]
fn an_oversized_frame_is_one_error_and_is_not_buffered() {
    let (mut codec, mut input, mut errors) = (Delimited::new(100, "END"), BytesMut::new(), vec![]);
    for _ in 0..1000 {
        input.extend_from_slice(&[b'E'; 60]);
        errors.extend(codec.decode(&mut input).err().map(|error| error.to_string()));
        assert!(input.len() <= 60);
    }
    assert_eq!(errors, ["a frame exceeds the limit of 100 bytes (max_length)"]);
    input.extend_from_slice(b"NDnextEND");
    assert_eq!(codec.decode(&mut input), Ok(Some("next".into())));
}

/// A search from the start at each byte, or to the end for each frame, would take hours.
#[test]
fn a_byte_at_a_time_and_an_absent_delimiter_both_take_linear_time() {
    let near_misses = [&vec![b'$'; 300_000][..], b"#$"].concat();
    let frames = decode(Delimited::new(usize::MAX, "#$"), near_misses.chunks(1));
    assert_eq!(frames, [Ok(vec![b'$'; 300_000].into())]);
    let codec = Delimited::any_of(1, ["absent", "\0", ";"]).unwrap();
    assert_eq!(decode(codec, [&vec![b';'; 300_000][..]]).len(), 300_000);
}

#[test]
fn delimiters_that_cannot_work_are_refused() {
    let problem = |all: &[&str]| Delimited::any_of(64, all).unwrap_err().to_string();
    assert_eq!(problem(&[]), "frames need a delimiter, and it cannot be empty");
    assert_eq!(problem(&[";", ""]), problem(&[]));
    assert_eq!(problem(&["\r", "\r\n"]), r#"no frame could end at "\r\n": "\r" is first"#);
}

#[test]
fn fixed_length_frames_never_depend_on_how_the_bytes_were_split() {
    for size in 1..=8 {
        let frames = [frame("abc"), frame("def"), Err(ErrorKind::TruncatedFrame)];
        assert_eq!(decode(FixedLength::new(3), b"abcdefgh".chunks(size)), frames);
        assert_eq!(decode(FixedLength::new(3), b"abcdef".chunks(size)), frames[..2]);
    }
    assert_eq!(encode(&mut FixedLength::new(3), b"abc"), Ok("abc".into()));
    let error = encode(&mut FixedLength::new(3), b"ab").unwrap_err();
    assert_eq!(error.to_string(), "every frame has 3 bytes, but this has 2");
}

#[apply(on_both)]
fn a_channel_echoes_delimited_frames_and_fails_on_an_unfinished_one() -> Result<()> {
    let rig = Rig::accepted(|p, _| echo(p.codec(Delimited::any_of(8, [";", "\0"]).unwrap())))?;
    rig.peer.send("one\0two;thr")?;
    rig.peer.finish()?;
    rig.peer.expect_last("one;two;");
    let cause = rig.channel.closed().wait().unwrap_err();
    assert_eq!(cause.to_string(), "the input ended 3 bytes into a frame");
    Ok(())
}

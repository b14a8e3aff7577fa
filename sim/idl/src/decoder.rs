//! What holds for a decoder on any input.

use tickwire::ErrorKind;
use tickwire_thrift::wire::{Decode, Limits, MessageHeader, MessageKind, Protocol, Scanner};

use crate::awkward::F2 as NoFields;
use crate::everything::{Choice, Everything, Scalars};

/// Reads `input` as several types and as a stream of messages.
///
/// # Panics
///
/// If a decoder does, if a value that was read changes on its way through either protocol, or if
/// decoding, skipping and scanning disagree on where it ends.
pub fn check_decoder(protocol: Protocol, input: &[u8]) {
    let skipped = length_as::<NoFields>(protocol, input);
    let decoded = [
        length_as::<Everything>(protocol, input),
        length_as::<Scalars>(protocol, input),
        length_as::<Choice>(protocol, input),
    ];
    assert!(decoded.iter().all(|length| length.is_none() || *length == skipped));

    let header = MessageHeader { name: "f", kind: MessageKind::Call, seqid: 1 };
    let mut message = Vec::new();
    protocol
        .encode_message(header, &NoFields {}, &mut message, &Limits::DEFAULT)
        .expect("it is small");
    message.pop();
    let header_length = message.len();
    message.extend(input);
    let scanned = scan(protocol, &message).ok().flatten();
    assert_eq!(scanned, skipped.map(|length| header_length + length));

    if let Ok(Some(length)) = scan(protocol, input) {
        let (_, body) = protocol.decode_header(&input[..length]).expect("the scanner read it");
        protocol.decode::<NoFields>(body).expect("the scanner passed it");
    }
}

/// How many bytes the `T` at the front of `input` takes, if there is one.
fn length_as<T: Decode>(protocol: Protocol, input: &[u8]) -> Option<usize> {
    let mut rest = input;
    let value: T = protocol.decode_from(&mut rest, &Limits::DEFAULT).ok()?;
    // Defaults are written too, and may lie below the deepest level that was read.
    let limits = Limits { max_depth: Limits::DEFAULT.max_depth + 2, ..Limits::DEFAULT };
    let encode = |protocol: Protocol, value: &T| {
        let mut bytes = Vec::new();
        protocol.encode_into(value, &mut bytes, &limits).expect("it was within the limits");
        bytes
    };
    for other in [Protocol::Binary, Protocol::Compact] {
        let again =
            other.decode_from(&mut &encode(other, &value)[..], &limits).expect("it was written");
        // As bytes, since NaN is not equal to itself.
        assert_eq!(encode(Protocol::Compact, &again), encode(Protocol::Compact, &value));
    }
    Some(input.len() - rest.len())
}

/// The length of the first message, which must not depend on how the bytes arrive.
fn scan(protocol: Protocol, stream: &[u8]) -> Result<Option<usize>, ErrorKind> {
    let [whole, by_bytes] = [stream.len(), 0].map(|first| {
        let mut scanner = Scanner::new(protocol, Limits::DEFAULT);
        let mut outcomes = (first..=stream.len()).map(|end| scanner.scan(&stream[..end]));
        outcomes
            .find(|outcome| *outcome != Ok(None))
            .unwrap_or(Ok(None))
            .map_err(|error| error.kind())
    });
    assert_eq!(whole, by_bytes);
    whole
}

//! What a peer can make a decoder take, of the heap and of the stack.

use std::collections::{BTreeMap, BTreeSet};

use allocation_counter::measure;
use thrift::protocol::{TListIdentifier, TType};
use tickwire::ErrorKind;
use tickwire_idl_checks::awkward::{F2 as NoFields, Nothing};
use tickwire_idl_checks::everything::{Heavy, Link, Strings16, Wide, WideChoice};
use tickwire_thrift::wire::{Bytes, Decode, Limits, Protocol};

use crate::PROTOCOLS;
use crate::tree::{Tree, apache_bytes};

/// Room for an error's message, and for the one value that brought it on.
const FOR_THE_ERROR: usize = 1000;

/// The error from decoding `bytes`, and the most memory that was in use on the way.
fn refusal<T: Decode>(protocol: Protocol, bytes: &[u8]) -> (tickwire::Error, usize) {
    let mut error = None;
    let used = measure(|| error = protocol.decode::<T>(bytes).err());
    (error.expect("it is refused"), used.bytes_max as usize)
}

#[test]
fn a_length_that_the_input_cannot_back_allocates_nothing() {
    use Protocol::{Binary, Compact};
    let refusals = [
        refusal::<String>(Binary, b"\x7f\xff\xff\xffabcd"),
        refusal::<Bytes>(Compact, b"\xff\xff\xff\xff\x07abc"),
        refusal::<Vec<Wide>>(Binary, b"\x0c\x7f\xff\xff\xff\0\0\0"),
        refusal::<Vec<i64>>(Binary, b"\x0a\0\0\0\x08abcdefgh"),
        refusal::<BTreeSet<String>>(Compact, b"\xf8\xff\xff\xff\xff\x07\0\0"),
        refusal::<BTreeMap<i8, Wide>>(Compact, b"\xff\xff\xff\xff\x07\x3c\0\0"),
        refusal::<Nothing>(Compact, b"\x19\xf6\xff\xff\xff\xff\x07\0"),
    ];
    for (error, used) in refusals {
        assert_eq!(error.kind(), ErrorKind::TruncatedFrame, "{error}");
        assert!(used < FOR_THE_ERROR, "{used} bytes for {error}");
    }
}

#[test]
fn small_encodings_of_large_values_stay_within_the_expansion_limit() {
    fn check<T: Decode>(element: TType, one: &[u8]) {
        let count = 20_000;
        let header = TListIdentifier::new(element, count as i32);
        let mut bytes = apache_bytes(Protocol::Compact, |out| out.write_list_begin(&header));
        bytes.extend(one.repeat(count));
        let (error, used) = refusal::<Vec<T>>(Protocol::Compact, &bytes);
        assert!(error.to_string().ends_with("(max_expansion)"), "{error}");
        assert!(
            used <= 128 * bytes.len() + (1 << 20) + FOR_THE_ERROR,
            "{used} bytes for {}",
            bytes.len()
        );

        let generous = Limits { max_expansion: 2000, ..Limits::DEFAULT };
        let list: Vec<T> = Protocol::Compact.decode_from(&mut &bytes[..], &generous).unwrap();
        assert_eq!(list.len(), count);
    }
    check::<Strings16>(TType::Struct, b"\0");
    check::<Box<Strings16>>(TType::Struct, b"\0");
    check::<Heavy>(TType::Struct, b"\0");
    check::<BTreeMap<i8, Strings16>>(TType::Map, b"\x01\x3c\0\0");
}

#[test]
fn ordinary_sparse_data_is_within_the_expansion_limit() {
    let maps = vec![BTreeMap::from([("a".to_owned(), "b".to_owned())]); 20_000];
    assert_eq!(Protocol::Compact.decode(&Protocol::Compact.encode(&maps).unwrap()), Ok(maps));
}

fn links(depth: usize) -> Link {
    (1..depth).fold(Link::default(), |next, _| Link { next: Some(next.into()) })
}

#[test]
fn one_depth_limit_serves_writing_reading_skipping_and_keeping() {
    let too_deep =
        |error: tickwire::Error| assert!(error.to_string().ends_with("(max_depth)"), "{error}");
    for protocol in PROTOCOLS {
        let deepest = protocol.encode(&links(64)).unwrap();
        assert_eq!(protocol.decode(&deepest), Ok(links(64)));
        assert_eq!(protocol.decode(&deepest), Ok(NoFields {}));
        let kept: Nothing = protocol.decode(&deepest).unwrap();
        assert_eq!(protocol.encode(&kept), Ok(deepest));
        too_deep(protocol.encode(&vec![kept]).unwrap_err());

        let mut bytes = vec![7];
        too_deep(protocol.encode_into(&links(65), &mut bytes, &Limits::DEFAULT).unwrap_err());
        assert_eq!(bytes, [7]);
        bytes.clear();
        protocol
            .encode_into(&links(65), &mut bytes, &Limits { max_depth: 65, ..Limits::DEFAULT })
            .unwrap();
        too_deep(refusal::<Link>(protocol, &bytes).0);
        too_deep(refusal::<NoFields>(protocol, &bytes).0);
        too_deep(refusal::<Nothing>(protocol, &bytes).0);

        // Half is known and half is skipped.
        let unknown = Tree::Struct(vec![(2, Tree::nested(32))]);
        let mixed = (0..32).fold(unknown, |inner, _| Tree::Struct(vec![(1, inner)]));
        too_deep(refusal::<Link>(protocol, &mixed.bytes(protocol)).0);
    }
}

#[test]
fn large_structs_at_the_depth_limit_fit_a_quarter_of_a_simulated_stack() {
    assert!(size_of::<Wide>() > 3000);
    type Wrap = fn(Wide) -> Wide;
    let wraps: [(usize, Wrap); 5] = [
        (1, |inner| Wide { next: Some(inner.into()), ..Wide::default() }),
        (2, |inner| Wide { list: vec![inner], ..Wide::default() }),
        (2, |inner| Wide { map: [(0, inner)].into(), ..Wide::default() }),
        (2, |inner| Wide { set: [inner].into(), ..Wide::default() }),
        (2, |inner| Wide {
            choice: Some(WideChoice::Wide(inner.into()).into()),
            ..Wide::default()
        }),
    ];
    for (levels, wrap) in wraps {
        let value = Box::new((0..61 / levels).fold(Wide::default(), |inner, _| wrap(inner)));
        let round_trips = move || {
            for protocol in PROTOCOLS {
                let bytes = protocol.encode(&value).unwrap();
                assert!(protocol.decode::<Box<Wide>>(&bytes).unwrap() == value);
            }
        };
        std::thread::Builder::new()
            .stack_size(256 << 10)
            .spawn(round_trips)
            .unwrap()
            .join()
            .unwrap();
    }
}

#[test]
fn the_message_limit_holds_in_both_directions() {
    let (text, limits) = ("x".repeat(96), Limits { max_message: 100, ..Limits::DEFAULT });
    let mut bytes = Vec::new();
    Protocol::Binary.encode_into(&text, &mut bytes, &limits).unwrap();
    bytes.extend(b"the next value");
    assert_eq!(Protocol::Binary.decode_from(&mut &bytes[..], &limits), Ok(text.clone()));

    let longer = text + "x";
    let error = Protocol::Binary.encode_into(&longer, &mut bytes, &limits).unwrap_err();
    assert_eq!(
        error.to_string(),
        "a message of at least 101 bytes exceeds the limit of 100 (max_message)"
    );
    let bytes = Protocol::Binary.encode(&longer).unwrap();
    assert_eq!(Protocol::Binary.decode_from::<String>(&mut &bytes[..], &limits), Err(error));
}

#[test]
fn only_a_large_part_of_a_message_shares_its_buffer() {
    let parts = [100, 5000, 50_000].map(|length| Bytes::from(vec![1; length])).to_vec();
    let message = Bytes::from(Protocol::Binary.encode(&parts).unwrap());
    let decoded: Vec<Bytes> = Protocol::Binary.decode_shared(&message, &Limits::DEFAULT).unwrap();
    assert_eq!(decoded, parts);
    let shared = decoded.iter().map(|part| message.as_ptr_range().contains(&part.as_ptr()));
    assert_eq!(shared.collect::<Vec<_>>(), [false, false, true]);
}

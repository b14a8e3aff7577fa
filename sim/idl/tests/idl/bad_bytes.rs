//! Input that is cut short, damaged or not Thrift at all.

use std::fmt::Write;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use thrift::protocol::TType;
use tickwire::ErrorKind;
use tickwire_idl_checks::awkward::Self_;
use tickwire_idl_checks::check_decoder;
use tickwire_idl_checks::everything::{Choice, Everything, Link};
use tickwire_thrift::wire::Protocol::{Binary, Compact};
use tickwire_thrift::wire::{Decode, Protocol};

use crate::tree::{Tree, any_tree};
use crate::values::everything;
use crate::{PROTOCOLS, seeded, snapshot};

proptest! {
    #![proptest_config(seeded(3))]

    #[test]
    fn every_truncation_is_reported_as_one(value in everything()) {
        for protocol in PROTOCOLS {
            let bytes = protocol.encode(&value).unwrap();
            for end in 0..bytes.len() {
                let error = protocol.decode::<Everything>(&bytes[..end]).unwrap_err();
                prop_assert_eq!(error.kind(), ErrorKind::TruncatedFrame);
            }
        }
    }
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn damaged_values_are_refused_or_survive_a_round_trip(
        value in everything(),
        other in any_tree(),
        damage in vec(any::<(Index, u8)>(), 0..3),
    ) {
        for protocol in PROTOCOLS {
            let other = Tree::Struct(vec![(4, other.clone())]).bytes(protocol);
            for mut bytes in [protocol.encode(&value).unwrap(), other] {
                damage.iter().for_each(|(at, byte)| *at.get_mut(&mut bytes) = *byte);
                check_decoder(protocol, &bytes);
            }
        }
    }
}

#[test]
fn errors_name_the_cause() {
    fn value<T: Decode>(protocol: Protocol, bytes: &[u8]) -> tickwire::Error {
        protocol.decode::<T>(bytes).err().expect("it is bad")
    }
    let header = |protocol: Protocol, bytes: &[u8]| protocol.decode_header(bytes).unwrap_err();
    let field = |id, value| Tree::Struct(vec![(id, value)]);
    let bad_text = field(11, field(1, field(7, Tree::Bytes(b"ok\xff".into())))).bytes(Compact);
    let wrong_elements = field(3, Tree::List(TType::I32, vec![Tree::I32(1)])).bytes(Binary);
    let wrong_entries =
        field(5, Tree::Map([TType::I08; 2], vec![[Tree::I8(1), Tree::I8(1)]])).bytes(Compact);
    let two_fields = Tree::Struct(vec![(1, Tree::Bool(true)), (2, Tree::text("x"))]).bytes(Binary);
    let cases = [
        ("a short string", value::<String>(Binary, b"\0\0\0\x09abc")),
        ("a negative length", value::<String>(Binary, b"\xff\xff\xff\xfe")),
        ("a negative count", value::<Vec<i8>>(Compact, b"\xf3\xff\xff\xff\xff\x0f")),
        ("a huge count", value::<Vec<i64>>(Binary, b"\x0a\x7f\xff\xff\xff\0\0\0")),
        ("a long varint", value::<i32>(Compact, b"\x80\x80\x80\x80\x80\0")),
        ("a 33-bit varint", value::<i32>(Compact, b"\xff\xff\xff\xff\x1f")),
        ("a 65-bit varint", value::<i64>(Compact, b"\xff\xff\xff\xff\xff\xff\xff\xff\xff\x02")),
        ("a large i16", value::<i16>(Compact, b"\x80\x80\x04")),
        ("a bad bool", value::<Vec<bool>>(Compact, b"\x11\x07")),
        ("a bad type", value::<Link>(Binary, b"\x63\0\x01")),
        ("a bad type in a skipped list", value::<Link>(Compact, b"\x29\x1e")),
        ("a field id that overflows", value::<Link>(Compact, b"\x01\xfe\xff\x03\x11\0")),
        ("bytes that are not text", value::<Everything>(Compact, &bad_text)),
        ("other elements", value::<Everything>(Binary, &wrong_elements)),
        ("other entries", value::<Everything>(Compact, &wrong_entries)),
        ("no required field", value::<Self_>(Binary, b"\0")),
        ("a required field of another type", value::<Everything>(Compact, b"\x11\0")),
        ("two fields in a union", value::<Choice>(Binary, &two_fields)),
        ("deep nesting", value::<Link>(Compact, &[0x1c; 100])),
        ("bytes after the value", value::<i8>(Binary, b"abc")),
        ("compact for binary", header(Binary, b"\x82\x21\0\x01f\0")),
        ("binary for compact", header(Compact, b"\x80\x01\0\x01\0\0\0\x01f\0\0\0\0\0")),
        ("a frame for binary", header(Binary, b"\0\0\0\x0e\x80\x01\0\x01\0\0\0\x01f\0\0\0\0\0")),
        ("a frame for compact", header(Compact, b"\0\0\0\x06\x82\x21\0\x01f\0")),
        ("a long frame for binary", header(Binary, b"\0\x10\0\0\x80\x01")),
        ("HTTP", header(Binary, b"GET /index.html HTTP/1.1\r\n")),
        ("another version", header(Compact, b"\x82\x22\0\x01f\0")),
        ("another kind", header(Binary, b"\x80\x01\0\x09\0\0\0\x01f\0\0\0\0")),
        ("a huge name", header(Binary, b"\x80\x01\0\x01\x7f\0\0\0")),
    ];
    let mut text = String::new();
    for (what, error) in cases {
        writeln!(text, "{what}\n    {error:?}").unwrap();
    }
    snapshot("wire_errors", &text);
}

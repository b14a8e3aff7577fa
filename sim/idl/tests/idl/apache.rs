//! Our bytes against those of Apache's `thrift` crate.

use proptest::prelude::*;
use thrift::protocol::{TMessageIdentifier, TMessageType};
use tickwire_idl_checks::awkward::Nothing;
use tickwire_idl_checks::everything::{Everything, Scalars};
use tickwire_thrift::wire::{ApplicationError, Limits, MessageHeader, MessageKind, Protocol};

use crate::tree::{Tree, any_tree, apache_bytes};
use crate::values::{everything, everything_tree, scalars_tree};
use crate::{PROTOCOLS, seeded};

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn generated_types_write_and_read_the_bytes_that_apache_writes(value in everything()) {
        for protocol in PROTOCOLS {
            let expected = everything_tree(&value).bytes(protocol);
            prop_assert_eq!(&protocol.encode(&value).unwrap(), &expected);
            prop_assert_eq!(&protocol.decode::<Everything>(&expected).unwrap(), &value);
        }
    }

    #[test]
    fn message_headers_are_as_apache_writes_them(length in 0..70usize, seqid: i32, kind in 0..4usize) {
        let name = "é:".repeat(length);
        let (kind, their_kind) = [
            (MessageKind::Call, TMessageType::Call),
            (MessageKind::Reply, TMessageType::Reply),
            (MessageKind::Exception, TMessageType::Exception),
            (MessageKind::Oneway, TMessageType::OneWay),
        ][kind];
        let header = MessageHeader { name: &name, kind, seqid };
        for protocol in PROTOCOLS {
            let expected = apache_bytes(protocol, |out| {
                out.write_message_begin(&TMessageIdentifier::new(&name, their_kind, seqid))?;
                out.write_field_stop()
            });
            let mut ours = Vec::new();
            protocol.encode_message(header, &Nothing::default(), &mut ours, &Limits::DEFAULT).unwrap();
            prop_assert_eq!(&ours, &expected);
            prop_assert_eq!(protocol.decode_header(&expected), Ok((header, &[0][..])));
        }
    }

    #[test]
    fn an_unknown_field_of_any_shape_is_skipped(unknown in any_tree(), at in 0..=10usize) {
        let value = Scalars { flag: true, medium: 7, text: "kept".into(), ..Scalars::default() };
        let Tree::Struct(mut fields) = scalars_tree(&value) else { unreachable!() };
        fields.insert(at, (11, unknown));
        let sent = Tree::Struct(fields);
        for protocol in PROTOCOLS {
            prop_assert_eq!(&protocol.decode::<Scalars>(&sent.bytes(protocol)).unwrap(), &value);
        }
    }

    #[test]
    fn a_union_passes_on_an_unknown_field_in_either_protocol(unknown in any_tree()) {
        let sent = Tree::Struct(vec![(-3, unknown)]);
        for from in PROTOCOLS {
            let union: Nothing = from.decode(&sent.bytes(from)).unwrap();
            let Nothing::Unrecognized(field) = &union;
            prop_assert_eq!(field.id(), Some(-3));
            for to in PROTOCOLS {
                prop_assert_eq!(to.encode(&union).unwrap(), sent.bytes(to));
            }
        }
    }
}

#[test]
fn application_errors_have_the_numbers_that_apache_gives_them() {
    use thrift::ApplicationErrorKind as Theirs;
    for (protocol, number) in
        PROTOCOLS.into_iter().flat_map(|protocol| (0..=10).map(move |n| (protocol, n)))
    {
        let theirs = thrift::ApplicationError::new(Theirs::try_from(number).unwrap(), "why");
        let bytes = apache_bytes(protocol, |out| {
            thrift::Error::write_application_error_to_out_protocol(&theirs, out)
        });
        let ours: ApplicationError = protocol.decode(&bytes).unwrap();
        assert_eq!(format!("{:?} {}", ours.kind, ours.message), format!("{:?} why", theirs.kind));
        assert_eq!(protocol.encode(&ours).unwrap(), bytes);
    }
}

#[test]
fn the_old_binary_header_is_read() {
    let mut bytes = Vec::new();
    let mut out = thrift::protocol::TBinaryOutputProtocol::new(&mut bytes, false);
    let theirs = TMessageIdentifier::new("ping", TMessageType::Call, 9);
    thrift::protocol::TOutputProtocol::write_message_begin(&mut out, &theirs).unwrap();
    let header = MessageHeader { name: "ping", kind: MessageKind::Call, seqid: 9 };
    assert_eq!(Protocol::Binary.decode_header(&bytes), Ok((header, &[][..])));
}

#[test]
fn compact_bools_are_read_as_each_implementation_spells_them() {
    for bytes in [[0x21, 1, 2], [0x22, 1, 2], [0x22, 1, 0]] {
        assert_eq!(Protocol::Compact.decode(&bytes), Ok(vec![true, false]));
    }
}

//! Finding the ends of unframed messages.

use proptest::collection::vec;
use proptest::prelude::*;
use thrift::protocol::{TMessageIdentifier, TMessageType, TType};
use tickwire::ErrorKind;
use tickwire_thrift::wire::{Limits, Protocol, Scanner};

use crate::tree::{Tree, any_tree, apache_bytes};
use crate::{PROTOCOLS, seeded};

fn message(protocol: Protocol, argument: Tree) -> Vec<u8> {
    apache_bytes(protocol, |out| {
        out.write_message_begin(&TMessageIdentifier::new("call", TMessageType::Call, 300))?;
        Tree::Struct(vec![(1, argument)]).write(out)
    })
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn each_message_is_found_as_soon_as_it_is_whole(
        arguments in vec(any_tree(), 1..4),
        sizes in vec(prop_oneof![Just(1), 1..200usize], 1..5),
    ) {
        for protocol in PROTOCOLS {
            let messages: Vec<_> = arguments.iter().map(|tree| message(protocol, tree.clone())).collect();
            let (stream, mut lengths) = (messages.concat(), messages.iter().map(Vec::len).peekable());
            let mut scanner = Scanner::new(protocol, Limits::DEFAULT);
            let (mut start, mut end, mut sizes) = (0, 0, sizes.iter().cycle());
            while lengths.peek().is_some() {
                let whole = lengths.next_if(|length| start + length <= end);
                prop_assert_eq!(scanner.scan(&stream[start..end]), Ok(whole));
                match whole {
                    Some(length) => start += length,
                    None => end = stream.len().min(end + sizes.next().unwrap()),
                }
            }
        }
    }
}

/// Its time is linear because it never looks back, which wiping the older bytes shows.
#[test]
fn bytes_that_have_been_passed_are_not_read_again() {
    let element =
        Tree::Struct(vec![(1, Tree::I64(-1 << 40)), (2, Tree::text("abc")), (3, Tree::Bool(true))]);
    for protocol in PROTOCOLS {
        let mut stream = message(protocol, Tree::List(TType::Struct, vec![element.clone(); 500]));
        let mut scanner = Scanner::new(protocol, Limits::DEFAULT);
        for end in 0..stream.len() {
            assert_eq!(scanner.scan(&stream[..end]), Ok(None));
            if let Some(old) = end.checked_sub(20) {
                stream[old] = 0xff;
            }
        }
        assert_eq!(scanner.scan(&stream), Ok(Some(stream.len())));
    }
}

/// How many bytes of `stream`, given one at a time, it takes to be refused.
fn refusal(protocol: Protocol, stream: &[u8]) -> (usize, tickwire::Error) {
    let mut scanner = Scanner::new(protocol, Limits { max_message: 1000, ..Limits::DEFAULT });
    (0..=stream.len())
        .find_map(|end| Some((end, scanner.scan(&stream[..end]).err()?)))
        .expect("it is refused")
}

#[test]
fn a_message_over_a_limit_is_refused_before_its_bytes_are_buffered() {
    for protocol in PROTOCOLS {
        for (argument, within, limit) in [
            (Tree::Bytes(vec![0; 1000]), 30, "(max_message)"),
            (Tree::List(TType::Double, vec![Tree::Double(0.0); 200]), 30, "(max_message)"),
            (Tree::List(TType::String, vec![Tree::text("0123456789"); 200]), 1000, "(max_message)"),
            (Tree::nested(100), 340, "(max_depth)"),
        ] {
            let (taken, error) = refusal(protocol, &message(protocol, argument));
            assert!(taken <= within && error.to_string().ends_with(limit), "{taken}: {error}");
        }
    }
}

#[test]
fn a_framed_peer_is_named_however_its_bytes_arrive() {
    for (ours, theirs) in
        PROTOCOLS.into_iter().flat_map(|ours| PROTOCOLS.map(|theirs| (ours, theirs)))
    {
        for size in [0, 300, 70_000] {
            let body = message(theirs, Tree::Bytes(vec![0; size]));
            let (taken, error) =
                refusal(ours, &[&(body.len() as u32).to_be_bytes(), &body[..]].concat());
            assert_eq!((taken, error.kind()), (5, ErrorKind::CorruptFrame));
            assert!(
                error
                    .to_string()
                    .ends_with(&format!("{theirs} protocol over the framed transport"))
            );
        }
    }
}

//! What the fuzz target checks.

use tickwire::bytes::Bytes;

use crate::connect_string::ConnectString;
use crate::registry::Entry;
use crate::wire::{Field, Greeting, Notification, ReplyHeader, Request, Welcome, encode};
use crate::{Node, Stat, path};

/// Gives `input` to every decoder, and panics if one panics or disagrees with its encoder.
pub fn decode(input: &[u8]) {
    let frame = Bytes::copy_from_slice(input);
    check::<Greeting>(&frame);
    check::<Welcome>(&frame);
    check::<Request>(&frame);
    check::<(ReplyHeader, Notification)>(&frame);
    check::<(ReplyHeader, Node)>(&frame);
    check::<(ReplyHeader, Stat)>(&frame);
    check::<(ReplyHeader, String)>(&frame);
    check::<(ReplyHeader, Vec<String>)>(&frame);
    if let Ok(entry) = Entry::parse(input) {
        entry.address.check().expect("a member's address is one");
    }
    if let Ok(parsed) = ConnectString::parse(&String::from_utf8_lossy(input)) {
        assert!(!parsed.servers.is_empty());
        path::check(&format!("{}/node", parsed.chroot)).expect("a chroot can go before a path");
    }
}

fn check<T: Field>(frame: &Bytes) {
    let mut rest = frame.clone();
    let Ok(decoded) = T::take(&mut rest) else { return };
    let encoded = encode(&decoded);
    assert_eq!(
        encoded.len(),
        frame.len() - rest.len(),
        "it is written at the length that was read"
    );
    let again = T::take(&mut encoded.clone()).expect("what was written can be read");
    assert_eq!(encode(&again), encoded);
    assert!(T::take(&mut encoded.slice(..encoded.len() - 1)).is_err(), "a part is not the whole");
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        /// Small words make lengths, operations and events that get past the first field.
        #[test]
        fn no_frame_upsets_a_decoder(
            words in prop::collection::vec(prop_oneof![8 => -2..12, 1 => any::<i32>()], 0..40),
        ) {
            super::decode(&words.into_iter().flat_map(i32::to_be_bytes).collect::<Vec<_>>());
        }
    }
}

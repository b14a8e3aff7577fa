//! The RESP decoder, against its model.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tickwire_brokers_sim::resp::check;
use tickwire_delay::resp::Reply::{Array, Bulk, Error, Integer, Nil, Status};

const PIECES: [&str; 16] = [
    "+OK\r\n",
    "-ERR no\r\n",
    ":-7\r\n",
    "$-1\r\n",
    "*-1\r\n",
    "*0\r\n",
    "*1\r\n",
    "*3\r\n",
    "$0\r\n\r\n",
    "$4\r\na\r\nb\r\n",
    "$2\r\n",
    "$99999999\r\n",
    "*-2\r\n",
    "\r\n",
    "\n",
    ":",
];

#[test]
fn every_kind_of_reply_is_read_a_byte_at_a_time() {
    let replies = check(b"+OK\r\n-ERR no\r\n*3\r\n:-7\r\n$-1\r\n$4\r\na\r\nb\r\n*0\r\n", &[0]);
    let array = Array(vec![Integer(-7), Nil, Bulk("a\r\nb".into())]);
    assert_eq!(replies, [Status("OK".into()), Error("ERR no".into()), array, Array(vec![])]);
}

#[test]
fn lines_arrays_and_strings_have_limits() {
    let line = |length| format!("+{}\r\n", "x".repeat(length));
    let array = |length| format!("*{length}\r\n{}", ":1\r\n".repeat(length));
    let streams = [line(4093), line(4094), array(65_536), array(65_537)];
    assert_eq!(streams.map(|stream| check(stream.as_bytes(), &[255]).len()), [1, 0, 1, 0]);
    for stream in ["$67108864\r\n", "$67108865\r\n", "*2\r\n+a\r\n$67108864\r\n"] {
        check(stream.as_bytes(), &[]);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::with_cases(1000) })]

    #[test]
    fn any_stream_in_any_reads_gives_what_the_model_does(
        pieces in vec(prop_oneof![4 => 0..10usize, 1 => 0..PIECES.len()], 0..12),
        sizes in vec(0..8u8, 0..4),
    ) {
        check(pieces.iter().map(|&piece| PIECES[piece]).collect::<String>().as_bytes(), &sizes);
    }
}

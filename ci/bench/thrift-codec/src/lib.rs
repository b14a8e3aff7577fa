//! The workload of the Thrift codec rows: one batch of 20 traces of 50 spans, written and read over
//! and over. Each binary implements [`Contestant`] for its own generated types and calls [`serve`].

use std::hint::black_box;
use std::io;
use std::time::{Duration, Instant};

use clap::Parser;
pub use tickwire_thrift::wire::Protocol;

include!(concat!(env!("OUT_DIR"), "/traces.rs"));

/// One library's type for a batch.
pub trait Contestant {
    /// Appends its bytes to a buffer that already has the room.
    fn encode(&self, protocol: Protocol, output: &mut Vec<u8>);

    /// Reads a batch that owns all of its parts.
    fn decode(protocol: Protocol, bytes: &[u8]) -> Self;
}

#[derive(Parser)]
struct Args {
    protocol: Protocol,
    /// Leaves out the encoding. Decoding includes dropping the batch before.
    #[arg(long)]
    decode_only: bool,
}

/// For each number of seconds on standard input, makes passes for that long and prints one JSON line.
pub fn serve<C: Contestant>() {
    let Args { protocol, decode_only } = Args::parse();
    let expected = protocol.encode(&batch()).expect("the batch is within the limits");
    let (mut batch, mut output) = (C::decode(protocol, &expected), Vec::new());
    for line in io::stdin().lines() {
        let seconds =
            line.ok().and_then(|line| line.parse().ok()).expect("a line holds a number of seconds");
        let (start, mut bytes) = (Instant::now(), 0);
        while bytes == 0 || start.elapsed() < Duration::from_secs_f64(seconds) {
            if !decode_only {
                output.clear();
                black_box(&batch).encode(protocol, black_box(&mut output));
            }
            batch = black_box(C::decode(protocol, black_box(&expected)));
            bytes += expected.len();
        }
        let rate = bytes as f64 / f64::from(1 << 20) / start.elapsed().as_secs_f64();
        output.clear();
        batch.encode(protocol, &mut output);
        assert!(output == expected, "the batch changed on its way through");
        println!(r#"{{"units":{bytes},"units_per_s":{rate:.1}}}"#);
    }
}

fn batch() -> Batch {
    let trace = |trace: i64| Trace {
        origin: format!("checkout-{trace}.example.net"),
        labels: (0..6)
            .map(|label| (format!("label.{label}"), format!("value-{trace}-{label}")))
            .collect(),
        spans: (0..50).map(|index| span(50 * trace + index)).collect(),
    };
    Batch { sequence: 1, traces: (0..20).map(trace).collect() }
}

fn span(number: i64) -> Span {
    let id = |number: i64| number.wrapping_mul(0x2545_f491_4f6c_dd1d);
    let start = 1_700_000_000_000_000 + 1_000 * number;
    Span {
        id: id(number),
        parent: (number % 50 > 0).then(|| id(number - 1)),
        operation: format!("GET /api/orders/{number}"),
        start,
        duration: (number * 37 % 90_000) as i32,
        status: Status::from((number % 3) as i32),
        sampled: number % 2 == 0,
        tags: (0..4).map(|index| tag(number + index)).collect(),
        events: (0..2)
            .map(|index| Event { time: start + index, tags: vec![tag(number * index)] })
            .collect(),
        samples: (0..12).map(|index| (id(number + index) >> (40 + 2 * index)) as i32).collect(),
        context: (number % 4 == 0).then(|| id(number).to_be_bytes().repeat(4).into()),
    }
}

fn tag(number: i64) -> Tag {
    let (key, value) = match number % 4 {
        0 => ("http.url", Value::Text(format!("https://example.net/orders/{number}"))),
        1 => ("http.status_code", Value::Number(200 + number % 300)),
        2 => ("sampler.rate", Value::Real(1.0 / number as f64)),
        _ => ("error", Value::Flag(number % 8 == 3)),
    };
    Tag { key: key.to_owned(), value }
}

//! Tickwire's side of the Thrift codec rows.

use thrift_codec::{Batch, Contestant, Protocol};
use tickwire_thrift::wire::Limits;

struct Ours(Batch);

impl Contestant for Ours {
    fn encode(&self, protocol: Protocol, output: &mut Vec<u8>) {
        protocol
            .encode_into(&self.0, output, &Limits::DEFAULT)
            .expect("the batch is within the limits");
    }

    fn decode(protocol: Protocol, bytes: &[u8]) -> Self {
        Self(protocol.decode(bytes).expect("the bytes are a batch"))
    }
}

fn main() {
    thrift_codec::serve::<Ours>();
}

//! Apache's side of the Thrift codec rows: its generated code, straight on a slice or a vector.

use thrift::protocol::{
    TBinaryInputProtocol, TBinaryOutputProtocol, TCompactInputProtocol, TCompactOutputProtocol,
    TSerializable,
};
use thrift_codec::{Contestant, Protocol};

include!(concat!(env!("OUT_DIR"), "/module.rs"));

impl Contestant for traces::Batch {
    fn encode(&self, protocol: Protocol, output: &mut Vec<u8>) {
        let written = match protocol {
            Protocol::Binary => {
                self.write_to_out_protocol(&mut TBinaryOutputProtocol::new(output, true))
            }
            Protocol::Compact => {
                self.write_to_out_protocol(&mut TCompactOutputProtocol::new(output))
            }
        };
        written.expect("a vector takes any bytes");
    }

    fn decode(protocol: Protocol, bytes: &[u8]) -> Self {
        let read = match protocol {
            Protocol::Binary => {
                Self::read_from_in_protocol(&mut TBinaryInputProtocol::new(bytes, true))
            }
            Protocol::Compact => {
                Self::read_from_in_protocol(&mut TCompactInputProtocol::new(bytes))
            }
        };
        read.expect("the bytes are a batch")
    }
}

fn main() {
    thrift_codec::serve::<traces::Batch>();
}

#![no_main]

use tickwire_idl_checks::check_decoder;
use tickwire_thrift::wire::Protocol;

libfuzzer_sys::fuzz_target!(|input: &[u8]| check_decoder(Protocol::Binary, input));

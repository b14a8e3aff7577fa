#![no_main]

use tickwire_fuzz::CodecCase;
use tickwire_models::codec::ByteLines;

libfuzzer_sys::fuzz_target!(|case: CodecCase<ByteLines>| case.check());

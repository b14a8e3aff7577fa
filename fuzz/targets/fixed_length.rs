#![no_main]

use tickwire_fuzz::CodecCase;
use tickwire_models::codec::FixedLength;

libfuzzer_sys::fuzz_target!(|case: CodecCase<FixedLength>| case.check());

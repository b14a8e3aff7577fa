#![no_main]

use tickwire_fuzz::CodecCase;
use tickwire_models::codec::Delimited;

libfuzzer_sys::fuzz_target!(|case: CodecCase<Delimited>| case.check());

#![no_main]

use tickwire_fuzz::CodecCase;
use tickwire_models::codec::Lines;

libfuzzer_sys::fuzz_target!(|case: CodecCase<Lines>| case.check());

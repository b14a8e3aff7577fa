#![no_main]

use tickwire_fuzz::CodecCase;
use tickwire_models::codec::Utf8Stream;

libfuzzer_sys::fuzz_target!(|case: CodecCase<Utf8Stream>| case.check());

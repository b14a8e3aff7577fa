#![no_main]

use tickwire_fuzz::CodecCase;
use tickwire_models::codec::LengthField;

libfuzzer_sys::fuzz_target!(|case: CodecCase<LengthField>| case.check());

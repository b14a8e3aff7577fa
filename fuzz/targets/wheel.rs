#![no_main]

use tickwire_models::wheel::Case;

libfuzzer_sys::fuzz_target!(|case: Case| case.check());

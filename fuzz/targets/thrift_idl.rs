#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| tickwire_idl_checks::check_compiler(input));

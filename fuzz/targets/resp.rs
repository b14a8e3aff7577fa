#![no_main]

// The lengths of the reads, and the stream.
libfuzzer_sys::fuzz_target!(|case: ([u8; 4], &[u8])| {
    tickwire_brokers_sim::resp::check(case.1, &case.0);
});

#![no_main]

use tickwire_sim::Simulation;
use tickwire_suite::chaos::reconnecting_client;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| Simulation::new(reconnecting_client).fuzz(bytes));

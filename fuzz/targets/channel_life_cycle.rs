#![no_main]

use tickwire_sim::Simulation;
use tickwire_suite::chaos::channel_life_cycle;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| Simulation::new(channel_life_cycle).fuzz(bytes));

//! The bug that ZOO_BUG names, or without it, any of the fixed programs.

#![no_main]

use std::sync::LazyLock;

use tickwire_sim::Simulation;
use tickwire_zoo::{BUGS, any_fix};

static PROGRAM: LazyLock<Simulation> = LazyLock::new(|| match std::env::var("ZOO_BUG") {
    Ok(name) => {
        BUGS.iter().find(|bug| bug.name == name).expect("ZOO_BUG names no bug").simulation(false)
    }
    Err(_) => Simulation::new(any_fix),
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| PROGRAM.fuzz(bytes));

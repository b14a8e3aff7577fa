//! The conformance suite, on the embedded log.

use tickwire::Result;
use tickwire_delay_sim::conformance::{self, Subject};
use tickwire_suite::{ms, on_both};

use crate::scratch::Scratch;

fn run(check: fn(&Subject) -> Result<()>) -> Result<()> {
    let scratch = Scratch::new();
    let unit = if tickwire::platform::is_entered() { ms(1000) } else { ms(15) };
    check(&Subject::open(scratch.path.to_str().unwrap(), "queue", unit)?)
}

macro_rules! mount {
    ($check:ident) => {
        on_both! {
            #[seeds(10)]
            fn $check() -> Result<()> {
                run(conformance::$check)
            }
        }
    };
}

tickwire_delay_sim::conformance_tests!(mount);

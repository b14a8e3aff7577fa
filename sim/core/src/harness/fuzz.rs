//! A fuzzer's bytes as a run's decisions.
//!
//! The first eight bytes are a seed, so the fuzzer starts where a sweep would. Each further eight
//! change one decision of that run or add one fault to it. A mutation of those keeps all that came
//! before it, and so can build on the coverage that the run had reached.

use super::Simulation;
use crate::world::MICROSECOND;
use crate::world::choices::{Anchor, Class};
use crate::world::storm::Strike;
use crate::{Family, Record};

impl Record {
    /// The run that a fuzzer's input stands for. Any bytes will do.
    pub fn from_bytes(bytes: &[u8]) -> Self {
        let (head, edits) = bytes.split_at(bytes.len().min(8));
        let mut record =
            Self::from(head.iter().rfold(0, |seed, byte| seed << 8 | u64::from(*byte)));
        for &[kind, place_low, place_high, a, b, c, d, e] in edits.as_chunks().0 {
            let anchor = Anchor::Index(scaled(place_low, place_high, 8));
            if kind < 128 {
                let class = Class::ALL[usize::from(kind) % Class::ALL.len()];
                record[class].edits.push((anchor, scaled(a, b, 40)));
                continue;
            }
            let strike = Strike {
                family: Family::ALL[usize::from(kind) % Family::ALL.len()],
                host: Strike::ACTIVE.into(),
                other: Strike::ACTIVE.into(),
                lag: scaled(a, a, 8) * MICROSECOND,
                outage: scaled(b, c, 26) * MICROSECOND,
                variant: u64::from(d) % (Strike::LAST_VARIANT + 1),
                size: scaled(e, d, 12),
            };
            record.strikes.push((anchor, strike));
        }
        record.strikes.sort_by_key(|(anchor, _)| *anchor);
        Class::ALL.into_iter().for_each(|class| record[class].edits.sort_unstable());
        record
    }
}

/// A byte, shifted up to `most` places one way or six the other, so that small numbers are common.
fn scaled(digits: u8, shift: u8, most: u8) -> u64 {
    u64::from(digits) << (shift % (most + 7)) >> 6
}

impl<T: Send + 'static> Simulation<T> {
    /// Runs the decisions that a fuzzer's input stands for. This is the whole of a fuzz target:
    ///
    /// ```
    /// # macro_rules! fuzz_target { (|$bytes:ident: &[u8]| $body:expr) => { let $bytes = b"x"; $body } }
    /// # use tickwire_sim::{Sim, Simulation};
    /// # fn survives_crashes(_: &Sim) -> tickwire::Result<()> { Ok(()) }
    /// fuzz_target!(|bytes: &[u8]| Simulation::new(survives_crashes).fuzz(bytes));
    /// ```
    ///
    /// # Panics
    ///
    /// With the report, if the run fails.
    #[track_caller]
    pub fn fuzz(&self, bytes: &[u8]) {
        if let Err(failure) = self.run_record(&Record::from_bytes(bytes)).result {
            panic!(
                "{failure}\nto shrink it, run the test with TICKWIRE_CRASH set to the fuzzer's file"
            );
        }
    }
}

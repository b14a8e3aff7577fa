//! Faults that the test scripts for UDP alone. Those of links strike it too.

use std::time::Duration;

use super::Sim;
use crate::world::fault::Fault;

impl Sim {
    /// Delivers this share of the datagrams from one host to another twice.
    #[track_caller]
    pub fn set_duplication(&self, from: &str, to: &str, probability: f64) {
        self.on_share(from, to, probability, Fault::Duplicate);
    }

    /// Holds this share of the datagrams from one host to another back, while later ones pass.
    /// Each is held for between 1 ms and `longest`.
    #[track_caller]
    pub fn set_reordering(&self, from: &str, to: &str, probability: f64, longest: Duration) {
        self.on_share(from, to, probability, |from, to, ppm| {
            Fault::Reorder(from, to, ppm, longest)
        });
    }
}

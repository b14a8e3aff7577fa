//! Small programs with bugs that real projects have had, as a measure of the simulator.
//!
//! Each has one switch between its bug and the fix, and checks what a user would care about. All
//! run under the default chaos, in which a host with a disk or a feed may also crash. None aims a
//! fault, tunes a rate, or sleeps to widen its window.

mod bugs;
mod scenery;

use tickwire::Result;
use tickwire_sim::{Sim, Simulation};

pub use bugs::BUGS;

/// One program of the zoo.
#[derive(Clone, Copy, Debug)]
pub struct Bug {
    /// Its name, which is also its file's.
    pub name: &'static str,
    /// The body of its simulation, with the bug or with the fix.
    pub run: fn(&Sim, fixed: bool) -> Result<()>,
    /// Words in the message of the failure that this bug causes, and of no other.
    pub symptom: &'static str,
}

/// Runs one of the programs, as the run's first draw picks, with its fix.
pub fn any_fix(sim: &Sim) -> Result<()> {
    (BUGS[sim.random(0..BUGS.len() as u64) as usize].run)(sim, true)
}

impl Bug {
    /// The program with its bug, or with the fix.
    pub fn simulation(self, fixed: bool) -> Simulation {
        Simulation::new(move |sim| (self.run)(sim, fixed))
    }
}

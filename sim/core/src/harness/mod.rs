//! Running a test's body in many worlds, and reporting on it.

mod environment;
mod failure;
mod simulation;
mod test;

pub use failure::Failure;
pub use simulation::{Run, Simulation, Sweep};
pub use test::TestName;

//! Running a test's body in many worlds, and reporting on it.

mod campaign;
mod divergence;
mod environment;
mod failure;
mod simulation;
mod test;
mod worker;

pub use failure::Failure;
pub use simulation::{Run, Simulation, Sweep};
pub use test::TestName;

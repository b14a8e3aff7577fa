//! Running a test's body in many worlds, and reporting on it.

mod campaign;
mod divergence;
mod environment;
mod failure;
mod fuzz;
mod inquest;
mod name;
mod reason;
mod regressions;
mod service;
mod shrink;
mod simulation;
mod sweep;
mod test;
mod worker;

pub use failure::{Failure, Shrinking};
pub use name::TestName;
pub use simulation::{Run, Simulation};
pub use sweep::Sweep;

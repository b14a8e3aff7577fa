//! The simulator's own tests, in one binary so that they link once.

mod chaos;
mod hosts;
mod links;
mod reports;
mod tcp;
mod threads;
mod wire;

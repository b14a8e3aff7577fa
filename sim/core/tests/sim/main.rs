//! The simulator's own tests, in one binary so that they link once.

mod chaos;
mod disk;
mod hosts;
mod links;
mod locals;
#[cfg(interpose)]
mod plain_rust;
mod reports;
mod scale;
mod sweeps;
mod tcp;
mod threads;
mod udp;
mod views;
mod wire;

//! The simulator's own tests, in one binary so that they link once.

mod chaos;
mod conditions;
mod disk;
mod hosts;
mod keeping;
mod links;
mod locals;
mod marks;
#[cfg(interpose)]
mod plain_rust;
mod reports;
mod scale;
mod shrinking;
mod specimens;
mod sweeps;
mod tcp;
mod threads;
mod udp;
mod views;
mod wire;

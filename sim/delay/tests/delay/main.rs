//! The embedded store, on the real disk and in the simulator.

mod conformance;
mod crashes;
mod embedded;
mod format;
mod ride_dispatch_example;
mod scenarios;
mod scratch;

//! The embedded store, on the real disk and in the simulator.

mod conformance;
mod scratch;

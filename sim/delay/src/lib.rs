//! What every store of `tickwire-delay` must do, as checks that take a store's location.

#![forbid(unsafe_code)]

pub mod conformance;

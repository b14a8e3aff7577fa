//! What every store of `tickwire-delay` must do, as checks that take a store's location; and
//! a second writer of the embedded log's format.

#![forbid(unsafe_code)]

pub mod conformance;
pub mod image;
#[cfg(doctest)]
mod manual;

//! Checks of a whole run: what must always hold, what must come to hold, and what clients may see.

mod conditions;
#[cfg(feature = "linearizability")]
mod history;
#[cfg(feature = "linearizability")]
mod search;

#[cfg(feature = "linearizability")]
pub use history::{Call, History, Model};

#[cfg(all(doctest, feature = "linearizability"))]
#[doc = include_str!("../../../../docs/checkers.md")]
mod manual {}

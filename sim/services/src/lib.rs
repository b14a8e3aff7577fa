//! Thrift services for the examples and the tests, generated from the files in `idl`.

#![forbid(unsafe_code)]

mod reflector;
mod store;

pub use reflector::{Reflector, sample};
pub use store::Store;

/// A store of strings.
pub mod kv {
    include!(concat!(env!("OUT_DIR"), "/kv.rs"));
}

/// Every type and kind of call, for the tests against Apache's libraries.
pub mod mirror {
    include!(concat!(env!("OUT_DIR"), "/mirror.rs"));
}

/// A service whose calls do what a test tells them.
pub mod lab {
    include!(concat!(env!("OUT_DIR"), "/lab.rs"));
}

/// A service whose names clash with those of generated code.
pub mod clashes {
    include!(concat!(env!("OUT_DIR"), "/clashes.rs"));
}

#[cfg(doctest)]
#[doc = include_str!("../../../docs/thrift.md")]
mod manual {}

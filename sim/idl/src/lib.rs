//! Code generated from the files in `idl/`, and the checks that the property tests share with the
//! fuzz targets. That this crate passes clippy, rustdoc and its doctests is a test of its own.

#![forbid(unsafe_code)]

mod compiler;
mod decoder;

pub use compiler::{PHRASES, check_compiler};
pub use decoder::check_decoder;

/// Every type, in every position.
pub mod everything {
    include!(concat!(env!("OUT_DIR"), "/everything.rs"));
}

/// Names and comments that must not upset Rust.
pub mod awkward {
    include!(concat!(env!("OUT_DIR"), "/awkward.rs"));
}

/// The manual's example, among names of the user's own that hide the prelude's.
#[expect(dead_code, non_camel_case_types, unused_macros)]
pub mod inventory {
    struct Box;
    struct Default;
    struct None;
    struct Option;
    struct Result;
    struct Some;
    struct String;
    struct Vec;
    struct i32;
    mod std {}
    mod tickwire_thrift {}
    macro_rules! vec {
        () => {};
    }

    include!(concat!(env!("OUT_DIR"), "/inventory.rs"));
}

#[cfg(doctest)]
#[doc = include_str!("../../../docs/thrift-idl.md")]
mod manual {}

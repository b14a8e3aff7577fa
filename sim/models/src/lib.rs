//! Plain models of the codecs and the wheel, and checks that panic where the real thing differs.
//!
//! The property tests and the fuzz targets share them, and differ only in how they make their cases.
//! A model is slow and obvious on purpose, and borrows no logic from what it checks.

pub mod codec;
pub mod wheel;

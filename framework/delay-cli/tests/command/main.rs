//! The command, through its real binary, on the embedded store.

#![allow(clippy::disallowed_methods, clippy::disallowed_types, reason = "these are real processes")]

mod bad_input;
mod operating;
mod putting_and_taking;
mod rig;

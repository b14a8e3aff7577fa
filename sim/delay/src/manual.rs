//! Compiles and runs the manual's Rust blocks as doctests.

#[doc = include_str!("../../../docs/delayed-tasks.md")]
mod delayed_tasks {}

//! Fixtures for tests that are written once, and run on both mio and the simulator.
//!
//! ```
//! use tickwire::{EventLoopGroup, Result};
//! use tickwire_suite::{Transcript, apply, on_both};
//!
//! #[apply(on_both)] // makes the tests `a_task_runs::mio` and `a_task_runs::sim`
//! fn a_task_runs() -> Result<()> {
//!     let (group, seen) = (EventLoopGroup::new(1)?, Transcript::new());
//!     group.next().execute(seen.noting("ran"))?;
//!     seen.expect(["ran"]);
//!     Ok(())
//! }
//! # fn main() {}
//! ```
//!
//! A test that runs on mio must pass on a loaded machine. It waits for events, never asserts on
//! speed, and never relies on a sleep for order. Exact times belong in `#[tickwire_sim::test]`.

#![forbid(unsafe_code)]

mod backend;
pub mod chaos;
pub mod dictation;
mod logs;
#[cfg(doctest)]
mod manual;
mod peer;
mod recorder;
mod rig;
mod timeline;
mod transcript;
mod waiting;

pub use backend::{ON_PURPOSE, panic_on_purpose, run_on_mio};
pub use logs::Logs;
pub use macro_rules_attribute::apply;
pub use peer::{Peer, PeerListener, pattern};
pub use recorder::Recorder;
pub use rig::{Rig, Stages, Top, echo, echo_server, served, settle};
pub use timeline::{Scenario, Timeline};
pub use transcript::Transcript;
pub use waiting::{Gate, PATIENCE, eventually, ms, secs};

/// Any free port on the loopback interface.
pub const LOOPBACK: &str = "127.0.0.1:0";

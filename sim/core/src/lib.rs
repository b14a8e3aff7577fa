//! A deterministic simulator for Tickwire programs.
//!
//! The program's own compiled code runs on simulated hosts, threads, clocks and networks. A seed
//! decides everything that the real world would leave to chance, so any run can be repeated.
//!
//! ```
//! use std::time::Duration;
//! use tickwire_sim::Simulation;
//!
//! let simulation = Simulation::new(|sim| {
//!     let nap = sim.client("sleeper", || Ok(tickwire::thread::sleep(Duration::from_secs(3600))));
//!     nap.wait()?;
//!     Ok(sim.elapsed())
//! });
//! assert_eq!(simulation.run(7).unwrap(), Duration::from_secs(3600));
//! ```
//!
//! Tests use [`#[tickwire_sim::test]`](test), which sweeps many seeds.

mod check;
mod handle;
mod harness;
mod views;
mod world;

#[cfg(feature = "linearizability")]
pub use check::{Call, History, Model};
pub use handle::{ClientHandle, Sim};
pub use harness::{Failure, Run, Shrinking, Simulation, Sweep, TestName};
#[cfg(feature = "proptest")]
pub use proptest;
pub use tickwire_sim_macros::test;
pub use world::chaos::{Chaos, Family};
pub use world::choices::{ParseRecordError, Record};
pub use world::disk::{DiskEvent, DiskFault};
pub use world::fault::Fault;
pub use world::host::{HostId, Stats};
pub use world::trace::{Event, EventKind, Trace};
pub use world::udp::{Discard, UdpEvent};
pub use world::verdict::{Cause, Waiting};

#[cfg(feature = "proptest")]
#[doc(hidden)]
#[macro_export]
macro_rules! draw {
    ($sim:ident, $name:literal, $strategy:expr) => {
        $sim.draw($name, $strategy)
    };
}

#[cfg(not(feature = "proptest"))]
#[doc(hidden)]
#[macro_export]
macro_rules! draw {
    ($($input:tt)*) => {
        ::core::compile_error!(
            "a test with generated inputs needs tickwire-sim's feature `proptest`"
        )
    };
}

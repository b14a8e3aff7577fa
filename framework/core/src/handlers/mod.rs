//! Ready-made handlers: logging, idle detection, timeouts and a heartbeat.
//!
//! Those that watch for silence count bytes, not messages, wherever they stand in the pipeline. So
//! a slow transfer of one large message is never taken for silence, and nor is time in which the
//! channel was not reading. They belong on the channel's own loop, below any offloaded stage.

mod dump;
mod heartbeat;
mod idle;
mod logging;
mod silence;
mod timeouts;

pub use dump::HexDump;
pub use heartbeat::{Beat, Heartbeat};
pub use idle::{Idle, IdleEvent, IdleKind};
pub use logging::Logging;
pub use timeouts::{ReadTimeout, WriteTimeout};

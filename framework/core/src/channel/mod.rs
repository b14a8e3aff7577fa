//! Channels: a connection's state, its socket, and the handles that other threads hold.
//!
//! A `Connection` is the driver that the loop runs. It owns a [`Core`], which every stage of the
//! pipeline is lent, a [`Transport`] at the bottom, and the stages in between.

mod activity;
mod connection;
mod core;
mod datagram;
mod endpoints;
mod handle;
mod jobs;
mod limits;
mod message;
mod outgoing;
mod output;
mod recorder;
mod shared;
mod socket;
mod udp;
mod writes;

pub use activity::Activity;
pub(crate) use connection::{Connection, Control, Transport};
pub use datagram::Datagram;
pub use endpoints::ChannelId;
pub(crate) use endpoints::Endpoints;
pub use handle::{Channel, Hold};
pub(crate) use jobs::Trigger;
pub use limits::ChannelLimits;
pub(crate) use message::weight;
pub use message::{Message, Receipt};
pub use output::Output;
pub(crate) use recorder::{Recorder, Wire};
pub(crate) use shared::{ClosedGuard, Shared};
pub(crate) use socket::{BYTES_PER_TURN, Socket};
pub(crate) use udp::{LONGEST_DATAGRAM, UdpTransport};

pub(crate) use self::core::{Core, Halt, Phase, Role, WaitingConnect};

//! What the stores on a server share: their URLs, their connections, and the way that calls from any
//! thread reach the futures that serve them.
//!
//! A call passes the [`Intake`], and is posted to its queue's [`Lane`]. That is a future on the
//! store's loop, which batches calls, sends them over a [`Link`], and sends them again if the
//! connection is lost.

mod intake;
mod lanes;
mod link;
mod location;
mod mailbox;
mod tls;

pub(crate) use intake::{Call, Claim, Intake, closed, weight};
pub(crate) use lanes::{Lane, Lanes};
pub(crate) use link::{Link, PAUSE};
pub(crate) use location::{Endpoint, Location, Secret};
#[cfg(feature = "amqp")]
pub(crate) use mailbox::{Mailbox, until};

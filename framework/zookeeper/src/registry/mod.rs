//! A service as a node, with an ephemeral child for each member.

mod entry;
mod members;
mod publication;
mod publisher;
mod subscriber;
mod view;

use std::time::Duration;

#[cfg(any(test, feature = "fuzzing"))]
pub(crate) use entry::Entry;
pub use entry::Format;
pub use members::Members;
pub use publication::{Publication, PublicationBuilder};
use tickwire::time::Backoff;

/// A change of state ends this pause. It is for a server that reports an outage and stays connected.
const OUTAGE_PAUSE: Duration = Duration::from_secs(1);

/// The pause before trying again what a server has refused, for the `failures`th time in a row.
fn pause_after(failures: u64) -> Duration {
    const LONGEST: Duration = Duration::from_secs(10);
    let backoff = Backoff::exponential(Duration::from_millis(250), LONGEST).jitter(0.5);
    backoff.delay(failures.saturating_sub(1)).unwrap_or(LONGEST)
}

//! The bounds on one channel.

use std::time::Duration;

use crate::{Error, ErrorKind, Result};

/// The bounds on a channel's queued bytes, and on how long it waits for its peer.
///
/// ```
/// # use tickwire::ChannelLimits;
/// let limits = ChannelLimits { max_pending: 1 << 20, ..ChannelLimits::default() };
/// assert_eq!(limits.high_water, 64 << 10);
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ChannelLimits {
    /// Above this many pending bytes the channel is unwritable. 64 KiB by default.
    pub high_water: usize,
    /// Below this many it is writable again. 32 KiB by default.
    pub low_water: usize,
    /// With more than this many pending, a write fails, as do all after it, and the channel
    /// closes. 64 MiB by default.
    pub max_pending: usize,
    /// A channel that has been unwritable for this long, with no byte reaching the peer, is
    /// aborted. It is checked 64 times in that period. Five minutes by default.
    pub stall_timeout: Duration,
    /// How long a channel may take to close, from the close or the peer's end of input. It is then
    /// aborted. 30 s by default.
    pub drain_timeout: Duration,
}

impl Default for ChannelLimits {
    fn default() -> Self {
        Self {
            high_water: 64 << 10,
            low_water: 32 << 10,
            max_pending: 64 << 20,
            stall_timeout: Duration::from_secs(300),
            drain_timeout: Duration::from_secs(30),
        }
    }
}

impl ChannelLimits {
    pub(crate) fn check(&self) -> Result<()> {
        let Self { low_water, high_water, max_pending, .. } = *self;
        if 0 < low_water && low_water <= high_water && high_water <= max_pending {
            return Ok(());
        }
        let message = format!(
            "a channel needs 0 < low_water <= high_water <= max_pending, \
             not {low_water}, {high_water} and {max_pending}"
        );
        Err(Error::new(ErrorKind::InvalidInput, message))
    }

    pub(super) fn overflow(&self) -> Error {
        let limit = self.max_pending;
        let message = format!("more than {limit} bytes are waiting to be sent (max_pending)");
        Error::new(ErrorKind::Overloaded, message)
    }
}

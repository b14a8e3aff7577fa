//! Socket options.

use std::time::Duration;

/// The options of a TCP socket. Accepted connections inherit those of their listener.
///
/// ```
/// # use tickwire::platform::SocketOptions;
/// let options = SocketOptions { receive_buffer: Some(1 << 20), ..SocketOptions::default() };
/// assert!(options.no_delay);
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SocketOptions {
    /// How many connections may wait for a listener to accept them. 4,096 by default.
    pub backlog: u32,
    /// Send small writes at once (`TCP_NODELAY`). On by default: channels batch writes themselves.
    pub no_delay: bool,
    /// Probe an idle peer (`SO_KEEPALIVE`). Off by default.
    pub keep_alive: Option<KeepAlive>,
    /// Let a listener bind while connections of an earlier one remain (`SO_REUSEADDR`). On by
    /// default, so that a server can restart. Ignored on Windows, where it means something else.
    pub reuse_address: bool,
    /// Let several listeners share a port (`SO_REUSEPORT`). Off by default.
    pub reuse_port: bool,
    /// Keep an IPv6 listener from accepting IPv4 too (`IPV6_V6ONLY`). Off by default.
    pub only_v6: bool,
    /// The kernel's send buffer in bytes (`SO_SNDBUF`). By default the kernel tunes it.
    pub send_buffer: Option<usize>,
    /// The kernel's receive buffer in bytes (`SO_RCVBUF`). By default the kernel tunes it.
    pub receive_buffer: Option<usize>,
    /// `SO_LINGER`, in whole seconds. Zero makes every close a reset. Off by default. Any other
    /// value suits only a blocking socket: a channel ignores it, and waits for its peer under its
    /// [`drain_timeout`](crate::ChannelLimits::drain_timeout).
    pub linger: Option<Duration>,
    /// Fail the connection when sent bytes stay unacknowledged this long (`TCP_USER_TIMEOUT`,
    /// Linux only). By default the kernel gives up after about 15 minutes.
    pub user_timeout: Option<Duration>,
}

/// When an idle connection is probed. The kernel counts in whole seconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KeepAlive {
    /// The silence before the first probe.
    pub idle: Duration,
    /// The time between probes.
    pub interval: Duration,
    /// How many unanswered probes fail the connection.
    pub probes: u32,
}

impl Default for SocketOptions {
    fn default() -> Self {
        Self {
            backlog: 4096,
            no_delay: true,
            keep_alive: None,
            reuse_address: true,
            reuse_port: false,
            only_v6: false,
            send_buffer: None,
            receive_buffer: None,
            linger: None,
            user_timeout: None,
        }
    }
}

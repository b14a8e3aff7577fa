//! Which channel is which.

use std::net::SocketAddr;
use std::sync::Arc;
use std::{fmt, io};

use crate::net::Address;
use crate::platform::{self, Stream, UnixPeer};
use crate::sync::atomic::{AtomicU64, Ordering};
use crate::{Error, ErrorKind};

/// Tells a channel from the others of its process. Ids count up from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ChannelId(u64);

/// Which channel this is, as logs show it.
#[derive(Clone)]
pub(crate) struct Endpoints {
    pub(crate) id: ChannelId,
    pub(crate) local: SocketAddr,
    pub(crate) peer: SocketAddr,
    pub(crate) unix: Option<Arc<UnixPeer>>,
}

impl Endpoints {
    pub(crate) fn new(local: SocketAddr, peer: SocketAddr) -> Self {
        #[derive(Default)]
        struct ChannelCount(AtomicU64);
        let count = platform::current().spawner.process().get::<ChannelCount>();
        Self { id: ChannelId(count.0.fetch_add(1, Ordering::Relaxed) + 1), local, peer, unix: None }
    }

    pub(crate) fn of(stream: &dyn Stream, local: SocketAddr, peer: SocketAddr) -> io::Result<Self> {
        Ok(Self { unix: stream.unix_peer()?.map(Arc::new), ..Self::new(local, peer) })
    }

    /// A UDP channel may have no peer.
    pub(crate) fn place(&self) -> String {
        if let Some(unix) = &self.unix {
            format!("at {}", Address::from(&unix.path))
        } else if self.peer.port() == 0 {
            format!("on {}", self.local)
        } else {
            format!("to {}", self.peer)
        }
    }

    /// The error for an operation that comes after an orderly end.
    pub(super) fn closed(&self, how: &str) -> Error {
        Error::new(ErrorKind::Closed, format!("the channel {} was {how}", self.place()))
    }
}

impl From<ChannelId> for u64 {
    fn from(id: ChannelId) -> Self {
        id.0
    }
}

impl fmt::Display for ChannelId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Display for Endpoints {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "channel {} {}", self.id, self.place())
    }
}

//! A client's settings.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use tickwire::bytes::Bytes;
use tickwire::net::Address;
use tickwire::{Error, ErrorKind, EventLoopGroup, Result};

use super::shared::Observer;
use super::{Owner, Shared, State, ZooKeeper, keeper};
use crate::Access;
use crate::connect_string::ConnectString;

/// The settings of a [`ZooKeeper`] client. [`start`](Self::start) comes last.
#[must_use]
pub struct ZooKeeperBuilder {
    connect_string: Result<ConnectString>,
    session_timeout: Duration,
    digest: Option<Digest>,
    access: Option<Access>,
    max_requests: usize,
    max_reply: usize,
    observer: Option<Observer>,
}

pub(crate) struct Settings {
    pub(super) servers: Vec<Address>,
    pub(super) chroot: String,
    pub(super) session_timeout: Duration,
    pub(super) digest: Option<Digest>,
    pub(super) access: Access,
    pub(super) max_requests: usize,
    pub(super) max_reply: usize,
}

pub(super) struct Digest {
    pub(super) user: String,
    /// `USER:PASSWORD`.
    pub(super) credentials: Bytes,
}

impl ZooKeeperBuilder {
    pub(super) fn new(connect_string: &str) -> Self {
        Self {
            connect_string: ConnectString::parse(connect_string),
            session_timeout: Duration::from_secs(10),
            digest: None,
            access: None,
            max_requests: 65_536,
            max_reply: 16 << 20,
            observer: None,
        }
    }

    /// How long the ensemble keeps the session of a client that it does not hear from, and so how
    /// long a dead server stays published. 10 s by default. The server has the last word, and by
    /// default grants from 4 to 40 s.
    pub fn session_timeout(self, session_timeout: Duration) -> Self {
        Self { session_timeout, ..self }
    }

    /// Logs in on every connection. The password crosses the network in the clear.
    ///
    /// ZooKeeper keeps no list of users, so it takes any password. A wrong one shows as
    /// [`Code::NoAuth`](crate::Code::NoAuth), at the first node that needs the right one.
    pub fn digest(self, user: &str, password: &str) -> Self {
        let digest = Digest { user: user.into(), credentials: format!("{user}:{password}").into() };
        Self { digest: Some(digest), ..self }
    }

    /// Who may use the nodes that this client creates. By default that is [`Access::Readable`]
    /// with a [`digest`](Self::digest), and [`Access::Open`] without.
    pub fn access(self, access: Access) -> Self {
        Self { access: Some(access), ..self }
    }

    /// How many requests may be unanswered. A further one fails at once with `Overloaded`, as it
    /// does when they hold 32 MiB together. 65,536 by default.
    pub fn max_requests(self, max_requests: usize) -> Self {
        Self { max_requests, ..self }
    }

    /// The longest reply, in bytes. A longer one fails its request, and costs the connection.
    /// 16 MiB by default, which is a listing of about 400,000 members.
    pub fn max_reply(self, max_reply: usize) -> Self {
        Self { max_reply, ..self }
    }

    /// Calls `observer` with every change of [`State`], in order, on the client's loop.
    pub fn on_change(self, observer: impl FnMut(&State) + Send + 'static) -> Self {
        Self { observer: Some(Box::new(observer)), ..self }
    }

    /// Starts to connect, on the next loop of `group`, and returns at once. It fails for a bad
    /// connection string or setting, and never for a server that is down.
    pub fn start(mut self, group: &EventLoopGroup) -> Result<ZooKeeper> {
        let observer = self.observer.take();
        let shared = Shared::new(group.next(), self.settings()?, observer);
        let keeper = keeper::start(&shared);
        Ok(ZooKeeper(Arc::new(Owner { shared, keeper, group: group.clone() })))
    }

    fn settings(self) -> Result<Settings> {
        let Self { session_timeout, digest, max_requests, max_reply, .. } = self;
        let ConnectString { servers, chroot } = self.connect_string?;
        let access =
            self.access.unwrap_or(if digest.is_some() { Access::Readable } else { Access::Open });
        let flaw = if !(1..=i32::MAX as u128).contains(&session_timeout.as_millis()) {
            "session_timeout is from 1 ms to 24 days"
        } else if digest.as_ref().is_some_and(|it| it.user.is_empty() || it.user.contains(':')) {
            "a digest's user cannot be empty or hold a colon"
        } else if digest.as_ref().is_some_and(|it| it.credentials.len() > 4096) {
            "a digest's user and password cannot exceed 4,096 bytes"
        } else if digest.is_none() && access != Access::Open {
            "any access but Open needs a digest, to say who the creator is"
        } else if max_requests == 0 {
            "max_requests cannot be zero"
        } else if max_reply < 1 << 20 {
            "max_reply cannot be below 1 MiB"
        } else {
            let settings = Settings {
                servers,
                chroot,
                session_timeout,
                digest,
                access,
                max_requests,
                max_reply,
            };
            return Ok(settings);
        };
        Err(Error::new(ErrorKind::InvalidInput, flaw))
    }
}

impl fmt::Debug for ZooKeeperBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ZooKeeperBuilder")
            .field("connect_string", &self.connect_string)
            .field("session_timeout", &self.session_timeout)
            .finish_non_exhaustive()
    }
}

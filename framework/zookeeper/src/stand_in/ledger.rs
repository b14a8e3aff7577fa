//! What the servers have agreed on and stored. No fault touches it.

use std::collections::{BTreeMap, VecDeque};
use std::net::SocketAddr;
use std::sync::{Arc, PoisonError};

use tickwire::ChannelId;
use tickwire::bytes::Bytes;

use super::quorum::Term;
use super::tree::{Change, Events, Tree};
use crate::{Code, SessionId};

/// How many changes are kept. A server that is further behind takes a copy of the whole tree.
const LOG_LENGTH: usize = 10_000;

/// The lock is std's and nothing under it calls the platform, so the simulator can never pause or
/// kill a host while it holds it.
#[allow(clippy::disallowed_types)]
#[derive(Clone)]
pub(super) struct SharedLedger(Arc<std::sync::Mutex<Ledger>>);

pub(super) struct Ledger {
    /// The tree after every change.
    pub(super) head: Tree,
    pub(super) term: Term,
    /// Where each server listens, once it has started.
    pub(super) posts: Vec<Option<Post>>,
    pub(super) seats: BTreeMap<SessionId, Seat>,
    log: VecDeque<Change>,
    sessions_opened: i64,
}

#[derive(Clone, Copy)]
pub(super) struct Post {
    pub(super) clients: SocketAddr,
    pub(super) peers: SocketAddr,
}

/// The one connection that a session may use.
pub(super) struct Seat {
    pub(super) holder: (usize, ChannelId),
    /// Counts the session's signs of life. Each host has a clock of its own, so a time would not do.
    pub(super) touches: u64,
}

impl SharedLedger {
    pub(super) fn new(servers: usize) -> Self {
        let (term, seats, log) = Default::default();
        let (head, posts) = (Tree::new(), vec![None; servers]);
        Self(Arc::new(Ledger { head, term, posts, seats, log, sessions_opened: 0 }.into()))
    }

    pub(super) fn with<T>(&self, use_it: impl FnOnce(&mut Ledger) -> T) -> T {
        use_it(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

impl Ledger {
    pub(super) fn next_session(&mut self) -> SessionId {
        self.sessions_opened += 1;
        SessionId(self.sessions_opened)
    }

    /// Notes a sign of life. False if the session has ended, or has moved from `holder`.
    pub(super) fn touch(&mut self, session: SessionId, holder: (usize, ChannelId)) -> bool {
        let seat = self.seats.get_mut(&session).filter(|seat| seat.holder == holder);
        seat.map(|seat| seat.touches += 1).is_some()
    }

    pub(super) fn commit(&mut self, change: Change) -> Result<Bytes, Code> {
        if let Change::Close(session) = &change {
            self.seats.remove(session);
        }
        if self.log.len() == LOG_LENGTH {
            self.log.pop_front();
        }
        self.log.push_back(change.clone());
        self.head.apply(change, &mut Events::new())
    }

    /// The changes after `zxid`, if they are all still kept.
    pub(super) fn since(&self, zxid: i64) -> Option<Vec<Change>> {
        let first = self.log.len().checked_sub(usize::try_from(self.head.zxid - zxid).ok()?)?;
        Some(self.log.range(first..).cloned().collect())
    }

    pub(super) fn restore(&mut self, tree: Tree) {
        self.head = tree;
        self.log.clear();
        self.seats.clear();
        self.term.pass_to(None);
    }
}

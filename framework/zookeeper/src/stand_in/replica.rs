//! One server's copy of the tree, and its clients. A crash loses all of it.

use std::collections::{BTreeMap, BTreeSet};

use tickwire::bytes::Bytes;
use tickwire::time::Instant;
use tickwire::{Channel, ChannelId, Datagram};

use super::Ensemble;
use super::expiry::Expiry;
use super::quorum::Quorum;
use super::tree::{Change, Events, Tree};
use crate::wire::{Notification, ReplyHeader, encode, xid};
use crate::{Code, Event, SessionId};

/// The state that every notification carries: `SyncConnected`.
const CONNECTED: i32 = 3;

pub(super) struct Replica {
    pub(super) ensemble: Ensemble,
    pub(super) index: usize,
    pub(super) quorum: Quorum,
    pub(super) tree: Tree,
    pub(super) guests: BTreeMap<ChannelId, Guest>,
    pub(super) peers: Option<Channel<Datagram>>,
    expiry: Expiry,
}

/// A connection that has a session.
pub(super) struct Guest {
    pub(super) channel: Channel,
    pub(super) session: SessionId,
    pub(super) credentials: Vec<Bytes>,
    pub(super) data_watches: BTreeSet<String>,
    pub(super) child_watches: BTreeSet<String>,
}

impl Replica {
    pub(super) fn new(ensemble: &Ensemble, index: usize) -> Self {
        let quorum = Quorum::new(index, ensemble.addresses.len(), ensemble.tick);
        let (guests, peers, expiry) = Default::default();
        Self { ensemble: ensemble.clone(), index, quorum, tree: Tree::new(), guests, peers, expiry }
    }

    pub(super) fn tick(&mut self) {
        self.review();
        if self.quorum.is_leading {
            let now = Instant::now();
            self.ensemble.ledger.with(|ledger| self.expiry.sweep(ledger, now));
            self.catch_up();
        }
        self.signal();
    }

    /// A follower learns of others' writes only here, so its reads lag as its links do.
    pub(super) fn hear(&mut self, signal: &[u8]) {
        self.quorum.hear(signal, Instant::now());
        self.review();
        if self.quorum.is_serving() {
            self.catch_up();
        }
    }

    /// A change of leader costs every connection, as it does in ZooKeeper.
    pub(super) fn review(&mut self) {
        let now = Instant::now();
        if self.ensemble.ledger.with(|ledger| self.quorum.review(&mut ledger.term, now)) {
            self.start_afresh();
            self.signal();
        }
    }

    /// Commits a change that has come on the connection `via`. A node's is refused if its session
    /// has moved meanwhile, as it can while this server stalls in the middle of the request.
    pub(super) fn commit(&mut self, via: ChannelId, change: Change) -> Result<Bytes, Code> {
        let outcome = self.ensemble.ledger.with(|ledger| match &change {
            Change::Create { by, .. } | Change::Delete { by, .. } | Change::SetData { by, .. }
                if !ledger.touch(by.session, (self.index, via)) =>
            {
                Err(Code::SESSION_MOVED)
            }
            _ => ledger.commit(change),
        });
        self.catch_up();
        self.signal();
        outcome
    }

    pub(super) fn catch_up(&mut self) {
        let Some(changes) = self.ensemble.ledger.with(|ledger| ledger.since(self.tree.zxid)) else {
            return self.start_afresh();
        };
        for change in changes {
            if let Change::Close(ended) = &change {
                let guests = self.guests.extract_if(.., |_, guest| guest.session == *ended);
                guests.for_each(|(_, guest)| drop(guest.channel.close()));
            }
            let mut events = Events::new();
            let _ = self.tree.apply(change, &mut events);
            for (path, event) in events {
                self.guests.values_mut().for_each(|guest| guest.fire(&path, event));
            }
        }
    }

    fn start_afresh(&mut self) {
        self.tree = self.ensemble.ledger.with(|ledger| ledger.head.clone());
        self.expiry = Expiry::default();
        while let Some((_, guest)) = self.guests.pop_first() {
            guest.channel.close();
        }
    }

    fn signal(&self) {
        let Some(socket) = &self.peers else { return };
        let posts = self.ensemble.ledger.with(|ledger| ledger.posts.clone());
        let others = posts.iter().enumerate().filter(|(index, _)| *index != self.index);
        for post in others.filter_map(|(_, post)| *post) {
            let _ = socket.send(Datagram::new(post.peers, self.quorum.signal().to_vec()));
        }
    }
}

impl Guest {
    pub(super) fn new(channel: Channel, session: SessionId) -> Self {
        let (credentials, data_watches, child_watches) = Default::default();
        Self { channel, session, credentials, data_watches, child_watches }
    }

    fn fire(&mut self, path: &str, event: Event) {
        let on_data = event != Event::ChildrenChanged && self.data_watches.remove(path);
        let on_children = matches!(event, Event::ChildrenChanged | Event::Deleted)
            && self.child_watches.remove(path);
        if on_data || on_children {
            self.notify(path.into(), event);
        }
    }

    pub(super) fn notify(&self, path: String, event: Event) {
        let header = ReplyHeader { xid: xid::EVENT, zxid: -1, error: 0 };
        let _ =
            self.channel.send(encode(&(header, Notification { event, state: CONNECTED, path })));
    }
}

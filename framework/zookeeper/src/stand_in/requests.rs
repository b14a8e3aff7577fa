//! How a server answers its clients.

use std::time::{Duration, UNIX_EPOCH};

use tickwire::bytes::Bytes;
use tickwire::{Channel, ChannelId, Result, buggify, random, time};

use super::ledger::Seat;
use super::replica::{Guest, Replica};
use super::tree::{Author, Change, Tree};
use crate::wire::{Acl, Field, Greeting, ReplyHeader, Request, Welcome, encode};
use crate::{Code, Event, Node, SessionId, Stat};

/// The most credentials that one connection can hold.
const MAX_CREDENTIALS: usize = 64;

/// Whether a connection goes on after a frame.
pub(super) enum Verdict {
    Stay,
    HangUp,
}

impl Replica {
    pub(super) fn greet(&mut self, channel: Channel, mut frame: Bytes) -> Result<Verdict> {
        let greeting = Greeting::take(&mut frame)?;
        self.review();
        if !self.quorum.is_serving() || greeting.last_zxid > self.tree.zxid {
            return Ok(Verdict::HangUp);
        }
        let (session, password) = match greeting.session {
            Some(session) => (session, greeting.password),
            None => self.open_session(channel.id(), greeting.timeout_millis),
        };
        let holder = (self.index, channel.id());
        let timeout = self.ensemble.ledger.with(|ledger| {
            let lease = ledger.head.sessions.get(&session).filter(|it| it.password == password)?;
            let seat = ledger.seats.entry(session).or_insert(Seat { holder, touches: 0 });
            *seat = Seat { holder, touches: seat.touches + 1 };
            Some(lease.timeout)
        });
        let welcome = Welcome {
            version: 0,
            timeout_millis: timeout.unwrap_or_default().as_millis() as i32,
            session: timeout.and(Some(session)),
            password: timeout.map_or(Bytes::from_static(&[0; 16]), |_| password),
        };
        let is_read_only = false;
        channel.send(encode(&(welcome, is_read_only)))?;
        if timeout.is_none() {
            return Ok(Verdict::HangUp);
        }
        self.guests.insert(channel.id(), Guest::new(channel, session));
        Ok(Verdict::Stay)
    }

    pub(super) fn serve(&mut self, channel: &Channel, mut frame: Bytes) -> Result<Verdict> {
        let (xid, request) = <(i32, Request)>::take(&mut frame)?;
        self.review();
        let holder = (self.index, channel.id());
        let is_seated =
            |guest: &&mut Guest| self.ensemble.ledger.with(|it| it.touch(guest.session, holder));
        let Some(guest) = self.guests.get_mut(&channel.id()).filter(is_seated) else {
            return Ok(Verdict::HangUp);
        };
        let (mut is_last, session) = (false, guest.session);
        let outcome = match request {
            Request::Create { path, data, acl, mode } => {
                let by = guest.author();
                let outcome =
                    self.commit(channel.id(), Change::Create { by, path, data, acl, mode });
                if buggify!("ZooKeeper's reply to a create is lost") {
                    return Ok(Verdict::HangUp);
                }
                outcome
            }
            Request::Delete { path, version } => {
                let by = guest.author();
                self.commit(channel.id(), Change::Delete { by, path, version })
            }
            Request::SetData { path, data, version } => {
                let by = guest.author();
                self.commit(channel.id(), Change::SetData { by, path, data, version })
            }
            Request::Sync { path } => {
                self.catch_up();
                Ok(encode(&path))
            }
            Request::Close {} => {
                is_last = true;
                self.guests.remove(&channel.id());
                self.commit(channel.id(), Change::Close(session))
            }
            request => {
                let outcome = guest.answer(request, &self.tree);
                is_last = matches!(outcome, Err(Code::AuthFailed | Code::UNIMPLEMENTED));
                outcome
            }
        };
        let error = outcome.as_ref().map_or_else(|code| code.number(), |_| 0);
        let header = encode(&ReplyHeader { xid, zxid: self.tree.zxid, error });
        channel.send([header, outcome.unwrap_or_default()].concat().into())?;
        Ok(if is_last { Verdict::HangUp } else { Verdict::Stay })
    }

    fn open_session(&mut self, via: ChannelId, asked_millis: i32) -> (SessionId, Bytes) {
        let (asked, granted) =
            (asked_millis.max(0).unsigned_abs(), &self.ensemble.session_timeouts);
        let timeout = Duration::from_millis(asked.into()).clamp(*granted.start(), *granted.end());
        let mut password = vec![0; 16];
        random::fill(&mut password);
        let (session, password) =
            (self.ensemble.ledger.with(|it| it.next_session()), password.into());
        let _ =
            self.commit(via, Change::Open { session, password: Bytes::clone(&password), timeout });
        (session, password)
    }
}

impl Guest {
    fn author(&self) -> Author {
        let now = time::wall_clock().duration_since(UNIX_EPOCH).unwrap_or_default();
        let (session, credentials) = (self.session, self.credentials.clone());
        Author { session, credentials, millis: now.as_millis() as i64 }
    }

    /// Answers a request that changes nothing in the tree.
    fn answer(&mut self, request: Request, tree: &Tree) -> Result<Bytes, Code> {
        match request {
            Request::Exists { path, watch } => {
                self.data_watches.extend(watch.then(|| path.clone()));
                return Ok(encode(&tree.node(&path)?.stat));
            }
            Request::GetData { path, watch } => {
                let node = tree.node(&path)?.permit(&self.credentials, Acl::READ)?;
                self.data_watches.extend(watch.then_some(path));
                return Ok(encode(&Node { data: node.data.clone(), stat: node.stat }));
            }
            Request::GetChildren { path, watch } => {
                let mut names = tree.node(&path)?.permit(&self.credentials, Acl::READ)?.children();
                self.child_watches.extend(watch.then_some(path));
                // ZooKeeper promises no order, so nobody should come to rely on a sorted one.
                names.reverse();
                return Ok(encode(&names));
            }
            Request::Auth { scheme, credentials, .. } => {
                if scheme != "digest" || self.credentials.len() == MAX_CREDENTIALS {
                    return Err(Code::AuthFailed);
                }
                self.credentials.push(credentials);
            }
            Request::SetWatches { since, data, exists, children } => {
                self.renew(tree, since, [data, exists, children]);
            }
            Request::Ping {} => {}
            _ => return Err(Code::UNIMPLEMENTED),
        }
        Ok(Bytes::new())
    }

    /// Fires the watches that have missed a change, and sets the others.
    fn renew(&mut self, tree: &Tree, since: i64, [data, exists, children]: [Vec<String>; 3]) {
        let stat = |path: &str| tree.node(path).ok().map(|node| node.stat);
        for path in data {
            match stat(&path) {
                None => self.notify(path, Event::Deleted),
                Some(Stat { modified_zxid, .. }) if modified_zxid > since => {
                    self.notify(path, Event::DataChanged);
                }
                Some(_) => _ = self.data_watches.insert(path),
            }
        }
        for path in exists {
            match stat(&path) {
                Some(_) => self.notify(path, Event::Created),
                None => _ = self.data_watches.insert(path),
            }
        }
        for path in children {
            match stat(&path) {
                None => self.notify(path, Event::Deleted),
                Some(Stat { children_zxid, .. }) if children_zxid > since => {
                    self.notify(path, Event::ChildrenChanged);
                }
                Some(_) => _ = self.child_watches.insert(path),
            }
        }
    }
}

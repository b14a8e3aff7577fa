//! Keeping a [`View`] in step with a node's children.
//!
//! One watch is on the listing, and one on each child. The client renews them on a new connection,
//! so only a new session has everything read again.

use std::collections::{BTreeSet, VecDeque};
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use tickwire::discovery::{Observer, Update};
use tickwire::future::{sleep, timeout};
use tickwire::time::Instant;
use tickwire::{Result, buggify, sometimes};

use super::entry::Entry;
use super::view::{Child, View};
use super::{OUTAGE_PAUSE, pause_after};
use crate::client::{Caller, Mailbox, Shared, Watcher};
use crate::code::unless;
use crate::{Code, Event, Node, Session, SessionId, State, path};

/// How many reads are in flight at once.
const WINDOW: usize = 512;

pub(super) struct Subscriber {
    shared: Arc<Shared>,
    mailbox: Arc<Mailbox>,
    parent: String,
    grace: Option<Duration>,
    observer: Observer,
    view: View,
    session: Option<SessionId>,
    must_list: bool,
    must_read: BTreeSet<String>,
    /// Whether the view has caught up since the last new session or long outage.
    is_complete: bool,
    outage_began: Option<Instant>,
    grace_ends: Option<Instant>,
    has_listed: bool,
    /// Whether the observer's last word was a list.
    is_untroubled: bool,
}

impl Subscriber {
    pub(super) fn new(
        shared: &Arc<Shared>,
        parent: String,
        grace: Option<Duration>,
        observer: Observer,
    ) -> Self {
        Self {
            shared: shared.clone(),
            mailbox: shared.mailbox(),
            parent,
            grace,
            observer,
            view: View::default(),
            session: None,
            must_list: true,
            must_read: BTreeSet::new(),
            is_complete: false,
            outage_began: None,
            grace_ends: None,
            has_listed: false,
            is_untroubled: false,
        }
    }

    pub(super) async fn run(mut self) {
        let mut failures = 0;
        loop {
            let mut patience = Duration::MAX;
            match self.shared.state() {
                State::Connected(session) => match self.catch_up(session).await {
                    Ok(()) => {
                        failures = 0;
                        patience = self.grace_ends.map_or(patience, |end| end - Instant::now());
                    }
                    Err(error) if Code::is_outage(&error) => patience = OUTAGE_PAUSE,
                    Err(error) => {
                        tracing::warn!("cannot follow the members of {}: {error}", self.parent);
                        self.complain(Update::Failed(error));
                        failures += 1;
                        sleep(pause_after(failures)).await;
                        continue;
                    }
                },
                State::Disconnected(cause) => {
                    self.outage_began.get_or_insert_with(Instant::now);
                    self.complain(Update::Unreachable(cause));
                }
                State::Closed(cause) => return self.complain(Update::Failed(cause)),
                State::Connecting | State::Expired(_) => {}
            }
            let _ = timeout(patience, self.mailbox.rung()).await;
        }
    }

    async fn catch_up(&mut self, session: Session) -> Result<()> {
        if self.session.replace(session.id) != Some(session.id) {
            self.view.start_again();
            self.must_read.clear();
            (self.must_list, self.is_complete, self.grace_ends) = (true, false, None);
        }
        // Two thirds of a timeout can pass before an outage is noticed, so sessions may have ended.
        if self.outage_began.take().is_some_and(|began| began.elapsed() >= session.timeout / 3) {
            self.view.hold();
            (self.is_complete, self.grace_ends) = (false, None);
        }
        let caller = Caller::in_session(&self.shared, session.id);
        self.read_mail();
        if self.is_complete && self.is_untroubled && self.must_read.is_empty() {
            // A member that has left needs no round trip to be dropped.
            self.report();
        }
        if mem::take(&mut self.must_list) {
            self.list(&caller).await.inspect_err(|_| self.must_list = true)?;
        }
        self.read(&caller).await?;
        if !mem::replace(&mut self.is_complete, true) && self.view.is_awaiting() {
            sometimes!("a subscriber waits for members to register again");
            self.grace_ends = Some(Instant::now() + self.grace.unwrap_or(session.timeout));
        }
        if self.grace_ends.take_if(|end| *end <= Instant::now()).is_some() {
            self.view.give_up();
        }
        self.report();
        Ok(())
    }

    fn read_mail(&mut self) {
        for (path, event) in self.mailbox.take() {
            let name = path::split(&path).1;
            match event {
                _ if path == self.parent => self.must_list = true,
                Event::Deleted => self.view.remove(name),
                _ => _ = self.must_read.insert(name.into()),
            }
        }
    }

    async fn list(&mut self, caller: &Caller) -> Result<()> {
        let listing = loop {
            let listing = caller.children(self.parent.clone(), self.watcher()).await;
            if let Some(listing) = unless(Code::NoNode, listing)? {
                break listing;
            }
            if caller.exists(self.parent.clone(), self.watcher()).await?.is_none() {
                break Vec::new();
            }
        };
        // A child that was deleted before the listing, and is in it, is a new one of the same name.
        self.read_mail();
        self.must_read.extend(self.view.align(listing));
        Ok(())
    }

    async fn read(&mut self, caller: &Caller) -> Result<()> {
        let window = if buggify!("a subscriber reads one member at a time") { 1 } else { WINDOW };
        let (mut names, mut reads) = (self.must_read.clone().into_iter(), VecDeque::new());
        loop {
            reads.extend(
                names.by_ref().take(window - reads.len()).map(|name| {
                    (caller.data(path::child(&self.parent, &name), self.watcher()), name)
                }),
            );
            let Some((read, name)) = reads.pop_front() else { return Ok(()) };
            self.learn(&name, read.await)?;
            self.must_read.remove(&name);
        }
    }

    fn learn(&mut self, name: &str, read: Result<Node>) -> Result<()> {
        let parent = &self.parent;
        let child = match unless(Code::NoNode, read) {
            Ok(Some(node)) => Entry::parse(&node.data).map(Child::Member).unwrap_or_else(|why| {
                tracing::warn!("skipping the member {name:?} of {parent}: {why}");
                Child::Garbled
            }),
            Ok(None) => {
                sometimes!("a member leaves between the listing and the read");
                self.view.remove(name);
                return Ok(());
            }
            Err(error) if Code::of(&error) == Some(Code::NoAuth) => {
                if !self.view.is_denied(name) {
                    tracing::warn!("skipping the member {name:?} of {parent}: {error}");
                }
                Child::Denied(error)
            }
            Err(error) => return Err(error),
        };
        self.view.insert(name.into(), child);
        Ok(())
    }

    fn report(&mut self) {
        let denial = self.view.denial().cloned();
        let is_news = self.view.take_change() || !self.is_untroubled;
        // A first list that is empty for want of permission would hide the cause.
        if is_news && (self.has_listed || denial.is_none()) {
            (self.has_listed, self.is_untroubled) = (true, true);
            (self.observer)(Update::Members(self.view.list()));
        }
        if let Some(denial) = denial {
            self.complain(Update::Failed(denial));
        }
    }

    fn complain(&mut self, update: Update) {
        self.is_untroubled = false;
        (self.observer)(update);
    }

    fn watcher(&self) -> Option<Watcher> {
        Some(Watcher::Mailbox(Arc::downgrade(&self.mailbox)))
    }
}

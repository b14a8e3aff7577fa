//! Keeping exactly one node in existence, and then none.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use tickwire::future::timeout;
use tickwire::sync::atomic::{AtomicBool, Ordering};
use tickwire::{Error, ErrorKind, Result, net, sometimes};

use super::entry::{Draft, Format, SERVERSET_PREFIX};
use super::{OUTAGE_PAUSE, pause_after};
use crate::client::{Caller, Mailbox, Shared, Watcher};
use crate::code::unless;
use crate::readiness::{Readiness, Standing};
use crate::{Code, Session, SessionId, State, path};

/// How many nodes are read at once in the search for our own.
const BATCH: usize = 64;

/// What is to be published.
pub(super) struct Notice {
    pub(super) parent: String,
    pub(super) bound: SocketAddr,
    pub(super) host: Option<String>,
    pub(super) format: Format,
}

/// What a publisher shares with its handle.
pub(super) struct Progress {
    pub(super) node: Arc<Readiness<String>>,
    mailbox: Arc<Mailbox>,
    is_leaving: AtomicBool,
    was_ever_shown: AtomicBool,
}

pub(super) struct Publisher {
    shared: Arc<Shared>,
    notice: Notice,
    progress: Arc<Progress>,
    session: Option<SessionId>,
    node: Whereabouts,
}

enum Whereabouts {
    Nowhere,
    /// The reply to its create was lost. To send that again might make two.
    Unknown(Draft),
    At {
        path: String,
        is_watched: bool,
    },
}

impl Progress {
    pub(super) fn new(shared: &Shared, parent: &str) -> Arc<Self> {
        Arc::new(Self {
            node: Readiness::new(&shared.home, format!("a place under {parent}")),
            mailbox: shared.mailbox(),
            is_leaving: AtomicBool::new(false),
            was_ever_shown: AtomicBool::new(false),
        })
    }

    pub(super) fn leave(&self) {
        self.is_leaving.store(true, Ordering::SeqCst);
        self.node.set(Standing::Failed(Error::new(ErrorKind::Closed, "it has been withdrawn")));
        self.mailbox.ring();
    }

    pub(super) fn was_ever_shown(&self) -> bool {
        self.was_ever_shown.load(Ordering::SeqCst)
    }

    fn is_leaving(&self) -> bool {
        self.is_leaving.load(Ordering::SeqCst)
    }

    fn report(&self, standing: Standing<String>) {
        if !self.is_leaving() {
            self.node.set(standing);
        }
    }
}

impl Publisher {
    pub(super) fn new(shared: &Arc<Shared>, notice: Notice, progress: Arc<Progress>) -> Self {
        Self { shared: shared.clone(), notice, progress, session: None, node: Whereabouts::Nowhere }
    }

    /// Finishes when the node is gone for good.
    pub(super) async fn run(mut self) -> Result<()> {
        let mut failures = 0;
        loop {
            let mut patience = Duration::MAX;
            match self.shared.state() {
                State::Connected(session) => match self.settle(session).await {
                    Ok(()) => failures = 0,
                    Err(error) if Code::is_outage(&error) => patience = OUTAGE_PAUSE,
                    Err(error) => {
                        tracing::warn!("cannot publish under {}: {error}", self.notice.parent);
                        self.progress.report(Standing::Failed(error));
                        failures += 1;
                        patience = pause_after(failures);
                    }
                },
                State::Connecting => {}
                State::Disconnected(cause) => self.progress.report(Standing::Pending(Some(cause))),
                State::Expired(_) => self.forget(),
                State::Closed(cause) => {
                    self.progress.report(Standing::Failed(cause));
                    return self.shared.closed.clone().await;
                }
            }
            if self.progress.is_leaving() && matches!(self.node, Whereabouts::Nowhere) {
                return Ok(());
            }
            let _ = timeout(patience, self.progress.mailbox.rung()).await;
        }
    }

    fn forget(&mut self) {
        self.node = Whereabouts::Nowhere;
        self.progress.report(Standing::Pending(None));
    }

    /// Takes steps until the node is in place and watched, or gone if that is what is wanted.
    async fn settle(&mut self, session: Session) -> Result<()> {
        if self.session.replace(session.id) != Some(session.id) {
            self.forget();
        }
        let caller = Caller::in_session(&self.shared, session.id);
        loop {
            if !self.progress.mailbox.take().is_empty()
                && let Whereabouts::At { is_watched, .. } = &mut self.node
            {
                *is_watched = false;
            }
            match (&self.node, self.progress.is_leaving()) {
                (Whereabouts::Nowhere, true) => return Ok(()),
                (Whereabouts::Nowhere, false) => self.create(&caller, session).await?,
                (Whereabouts::Unknown(draft), _) => {
                    let found = self.find(&caller, session.id, draft).await?;
                    sometimes!(found.is_some(), "a publisher finds the node of a lost reply");
                    self.node = found.map_or(Whereabouts::Nowhere, unwatched);
                }
                (Whereabouts::At { path, .. }, true) => {
                    unless(Code::NoNode, caller.delete(path.clone(), None).await)?;
                    self.node = Whereabouts::Nowhere;
                }
                (Whereabouts::At { path, is_watched: false }, false) => {
                    self.watch(&caller, session.id, path.clone()).await?;
                }
                (Whereabouts::At { path, is_watched: true }, false) => {
                    self.progress.report(Standing::Ready(path.clone()));
                    return Ok(());
                }
            }
        }
    }

    async fn create(&mut self, caller: &Caller, session: Session) -> Result<()> {
        let Notice { parent, bound, format, .. } = &self.notice;
        let host = self.notice.host(session.local.ip())?;
        let draft = format.draft(parent, &host, bound.port());
        match caller.create(draft.path.clone(), draft.data.clone(), draft.mode).await {
            Ok(path) => {
                tracing::info!("published {host}, port {}, as {path}", bound.port());
                self.progress.was_ever_shown.store(true, Ordering::SeqCst);
                self.node = unwatched(path);
                Ok(())
            }
            Err(error) if Code::of(&error) == Some(Code::NoNode) => caller.create_all(parent).await,
            Err(error) => {
                if Code::of(&error) == Some(Code::ConnectionLoss) {
                    self.progress.was_ever_shown.store(true, Ordering::SeqCst);
                    self.node = Whereabouts::Unknown(draft);
                }
                Err(error)
            }
        }
    }

    /// The node that was made from `draft`, if one was.
    async fn find(&self, caller: &Caller, us: SessionId, draft: &Draft) -> Result<Option<String>> {
        // The create may have gone through another server, which this one lags behind.
        caller.sync().await?;
        let mut candidates = vec![draft.path.clone()];
        if draft.mode.is_sequential() {
            let parent = &self.notice.parent;
            let names = unless(Code::NoNode, caller.children(parent.clone(), None).await)?;
            let names =
                names.into_iter().flatten().filter(|name| name.starts_with(SERVERSET_PREFIX));
            candidates = names.map(|name| path::child(parent, &name)).collect();
            // Ours is among the newest.
            candidates.sort_unstable_by(|a, b| b.cmp(a));
        }
        for batch in candidates.chunks(BATCH) {
            let reads: Vec<_> = batch.iter().map(|path| caller.data(path.clone(), None)).collect();
            for (path, read) in batch.iter().zip(reads) {
                match read.await {
                    // One session can publish several servers.
                    Ok(node) if node.stat.owner == Some(us) && node.data == draft.data => {
                        return Ok(Some(path.clone()));
                    }
                    Err(error)
                        if !matches!(Code::of(&error), Some(Code::NoNode | Code::NoAuth)) =>
                    {
                        return Err(error);
                    }
                    _ => {}
                }
            }
        }
        Ok(None)
    }

    /// The data is left alone, since an operator may have changed it to take the member out.
    async fn watch(&mut self, caller: &Caller, us: SessionId, path: String) -> Result<()> {
        let watcher = Watcher::Mailbox(Arc::downgrade(&self.progress.mailbox));
        let node = unless(Code::NoNode, caller.data(path.clone(), Some(watcher)).await)?;
        if node.is_some_and(|node| node.stat.owner == Some(us)) {
            self.node = Whereabouts::At { path, is_watched: true };
        } else {
            tracing::warn!("{path} has been deleted, and is being published again");
            self.forget();
        }
        Ok(())
    }
}

fn unwatched(path: String) -> Whereabouts {
    Whereabouts::At { path, is_watched: false }
}

impl Notice {
    /// `local` is this host's end of its connection to ZooKeeper.
    fn host(&self, local: IpAddr) -> Result<String> {
        let (bound, local) = (self.bound.ip().to_canonical(), local.to_canonical());
        // A listener on `::` takes IPv4 as well.
        let is_served = |ip: &IpAddr| ip.is_ipv4() || bound.is_ipv6();
        let ip = match &self.host {
            Some(host) => return Ok(host.clone()),
            None if !bound.is_unspecified() => bound,
            None if !local.is_loopback() && is_served(&local) => local,
            None => {
                let own = net::own_addresses()?.into_iter().find(is_served);
                // On a host with loopback alone, there are no others to think of.
                own.or(Some(local).filter(is_served)).ok_or_else(|| {
                    let message = format!("this host has no address to publish for {bound} (host)");
                    Error::new(ErrorKind::InvalidInput, message)
                })?
            }
        };
        Ok(ip.to_string())
    }
}

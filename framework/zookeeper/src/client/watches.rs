//! The watches that a session has set. The server forgets them with each connection.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Weak;

use tickwire::{Completer, Result};

use super::Mailbox;
use crate::Event;
use crate::wire::Request;

/// The most bytes of paths in one request that sets watches again, far below the server's limit.
const BATCH: usize = 128 << 10;

pub(crate) enum Watcher {
    Promise(Completer<Event>),
    Mailbox(Weak<Mailbox>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    /// On a node that existed.
    Data,
    /// On a node that did not.
    Exists,
    Children,
}

/// The watchers of each path, for each [`Kind`].
#[derive(Default)]
pub(super) struct Watches([BTreeMap<String, Vec<Watcher>>; 3]);

impl Watcher {
    fn is_wanted(&self) -> bool {
        match self {
            Self::Promise(completer) => !completer.is_cancelled(),
            Self::Mailbox(mailbox) => mailbox.strong_count() > 0,
        }
    }

    /// A mailbox needs no error, since it hears of the change of state that is the cause.
    pub(super) fn tell(self, news: Result<(String, Event)>) {
        match self {
            Self::Promise(completer) => _ = completer.complete(news.map(|(_, event)| event)),
            Self::Mailbox(mailbox) => {
                if let (Some(mailbox), Ok((path, event))) = (mailbox.upgrade(), news) {
                    mailbox.post(path, event);
                }
            }
        }
    }
}

impl Watches {
    pub(super) fn add(&mut self, kind: Kind, path: String, watcher: Watcher) {
        let watchers = self.0[kind as usize].entry(path).or_default();
        if watchers.len() == watchers.capacity() {
            watchers.retain(Watcher::is_wanted);
            watchers.reserve_exact(watchers.len().max(1));
        }
        watchers.push(watcher);
    }

    /// Removes the watchers that `event` is for.
    pub(super) fn fire(&mut self, path: &str, event: Event) -> Vec<Watcher> {
        let kinds: &[Kind] = match event {
            Event::Created | Event::DataChanged => &[Kind::Data, Kind::Exists],
            Event::Deleted => &[Kind::Data, Kind::Exists, Kind::Children],
            Event::ChildrenChanged => &[Kind::Children],
        };
        kinds.iter().filter_map(|kind| self.0[*kind as usize].remove(path)).flatten().collect()
    }

    pub(super) fn drain(&mut self) -> impl Iterator<Item = Watcher> + use<> {
        mem::take(&mut self.0).into_iter().flat_map(BTreeMap::into_values).flatten()
    }

    /// The requests that set them all again. The server fires those that changed after `since`.
    pub(super) fn renewals(&mut self, since: i64) -> Vec<Request> {
        let (mut batches, mut size) = (Vec::<[Vec<String>; 3]>::new(), BATCH);
        for (kind, table) in self.0.iter_mut().enumerate() {
            table.retain(|_, watchers| watchers.iter().any(Watcher::is_wanted));
            for path in table.keys() {
                size += 4 + path.len();
                if size > BATCH {
                    batches.push(Default::default());
                    size = 4 + path.len();
                }
                batches.last_mut().expect("the first path starts a batch")[kind].push(path.clone());
            }
        }
        let request = |[data, exists, children]: [_; 3]| Request::SetWatches {
            since,
            data,
            exists,
            children,
        };
        batches.into_iter().map(request).collect()
    }
}

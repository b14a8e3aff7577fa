//! What a client's handles, connections, publishers and subscribers share.

use std::mem;
use std::sync::{Arc, Weak};

use tickwire::sync::Mutex;
use tickwire::{Completer, Error, EventLoop, Promise};

use super::builder::Settings;
use super::protocol::{News, Protocol};
use super::{Mailbox, Session, State};
use crate::readiness::{Readiness, Standing};

pub(super) type Observer = Box<dyn FnMut(&State) + Send>;

pub(crate) struct Shared {
    pub(crate) home: EventLoop,
    pub(crate) closed: Promise<()>,
    pub(super) settings: Arc<Settings>,
    pub(super) connected: Arc<Readiness<Session>>,
    protocol: Mutex<Protocol>,
    mailboxes: Mutex<Vec<Weak<Mailbox>>>,
    observer: Mutex<Option<Arc<Mutex<Observer>>>>,
    closer: Mutex<Option<Completer<()>>>,
}

impl Shared {
    pub(super) fn new(
        home: &EventLoop,
        settings: Settings,
        observer: Option<Observer>,
    ) -> Arc<Self> {
        let (settings, (closer, closed)) = (Arc::new(settings), home.promise());
        closer.commit();
        Arc::new(Self {
            home: home.clone(),
            closed,
            connected: Readiness::new(home, "ZooKeeper".into()),
            protocol: Mutex::new(Protocol::new(settings.clone())),
            settings,
            mailboxes: Mutex::default(),
            observer: Mutex::new(observer.map(Mutex::new).map(Arc::new)),
            closer: Mutex::new(Some(closer)),
        })
    }

    pub(crate) fn state(&self) -> State {
        self.protocol.lock().state.clone()
    }

    /// A mailbox that rings at every change of state.
    pub(crate) fn mailbox(&self) -> Arc<Mailbox> {
        let (mailbox, mut mailboxes) = (Arc::default(), self.mailboxes.lock());
        mailboxes.retain(|mailbox| mailbox.strong_count() > 0);
        mailboxes.push(Arc::downgrade(&mailbox));
        mailbox
    }

    /// Makes a change under the lock, and then tells its news.
    pub(super) fn update<T>(&self, change: impl FnOnce(&mut Protocol) -> T) -> T {
        let mut protocol = self.protocol.lock();
        let (outcome, news) = (change(&mut protocol), mem::take(&mut protocol.news));
        drop(protocol);
        for news in news {
            match news {
                News::Reply(completer, result) => _ = completer.complete(result),
                News::Watch(watcher, result) => watcher.tell(result),
                News::State(state) => self.announce(state),
            }
        }
        outcome
    }

    /// Fails whatever is left. `cause` is the reason, unless there has been one.
    pub(super) fn stop(&self, cause: Error) {
        let Some(closer) = self.closer.lock().take() else { return };
        closer.complete(self.update(|protocol| protocol.stop(cause)));
        // It may hold a handle to this client.
        let _observer = self.observer.lock().take();
    }

    fn announce(&self, state: State) {
        self.connected.set(match &state {
            State::Connected(session) => Standing::Ready(*session),
            State::Connecting | State::Expired(_) => Standing::Pending(None),
            State::Disconnected(cause) => Standing::Pending(Some(cause.clone())),
            State::Closed(cause) => Standing::Failed(cause.clone()),
        });
        let mailboxes = self.mailboxes.lock().clone();
        mailboxes.iter().filter_map(Weak::upgrade).for_each(|mailbox| mailbox.ring());
        let observer = self.observer.lock().clone();
        if let Some(observer) = observer {
            // As a listener, it is never refused, and its panic harms nothing here.
            self.home.completed(Ok(())).finally(move |_| observer.lock()(&state));
        }
    }
}

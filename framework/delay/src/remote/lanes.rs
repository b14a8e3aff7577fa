//! One future for each queue that is in use.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::task::Context;
use std::time::Duration;

use tickwire::sync::Mutex;
use tickwire::time::Instant;
use tickwire::{Completer, EventLoop};

use super::Claim;
use super::mailbox::{Mailbox, until};
use crate::backend::QueueName;

/// A lane with nothing to do ends after this long, so memory follows the queues that are in use.
const IDLE: Duration = Duration::from_secs(30);

/// The mailboxes of the lanes of one kind.
pub(crate) struct Lanes<T> {
    home: EventLoop,
    table: Mutex<Table<T>>,
}

struct Table<T> {
    mailboxes: BTreeMap<QueueName, Arc<Mailbox<T>>>,
    is_closing: bool,
    drained: Option<Completer<()>>,
}

/// A lane's end of its mailbox.
pub(crate) struct Lane<T> {
    pub(crate) queue: QueueName,
    mailbox: Arc<Mailbox<T>>,
    lanes: Arc<Lanes<T>>,
    idle_since: Option<Instant>,
}

impl<T: Send + 'static> Lanes<T> {
    pub(crate) fn new(home: &EventLoop) -> Arc<Self> {
        let table = Table { mailboxes: BTreeMap::new(), is_closing: false, drained: None };
        Arc::new(Self { home: home.clone(), table: Mutex::new(table) })
    }

    /// Posts to the queue's lane. If there is none, `serve` makes it.
    pub(crate) fn post<F>(
        self: &Arc<Self>,
        queue: &QueueName,
        item: T,
        serve: impl FnOnce(Lane<T>) -> F,
    ) where
        F: Future<Output = ()> + Send + 'static,
    {
        let mut table = self.table.lock();
        if let Some(mailbox) = table.mailboxes.get(queue) {
            return mailbox.push(item);
        }
        let mailbox = Arc::new(Mailbox::new());
        mailbox.push(item);
        table.mailboxes.insert(queue.clone(), mailbox.clone());
        drop(table);
        let lane = Lane { queue: queue.clone(), mailbox, lanes: self.clone(), idle_since: None };
        drop(self.home.spawn(serve(lane)));
    }

    /// Posts `item` if the queue has a lane.
    #[cfg(feature = "redis")]
    pub(crate) fn hint(&self, queue: &str, item: T) {
        if let Some(mailbox) = self.table.lock().mailboxes.get(queue) {
            mailbox.push(item);
        }
    }

    /// Tells the lanes to finish, and waits until they have.
    pub(crate) async fn drain(&self) {
        let (completer, drained) = self.home.promise();
        {
            let mut table = self.table.lock();
            table.is_closing = true;
            if table.mailboxes.is_empty() {
                return;
            }
            table.mailboxes.values().for_each(|mailbox| mailbox.ring());
            table.drained = Some(completer);
        }
        let _ = drained.await;
    }
}

impl<T> Lane<T> {
    /// What has been posted.
    pub(crate) fn take(&mut self) -> VecDeque<T> {
        let items = self.mailbox.take();
        if !items.is_empty() {
            self.idle_since = None;
        }
        items
    }

    /// Has a cancellation of the claim end the lane's wait.
    pub(crate) fn watch(&self, claim: &Claim)
    where
        T: Send + 'static,
    {
        let mailbox = self.mailbox.clone();
        claim.call.completer.on_cancel(move || mailbox.ring());
    }

    pub(crate) fn is_closing(&self) -> bool {
        self.lanes.table.lock().is_closing
    }

    /// Waits for a post, a close, the deadline or `other_news`.
    pub(crate) async fn wait(
        &self,
        deadline: Instant,
        mut other_news: impl FnMut(&Context<'_>) -> bool,
    ) {
        until(deadline, |context| self.mailbox.has_news(context) | other_news(context)).await;
    }

    /// For a lane with nothing to do: when to look again, or `None` if it must now end.
    pub(crate) fn rest(&mut self) -> Option<Instant> {
        let now = Instant::now();
        let end = *self.idle_since.get_or_insert(now) + IDLE;
        let is_over = (now >= end || self.is_closing()) && self.leave(|mailbox| mailbox.len() == 0);
        (!is_over).then_some(end)
    }

    /// Leaves the table if `may`. Posts take the same lock, so none can be left behind.
    fn leave(&self, may: impl FnOnce(&Mailbox<T>) -> bool) -> bool {
        let mut table = self.lanes.table.lock();
        let listed = table.mailboxes.get(&self.queue);
        if !listed.is_some_and(|listed| Arc::ptr_eq(listed, &self.mailbox) && may(listed)) {
            return false;
        }
        table.mailboxes.remove(&self.queue);
        let is_last = table.mailboxes.is_empty();
        let drained = table.drained.take_if(|_| is_last);
        drop(table);
        drained.map(|drained| drained.succeed(()));
        true
    }
}

// A loop that shuts down drops its futures. The calls in the mailbox then fail as they are dropped.
impl<T> Drop for Lane<T> {
    fn drop(&mut self) {
        self.leave(|_| true);
    }
}

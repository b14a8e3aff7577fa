//! Hints that a task is due sooner, which come by pub/sub on a connection of their own. One that is
//! lost only makes a task late, until the next poll.

use std::sync::Arc;

use tickwire::sync::Mutex;
use tickwire::{Channel, Promise, Result, future};

use super::connection::{Request, printable, request};
use super::lane::Post;
use super::resp::{Reply, Words};
use super::{Keys, Shared};
use crate::remote::Lanes;

/// Keeps one queue subscribed, on every connection, until it is dropped.
pub(super) struct Subscription {
    base: String,
    keeper: Promise<Result<()>>,
    channel: Arc<Mutex<Option<Channel<Request>>>>,
}

impl Subscription {
    pub(super) fn start(shared: &Arc<Shared>, base: &str) -> Self {
        let channel = Arc::new(Mutex::new(None));
        let keeper = future::spawn(keep(shared.clone(), base.into(), channel.clone()));
        Self { base: base.into(), keeper, channel }
    }
}

async fn keep(
    shared: Arc<Shared>,
    base: String,
    current: Arc<Mutex<Option<Channel<Request>>>>,
) -> Result<()> {
    loop {
        let channel = shared.hints.connected().await?;
        *current.lock() = Some(channel.clone());
        match request(&channel, &Words::of(["SUBSCRIBE", &base])).await {
            Ok(Reply::Error(text)) => tracing::warn!(
                "{}: cannot subscribe, so new tasks can be {:?} late (poll): {}",
                shared.hints.endpoint,
                shared.poll,
                printable(&text)
            ),
            // What was published before this has been missed.
            _ => pass_on(&shared.lanes, &shared.keys, base.as_bytes()),
        }
        let _ = channel.closed().await;
    }
}

/// Tells the lane of the queue whose channel is `base`.
pub(super) fn pass_on(lanes: &Lanes<Post>, keys: &Keys, base: &[u8]) {
    if let Some(queue) = keys.queue(base) {
        lanes.hint(&queue, Post::Hint);
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.keeper.cancel();
        if let Some(channel) = self.channel.lock().take() {
            drop(request(&channel, &Words::of(["UNSUBSCRIBE", &self.base])));
        }
    }
}

//! A queue from any thread to one future.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::task::{Context, Poll, Waker};

use tickwire::future::{timeout, yield_now};
use tickwire::sync::Mutex;
use tickwire::time::Instant;

/// Whoever pushes must bound what it holds.
pub(crate) struct Mailbox<T>(Mutex<Contents<T>>);

struct Contents<T> {
    items: VecDeque<T>,
    is_rung: bool,
    reader: Option<Waker>,
}

impl<T> Mailbox<T> {
    pub(crate) fn new() -> Self {
        Self(Mutex::new(Contents { items: VecDeque::new(), is_rung: false, reader: None }))
    }

    pub(crate) fn push(&self, item: T) {
        self.change(|contents| contents.items.push_back(item));
    }

    /// Ends the reader's wait, or its next one, with nothing to read.
    pub(crate) fn ring(&self) {
        self.change(|contents| contents.is_rung = true);
    }

    fn change(&self, change: impl FnOnce(&mut Contents<T>)) {
        let mut contents = self.0.lock();
        change(&mut contents);
        let reader = contents.reader.take();
        drop(contents);
        reader.into_iter().for_each(Waker::wake);
    }

    pub(crate) fn len(&self) -> usize {
        self.0.lock().items.len()
    }

    pub(crate) fn take(&self) -> VecDeque<T> {
        std::mem::take(&mut self.0.lock().items)
    }

    /// Whether it has an item or has been rung. If not, the caller is woken when that changes.
    pub(crate) fn has_news(&self, context: &Context<'_>) -> bool {
        let mut contents = self.0.lock();
        let has_news = std::mem::take(&mut contents.is_rung) || !contents.items.is_empty();
        contents.reader = (!has_news).then(|| context.waker().clone());
        has_news
    }
}

/// Waits for `has_news`, or for the deadline.
pub(crate) async fn until(deadline: Instant, mut has_news: impl FnMut(&Context<'_>) -> bool) {
    // The listeners of what has just been completed run first, so their calls share a batch.
    yield_now().await;
    let news = poll_fn(|context| if has_news(context) { Poll::Ready(()) } else { Poll::Pending });
    let _ = timeout(deadline.duration_since(Instant::now()), news).await;
}

//! Where a publisher or subscriber hears of its watches, and of changes of state.

use std::future::poll_fn;
use std::mem;
use std::task::{Poll, Waker};

use tickwire::sync::Mutex;

use crate::Event;

/// An event is here before any later reply can be seen, which a promise of it would not ensure.
/// It holds at most one event for each watch.
#[derive(Default)]
pub(crate) struct Mailbox(Mutex<Contents>);

#[derive(Default)]
struct Contents {
    events: Vec<(String, Event)>,
    has_rung: bool,
    reader: Option<Waker>,
}

impl Mailbox {
    pub(super) fn post(&self, path: String, event: Event) {
        self.0.lock().events.push((path, event));
        self.ring();
    }

    pub(crate) fn ring(&self) {
        let mut contents = self.0.lock();
        contents.has_rung = true;
        let reader = contents.reader.take();
        drop(contents);
        reader.into_iter().for_each(Waker::wake);
    }

    /// The events so far, in order, with the server's paths.
    pub(crate) fn take(&self) -> Vec<(String, Event)> {
        mem::take(&mut self.0.lock().events)
    }

    /// Finishes if it has rung since this last finished.
    pub(crate) async fn rung(&self) {
        poll_fn(|context| {
            let mut contents = self.0.lock();
            if mem::take(&mut contents.has_rung) {
                return Poll::Ready(());
            }
            contents.reader = Some(context.waker().clone());
            Poll::Pending
        })
        .await;
    }
}

//! What happened, in order, on any threads.

use std::collections::VecDeque;
use std::fmt::Debug;
use std::sync::Arc;

use tickwire::sync::{Condvar, Mutex};

use crate::PATIENCE;

/// A queue of events that callbacks add to, and the test takes from. Clones share it.
#[derive(Debug)]
pub struct Transcript<T = String>(Arc<(Mutex<VecDeque<T>>, Condvar)>);

impl Transcript {
    /// An empty transcript of text. `default` makes one of any type.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a line.
    pub fn note(&self, line: impl ToString) {
        self.push(line.to_string());
    }

    /// A task that adds a line.
    pub fn noting<L: ToString>(&self, line: L) -> impl Fn() + Send + use<L> {
        let (transcript, line) = (self.clone(), line.to_string());
        move || transcript.note(&line)
    }
}

impl<T> Transcript<T> {
    /// Adds an event.
    pub fn push(&self, event: T) {
        self.0.0.lock().push_back(event);
        self.0.1.notify_all();
    }

    /// Takes the events that are there now.
    pub fn drain(&self) -> Vec<T> {
        self.0.0.lock().drain(..).collect()
    }

    fn wait_for_one(&self) -> Option<T> {
        let (events, added) = &*self.0;
        added.wait_timeout_while(events.lock(), PATIENCE, |events| events.is_empty()).0.pop_front()
    }

    /// Waits for the next event, and takes it.
    #[track_caller]
    pub fn next(&self) -> T {
        self.wait_for_one().expect("waited in vain for an event")
    }
}

impl<T: Debug> Transcript<T> {
    /// Waits for the next `count` events, and takes them.
    #[track_caller]
    pub fn take(&self, count: usize) -> Vec<T> {
        let events: Vec<_> = (0..count).map_while(|_| self.wait_for_one()).collect();
        assert!(events.len() == count, "waited in vain for {count} events, and saw {events:#?}");
        events
    }

    /// Takes the next events, which must be these.
    #[track_caller]
    pub fn expect<E: Debug>(&self, expected: impl IntoIterator<Item = E>)
    where
        T: PartialEq<E>,
    {
        let expected: Vec<_> = expected.into_iter().collect();
        let mut seen = Vec::new();
        for wanted in &expected {
            let event = self.wait_for_one();
            let matches = event.as_ref().is_some_and(|event| event == wanted);
            seen.extend(event);
            if !matches {
                seen.extend(self.drain());
                panic!("expected {expected:#?}\nbut saw {seen:#?}");
            }
        }
    }

    /// Takes events up to and including `last`.
    #[track_caller]
    pub fn until<E: Debug>(&self, last: E) -> Vec<T>
    where
        T: PartialEq<E>,
    {
        let mut seen = Vec::new();
        while !seen.last().is_some_and(|event| *event == last) {
            match self.wait_for_one() {
                Some(event) => seen.push(event),
                None => panic!("waited in vain for {last:?}, and saw {seen:#?}"),
            }
        }
        seen
    }

    /// Fails if an event is waiting.
    #[track_caller]
    pub fn expect_no_more(&self) {
        let events = self.drain();
        assert!(events.is_empty(), "expected nothing more, but saw {events:#?}");
    }
}

impl<T> Clone for Transcript<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Default for Transcript<T> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

//! Promises made from promises. Their closures run as listeners do.

use std::sync::Arc;

use super::cancel::Source;
use super::{Completer, Promise};
use crate::inbox::Inbox;
use crate::sync::Mutex;
use crate::{Result, unwind};

impl<T: Send + 'static> Promise<T> {
    /// The promise of `change(value)`. An error passes through, and a panic becomes one.
    #[must_use]
    pub fn map<U: Send + 'static>(
        self,
        change: impl FnOnce(T) -> U + Send + 'static,
    ) -> Promise<U> {
        self.map_result(|result| result.map(change))
    }

    /// The promise of `change(result)`, which can recover from an error or raise one.
    #[must_use]
    pub fn map_result<U: Send + 'static>(
        self,
        change: impl FnOnce(Result<T>) -> Result<U> + Send + 'static,
    ) -> Promise<U> {
        self.derive(|result, completer| {
            completer.complete(unwind::logged("a promise's map", || change(result)).flatten());
        })
    }

    /// Starts another operation with the value, and promises that one's result.
    #[must_use]
    pub fn then<U: Send + 'static>(
        self,
        next: impl FnOnce(T) -> Promise<U> + Send + 'static,
    ) -> Promise<U> {
        self.derive(|result, completer| {
            match result.and_then(|value| unwind::logged("a promise's then", || next(value))) {
                Ok(second) => second.forward_to(completer),
                Err(error) => _ = completer.fail(error),
            }
        })
    }

    /// Completes another promise with this one's result. Cancelling that one cancels this one.
    pub fn forward_to(self, completer: Completer<T>) {
        completer.depend_on(&self);
        self.finally(|result| {
            completer.complete(result);
        });
    }

    fn derive<U: Send + 'static>(
        self,
        finish: impl FnOnce(Result<T>, Completer<U>) + Send + 'static,
    ) -> Promise<U> {
        let (completer, derived) = Promise::pending(self.home());
        completer.depend_on(&self);
        self.finally(|result| finish(result, completer));
        derived
    }

    /// A way to cancel this promise that does not count as one of its readers.
    pub(crate) fn canceller(&self) -> impl FnOnce() -> bool + Send + use<T> {
        let source: Arc<dyn Source> = self.cell.clone();
        move || super::cancel::withdraw(source)
    }

    /// As [`canceller`](Self::canceller), for a call that only says whether it would succeed.
    pub(crate) fn cancel_probe(&self) -> impl FnOnce() -> bool + Send + use<T> {
        let source: Arc<dyn Source> = self.cell.clone();
        move || super::cancel::is_possible(source)
    }

    pub(crate) fn gather(home: &Arc<Inbox>, parts: Vec<Self>) -> Promise<Vec<T>> {
        if parts.is_empty() {
            return Promise::ready(home, Ok(Vec::new()));
        }
        let (completer, whole) = Promise::committed(home);
        let values = parts.iter().map(|_| None).collect();
        let tally = Arc::new(Mutex::new(Some(Tally { completer, values, missing: parts.len() })));
        for (index, part) in parts.into_iter().enumerate() {
            let tally = tally.clone();
            part.finally(move |result| Tally::record(&tally, index, result));
        }
        whole
    }
}

struct Tally<T: Send + 'static> {
    completer: Completer<Vec<T>>,
    values: Vec<Option<T>>,
    missing: usize,
}

impl<T: Send + 'static> Tally<T> {
    fn record(shared: &Mutex<Option<Self>>, index: usize, result: Result<T>) {
        let mut guard = shared.lock();
        let Some(tally) = guard.as_mut() else { return };
        let status = result.map(|value| {
            tally.values[index] = Some(value);
            tally.missing -= 1;
        });
        let finished = guard.take_if(|tally| status.is_err() || tally.missing == 0);
        drop(guard);
        if let Some(Self { completer, values, .. }) = finished {
            completer.complete(status.map(|()| values.into_iter().flatten().collect()));
        }
    }
}

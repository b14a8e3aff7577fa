//! Waiting for something that comes and goes, and saying why it has not come.

use std::mem;
use std::sync::Arc;
use std::time::Duration;

use tickwire::sync::Mutex;
use tickwire::{Completer, Error, ErrorKind, EventLoop, Promise};

pub(crate) struct Readiness<T: Send + 'static> {
    home: EventLoop,
    /// Completes "waiting for".
    awaited: String,
    state: Mutex<(Standing<T>, Vec<Completer<T>>)>,
}

#[derive(Clone)]
pub(crate) enum Standing<T> {
    /// Not yet, with the last setback.
    Pending(Option<Error>),
    Ready(T),
    /// There is no use in waiting.
    Failed(Error),
}

impl<T: Clone + Send + 'static> Readiness<T> {
    pub(crate) fn new(home: &EventLoop, awaited: String) -> Arc<Self> {
        let state = Mutex::new((Standing::Pending(None), Vec::new()));
        Arc::new(Self { home: home.clone(), awaited, state })
    }

    pub(crate) fn get(&self) -> Standing<T> {
        self.state.lock().0.clone()
    }

    pub(crate) fn set(&self, standing: Standing<T>) {
        let mut state = self.state.lock();
        state.0 = standing.clone();
        let result = match standing {
            Standing::Pending(_) => return,
            Standing::Ready(value) => Ok(value),
            Standing::Failed(error) => Err(error),
        };
        let waiters = mem::take(&mut state.1);
        drop(state);
        for waiter in waiters {
            waiter.complete(result.clone());
        }
    }

    pub(crate) fn wait(self: &Arc<Self>, timeout: Duration) -> Promise<T> {
        let mut state = self.state.lock();
        match &state.0 {
            Standing::Ready(value) => return self.home.completed(Ok(value.clone())),
            Standing::Failed(error) => return self.home.completed(Err(error.clone())),
            Standing::Pending(_) => {}
        }
        let (completer, promise) = self.home.promise();
        completer.wait_among(&mut state.1);
        drop(state);
        let this = self.clone();
        promise.timeout(timeout).map_result(move |result| result.map_err(|it| this.explain(it)))
    }

    fn explain(&self, error: Error) -> Error {
        if error.kind() != ErrorKind::TimedOut {
            return error;
        }
        let setback = match self.get() {
            Standing::Pending(Some(setback)) => format!(": {setback}"),
            _ => String::new(),
        };
        Error::new(error.kind(), format!("{error} waiting for {}{setback}", self.awaited))
    }
}

//! Where a store accepts calls, until it has too many or is closed.

use std::sync::Arc;
use std::time::Duration;

use tickwire::sync::Mutex;
use tickwire::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use tickwire::time::Instant;
use tickwire::{Completer, Error, ErrorKind, EventLoop, Promise, Result};

use crate::Task;
use crate::backend::Claimed;

/// The most bytes in calls that have no answer yet. One call alone can be larger.
const MAX_UNANSWERED: usize = 256 << 20;

/// What a call counts for beside its bodies.
const CALL_SIZE: usize = 512;

pub(crate) struct Intake {
    pub(crate) home: EventLoop,
    unanswered: Arc<AtomicUsize>,
    is_closed: AtomicBool,
    closing: Mutex<Option<Promise<()>>>,
}

/// A call that has been accepted, and the means to answer it.
pub(crate) struct Call<T: Send + 'static> {
    // First, so that a caller who hears of a dropped call finds its room free.
    _room: Room,
    pub(crate) since: Instant,
    pub(crate) completer: Completer<T>,
}

/// A claim that waits for tasks. It can be cancelled until its completer is committed.
pub(crate) struct Claim {
    pub(crate) max: usize,
    pub(crate) lease: Duration,
    pub(crate) call: Call<Vec<Claimed>>,
}

struct Room(Arc<AtomicUsize>, usize);

impl Intake {
    pub(crate) fn new(home: &EventLoop) -> Self {
        let (unanswered, is_closed, closing) = Default::default();
        Self { home: home.clone(), unanswered, is_closed, closing }
    }

    /// Hands `start` a call that cannot be cancelled, with `size` bytes of bodies.
    pub(crate) fn accept<T: Send + 'static>(
        &self,
        size: usize,
        start: impl FnOnce(Call<T>),
    ) -> Promise<T> {
        self.admit(size, MAX_UNANSWERED, |call| {
            call.completer.commit();
            start(call);
        })
    }

    /// As [`accept`](Self::accept), for a call about a lease, which a flood of puts must not keep
    /// out.
    pub(crate) fn accept_urgent<T: Send + 'static>(
        &self,
        start: impl FnOnce(Call<T>),
    ) -> Promise<T> {
        self.accept_claim(|call| {
            call.completer.commit();
            start(call);
        })
    }

    /// As [`accept_urgent`](Self::accept_urgent), for a call that can be cancelled.
    pub(crate) fn accept_claim<T: Send + 'static>(
        &self,
        start: impl FnOnce(Call<T>),
    ) -> Promise<T> {
        self.admit(0, 2 * MAX_UNANSWERED, start)
    }

    fn admit<T: Send + 'static>(
        &self,
        size: usize,
        limit: usize,
        start: impl FnOnce(Call<T>),
    ) -> Promise<T> {
        if self.is_closed.load(Ordering::Acquire) {
            return self.home.completed(Err(closed()));
        }
        let size = size + CALL_SIZE;
        // A call that is too large to have company takes all the room of its kind, and no more.
        let room = Room(self.unanswered.clone(), size.min(MAX_UNANSWERED));
        if self.unanswered.fetch_add(room.1, Ordering::Relaxed) + room.1 > limit {
            let message = format!(
                "{} MiB of calls are waiting for the server; wait for some before making more",
                limit >> 20
            );
            return self.home.completed(Err(Error::new(ErrorKind::Overloaded, message)));
        }
        let (completer, promise) = self.home.promise();
        start(Call { _room: room, since: Instant::now(), completer });
        promise
    }

    /// Refuses further calls. The first close runs `finish`, and all wait for it.
    pub(crate) fn close(&self, finish: impl Future<Output = ()> + Send + 'static) -> Promise<()> {
        self.is_closed.store(true, Ordering::Release);
        let mut closing = self.closing.lock();
        if closing.is_none() {
            let (completer, closed) = self.home.promise();
            completer.commit();
            // If the loop has gone, so have the connections.
            self.home.spawn(finish).finally(|_| _ = completer.succeed(()));
            *closing = Some(closed);
        }
        closing.clone().expect("it has just been set")
    }
}

impl<T: Send + 'static> Call<T> {
    pub(crate) fn answer(self, result: Result<T>) {
        drop(self._room);
        self.completer.complete(result);
    }
}

impl Claim {
    pub(crate) fn is_wanted(&self) -> bool {
        !self.call.completer.is_cancelled()
    }
}

impl Drop for Room {
    fn drop(&mut self) {
        self.0.fetch_sub(self.1, Ordering::Relaxed);
    }
}

pub(crate) fn closed() -> Error {
    Error::new(ErrorKind::Closed, "the store is closed")
}

/// What a task to put counts for.
pub(crate) fn weight(task: &Task) -> usize {
    size_of::<Task>() + task.id.len() + task.body.len()
}

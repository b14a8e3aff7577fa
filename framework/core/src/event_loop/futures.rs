//! Futures on a loop. A wake-up queues a poll as a task.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};

use slab::Slab;

use super::{EventLoop, Local};
use crate::inbox::Inbox;
use crate::promise::{Completer, Promise, Withdrawal};
use crate::sync::atomic::{AtomicBool, Ordering};
use crate::{Error, ErrorKind, Result, platform, unwind};

/// The most futures that one loop holds.
const MAX_FUTURES: usize = 1 << 24;

#[derive(Default)]
pub(super) struct Futures {
    slots: RefCell<Slab<Slot>>,
    added: Cell<u64>,
}

struct Slot {
    signal: Arc<Signal>,
    /// Out of its slot while it is polled.
    future: Option<Pin<Box<dyn Future<Output = ()>>>>,
}

/// Names one future of one loop. Once that has finished, it names none.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct FutureKey {
    index: usize,
    serial: u64,
}

struct Signal {
    inbox: Arc<Inbox>,
    key: FutureKey,
    /// Whether a poll is queued, so that many wake-ups share one.
    queued: AtomicBool,
}

impl EventLoop {
    /// Runs `future` on this loop, and promises its output.
    ///
    /// Cancelling the promise drops the future. So does the loop's shutdown, which waits only for
    /// futures started from a handler's [`Context`](crate::Context). A panic fails the promise.
    pub fn spawn<F>(&self, future: F) -> Promise<F::Output>
    where
        F: Future<Output: Send> + Send + 'static,
    {
        self.spawn_with(|| future)
    }

    /// As [`spawn`](Self::spawn), with a future that `make` builds on the loop, so that it need
    /// not be `Send`.
    pub fn spawn_with<F>(&self, make: impl FnOnce() -> F + Send + 'static) -> Promise<F::Output>
    where
        F: Future<Output: Send> + 'static,
    {
        let (completer, promise) = self.promise();
        let start = || Local::of_task().spawn(async { make().await }, completer);
        promise.unless_refused(self.inbox().submit(start))
    }
}

impl Local {
    pub(crate) fn spawn<F>(&self, future: F, completer: Completer<F::Output>)
    where
        F: Future<Output: Send> + 'static,
    {
        let key = match self.next_future_key() {
            Ok(key) => key,
            Err(error) => {
                completer.fail(error);
                return;
            }
        };
        let withdrawal = Withdrawal {
            call: |inbox, [index, serial]| {
                let key = FutureKey { index: index as usize, serial };
                inbox.push(move || Local::of_task().remove_future(key));
            },
            key: [key.index as u64, key.serial],
        };
        if completer.withdraw_with(withdrawal) {
            self.add_future(key, async move {
                let output = contained(future, || completer.is_cancelled()).await;
                completer.complete(output.inspect_err(|error| tracing::error!("{error}")));
            });
        }
    }

    /// The key for the next [`add_future`](Self::add_future), if there is room.
    pub(crate) fn next_future_key(&self) -> Result<FutureKey> {
        let slots = self.futures.slots.borrow();
        if !self.inbox().is_open_to_its_loop() {
            return Err(self.inbox().gone());
        }
        if slots.len() >= MAX_FUTURES {
            let message =
                format!("event loop {} has {MAX_FUTURES} futures", self.event_loop.name());
            return Err(Error::new(ErrorKind::Overloaded, message));
        }
        Ok(FutureKey { index: slots.vacant_key(), serial: self.futures.added.get() })
    }

    /// Adds a future that does not panic, and queues its first poll.
    pub(crate) fn add_future(&self, key: FutureKey, future: impl Future<Output = ()> + 'static) {
        let inbox = self.inbox().clone();
        let signal = Arc::new(Signal { inbox, key, queued: AtomicBool::new(false) });
        let slot = Slot { signal: signal.clone(), future: Some(Box::pin(future)) };
        self.futures.slots.borrow_mut().insert(slot);
        self.futures.added.set(key.serial + 1);
        signal.wake();
    }

    pub(crate) fn remove_future(&self, key: FutureKey) {
        let mut slots = self.futures.slots.borrow_mut();
        let _slot = find(&mut slots, key).is_some().then(|| slots.remove(key.index));
        drop(slots);
    }

    fn poll_future(&self, signal: Arc<Signal>) {
        let (slots, key) = (&self.futures.slots, signal.key);
        let future = find(&mut slots.borrow_mut(), key).and_then(|slot| slot.future.take());
        let Some(mut future) = future else { return };
        // A swap, so that this poll sees what was written before a wake-up that queued nothing.
        signal.queued.swap(false, Ordering::Acquire);
        if future.as_mut().poll(&mut Context::from_waker(&Waker::from(signal))).is_ready() {
            self.remove_future(key);
        } else if let Some(slot) = find(&mut slots.borrow_mut(), key) {
            slot.future = Some(future);
        }
    }
}

fn find(slots: &mut Slab<Slot>, key: FutureKey) -> Option<&mut Slot> {
    slots.get_mut(key.index).filter(|slot| slot.signal.key == key)
}

/// Makes a panic of `future` an error, and polls it no more once it is `withdrawn`.
pub(crate) async fn contained<F: Future>(
    future: F,
    withdrawn: impl Fn() -> bool,
) -> Result<F::Output> {
    let mut future = pin!(future);
    poll_fn(|context| {
        if withdrawn() {
            return Poll::Pending;
        }
        platform::set_polling(true);
        let polled = unwind::contain("a future", || Ok(future.as_mut().poll(context).map(Ok)));
        platform::set_polling(false);
        polled?
    })
    .await
}

impl Futures {
    pub(super) fn clear(&self) {
        for (_, slot) in self.slots.take() {
            let _ = unwind::catch(|| drop(slot));
        }
    }
}

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if !self.queued.swap(true, Ordering::Release) {
            let signal = self.clone();
            self.inbox.push(move || Local::of_task().poll_future(signal));
        }
    }
}

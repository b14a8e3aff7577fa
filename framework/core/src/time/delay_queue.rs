//! A queue whose items come out when they are due.
//!
//! Of the waiting consumers only the oldest, the leader, watches the clock. Whenever it leaves, for
//! whatever reason, it wakes the next. So an item costs the same however many consumers wait.

use std::collections::BTreeMap;
use std::fmt;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::Duration;

use slab::Slab;

use super::{Instant, Wheel, WheelKey};
use crate::platform::{self, Wait};
use crate::sync::{Mutex, MutexGuard};
use crate::{Error, ErrorKind, Result, future, inbox};

/// Items that wait until they are due, in memory. Handles can be cloned and sent anywhere.
///
/// Items come out by due time, ties in the order put, each to one consumer. None comes early: an
/// item is due from the first 1 ms tick at or after its deadline. The queue has no thread.
///
/// ```
/// # use std::time::Duration;
/// # use tickwire::time::DelayQueue;
/// let queue = DelayQueue::new();
/// let reminder = queue.put("reminder", Duration::from_secs(3600))?;
/// queue.put("retry", Duration::from_millis(5))?;
/// assert_eq!(queue.take()?, "retry");
/// assert_eq!(queue.remove(reminder), Some("reminder"));
/// # Ok::<(), tickwire::Error>(())
/// ```
pub struct DelayQueue<T>(Arc<Mutex<State<T>>>);

/// Names one item of one [`DelayQueue`], across resets. Once that has left the queue, it names none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DelayKey {
    serial: u64,
    index: usize,
}

struct State<T> {
    /// Holds indices into `items`.
    wheel: Wheel<usize>,
    items: Slab<Item<T>>,
    max_pending: usize,
    /// The last number given to an item or a consumer.
    serial: u64,
    consumers: BTreeMap<u64, Waker>,
    /// When the leader will look again unprompted.
    leader_looks_at: Instant,
    closed: bool,
}

struct Item<T> {
    value: T,
    serial: u64,
    timer: WheelKey,
}

/// One wait for an item. It leaves the line when dropped.
struct Consumer<'a, T> {
    queue: &'a DelayQueue<T>,
    place: Option<u64>,
}

enum Look<T> {
    Over(Result<T>),
    /// Look again then, or when woken.
    Again(Instant),
}

impl<T> DelayQueue<T> {
    /// An empty queue with room for 16,777,216 items.
    pub fn new() -> Self {
        Self::bounded(1 << 24)
    }

    /// An empty queue that refuses an item while it holds `max_pending`.
    pub fn bounded(max_pending: usize) -> Self {
        Self(Arc::new(Mutex::new(State {
            wheel: Wheel::of_milliseconds(),
            items: Slab::new(),
            max_pending,
            serial: 0,
            consumers: BTreeMap::new(),
            leader_looks_at: Instant::NEVER,
            closed: false,
        })))
    }

    /// Adds an item that is due after `delay`. It never blocks, and fails if the queue is full or
    /// closed.
    pub fn put(&self, item: T, delay: Duration) -> Result<DelayKey> {
        self.put_at(item, Instant::now() + delay)
    }

    /// As [`put`](Self::put), with a deadline.
    pub fn put_at(&self, item: T, deadline: Instant) -> Result<DelayKey> {
        let mut state = self.0.lock();
        state.check_open()?;
        let limit = state.max_pending;
        if state.items.len() >= limit {
            let message = format!("the delay queue holds {limit} items already (max_pending)");
            return Err(Error::new(ErrorKind::Overloaded, message));
        }
        let (serial, index) = (state.next_serial(), state.items.vacant_key());
        let timer = state.wheel.insert(deadline, index);
        state.items.insert(Item { value: item, serial, timer });
        wake_leader_if_late(state);
        Ok(DelayKey { serial, index })
    }

    /// Takes an item back, due or not, unless it has left the queue.
    pub fn remove(&self, key: DelayKey) -> Option<T> {
        let mut state = self.0.lock();
        state.unfile(key)?;
        Some(state.items.remove(key.index).value)
    }

    /// Makes an item due after `delay` from now, as if it were put again. False if it has left the
    /// queue.
    pub fn reset(&self, key: DelayKey, delay: Duration) -> bool {
        self.reset_at(key, Instant::now() + delay)
    }

    /// As [`reset`](Self::reset), with a deadline.
    pub fn reset_at(&self, key: DelayKey, deadline: Instant) -> bool {
        let mut state = self.0.lock();
        if state.unfile(key).is_none() {
            return false;
        }
        state.items[key.index].timer = state.wheel.insert(deadline, key.index);
        wake_leader_if_late(state);
        true
    }

    /// Blocks until an item is due. It fails once the queue is closed, and on a loop that serves
    /// sockets.
    #[track_caller]
    pub fn take(&self) -> Result<T> {
        self.take_until(Instant::NEVER)?.ok_or_else(closed)
    }

    /// As [`take`](Self::take), with `None` after `timeout`.
    #[track_caller]
    pub fn take_timeout(&self, timeout: Duration) -> Result<Option<T>> {
        self.take_until(Instant::now() + timeout)
    }

    /// An item, if one is due now. It fails once the queue is closed.
    pub fn try_take(&self) -> Result<Option<T>> {
        self.0.lock().pop()
    }

    /// As [`take`](Self::take), for a future on an event loop; it panics elsewhere.
    ///
    /// Dropping the future loses no item. Once polled it has a place in the line of consumers, so
    /// keep polling it or drop it: those behind wait for it.
    pub async fn take_async(&self) -> Result<T> {
        let mut consumer = Consumer { queue: self, place: None };
        let mut alarm = None;
        poll_fn(|context| {
            loop {
                let next = match consumer.look(context.waker()) {
                    Look::Over(outcome) => return Poll::Ready(outcome),
                    Look::Again(next) => next,
                };
                let sleep = alarm.insert(future::sleep_until(next));
                std::task::ready!(Pin::new(sleep).poll(context));
            }
        })
        .await
    }

    /// Refuses further items, fails every waiting and later take, and returns the items that are
    /// left, earliest first.
    pub fn close(&self) -> Vec<T> {
        let mut state = self.0.lock();
        state.closed = true;
        let (order, mut items) = (state.wheel.drain(), std::mem::take(&mut state.items));
        let consumers = std::mem::take(&mut state.consumers);
        drop(state);
        consumers.into_values().for_each(Waker::wake);
        order.into_iter().map(|index| items.remove(index).value).collect()
    }

    /// Whether it has been closed.
    pub fn is_closed(&self) -> bool {
        self.0.lock().closed
    }

    /// How many items it holds, due or not.
    pub fn len(&self) -> usize {
        self.0.lock().items.len()
    }

    /// Whether it holds none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[track_caller]
    fn take_until(&self, deadline: Instant) -> Result<Option<T>> {
        inbox::check_may_block("taking from a delay queue")?;
        let spawner = platform::current().spawner;
        let (mut consumer, waker) = (Consumer { queue: self, place: None }, spawner.unparker());
        loop {
            // Read first, so that a wait never times out on an item that was due in time.
            let expired = deadline.reachable().is_some_and(|end| Instant::now() >= end);
            match consumer.look(&waker) {
                Look::Over(outcome) => return outcome.map(Some),
                Look::Again(_) if expired || platform::is_killed() => return Ok(None),
                Look::Again(next) => {
                    spawner.park(next.min(deadline).reachable(), Wait::new("a delayed item"));
                }
            }
        }
    }
}

impl<T> State<T> {
    fn check_open(&self) -> Result<()> {
        if self.closed { Err(closed()) } else { Ok(()) }
    }

    fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    fn next_due(&self) -> Instant {
        self.wheel.next_due().unwrap_or(Instant::NEVER)
    }

    // The clock is read under the lock, since the wheel's time must not go back.
    fn pop(&mut self) -> Result<Option<T>> {
        self.check_open()?;
        Ok(self.wheel.pop_due(Instant::now()).map(|index| self.items.remove(index).value))
    }

    /// Takes an item's timer off the wheel.
    fn unfile(&mut self, key: DelayKey) -> Option<usize> {
        let item = self.items.get(key.index).filter(|item| item.serial == key.serial)?;
        self.wheel.remove(item.timer)
    }

    fn is_leader(&self, place: u64) -> bool {
        self.consumers.keys().next() == Some(&place)
    }
}

impl<T> Consumer<'_, T> {
    fn look(&mut self, waker: &Waker) -> Look<T> {
        let mut state = self.queue.0.lock();
        if let Some(outcome) = state.pop().transpose() {
            return Look::Over(outcome);
        }
        let place = *self.place.get_or_insert_with(|| state.next_serial());
        let _replaced = state.consumers.insert(place, waker.clone());
        let mut next = Instant::NEVER;
        if state.is_leader(place) {
            next = state.next_due();
            state.leader_looks_at = next;
        }
        drop(state);
        Look::Again(next)
    }
}

impl<T> Drop for Consumer<'_, T> {
    fn drop(&mut self) {
        let Some(place) = self.place else { return };
        let mut state = self.queue.0.lock();
        if state.is_leader(place) {
            // Its successor has set no alarm.
            state.leader_looks_at = Instant::NEVER;
        }
        let _waker = state.consumers.remove(&place);
        wake_leader_if_late(state);
    }
}

/// Wakes the leader if it would sleep past the earliest item.
fn wake_leader_if_late<T>(mut state: MutexGuard<'_, State<T>>) {
    let Some(leader) = state.consumers.values().next() else { return };
    if state.next_due() < state.leader_looks_at {
        let leader = leader.clone();
        state.leader_looks_at = Instant::ORIGIN;
        drop(state);
        leader.wake();
    }
}

fn closed() -> Error {
    Error::new(ErrorKind::Closed, "the delay queue is closed")
}

impl<T> Default for DelayQueue<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> Clone for DelayQueue<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> fmt::Debug for DelayQueue<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DelayQueue").finish_non_exhaustive()
    }
}

//! Queues between threads, in place of `std::sync::mpsc`. Every one is bounded.
//!
//! ```
//! let (sender, receiver) = tickwire::sync::mpsc::channel();
//! tickwire::thread::spawn(move || sender.send("done"));
//! assert_eq!(receiver.recv(), Ok("done"));
//! ```

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;
pub use std::sync::mpsc::{RecvError, RecvTimeoutError, SendError, TryRecvError, TrySendError};
use std::time::Duration;

use super::{Condvar, Mutex, MutexGuard};
use crate::platform::Wait;
use crate::time::Instant;

/// A queue of up to 1,048,576 messages.
pub fn channel<T>() -> (Sender<T>, Receiver<T>) {
    sync_channel(1 << 20)
}

/// A queue of up to `bound` messages.
///
/// # Panics
///
/// If `bound` is zero.
pub fn sync_channel<T>(bound: usize) -> (Sender<T>, Receiver<T>) {
    assert!(bound > 0, "a channel needs room for at least one message");
    let state = Mutex::new(State { messages: VecDeque::new(), senders: 1, receiving: true });
    let queue = Arc::new(Queue { state, bound, filled: Condvar::new(), drained: Condvar::new() });
    (Sender(queue.clone()), Receiver(queue))
}

/// The sending end. Messages from one thread keep their order.
pub struct Sender<T>(Arc<Queue<T>>);

/// The receiving end.
pub struct Receiver<T>(Arc<Queue<T>>);

struct Queue<T> {
    state: Mutex<State<T>>,
    bound: usize,
    filled: Condvar,
    drained: Condvar,
}

struct State<T> {
    messages: VecDeque<T>,
    senders: usize,
    receiving: bool,
}

impl<T> Sender<T> {
    /// Queues `message`, blocking while the queue is full. Fails once the receiver is gone.
    #[track_caller]
    pub fn send(&self, message: T) -> Result<(), SendError<T>> {
        let Queue { state, bound, drained, .. } = &*self.0;
        let full = |state: &mut State<T>| state.messages.len() >= *bound;
        let wait = Wait::new("room in a channel");
        let (state, _) = drained.wait_while_until(state.lock(), Instant::NEVER, wait, full);
        self.push(state, message).map_err(|refusal| {
            let (TrySendError::Full(message) | TrySendError::Disconnected(message)) = refusal;
            SendError(message)
        })
    }

    /// Queues `message` if there is room now.
    pub fn try_send(&self, message: T) -> Result<(), TrySendError<T>> {
        self.push(self.0.state.lock(), message)
    }

    fn push(&self, mut state: MutexGuard<'_, State<T>>, message: T) -> Result<(), TrySendError<T>> {
        if !state.receiving {
            return Err(TrySendError::Disconnected(message));
        }
        if state.messages.len() >= self.0.bound {
            return Err(TrySendError::Full(message));
        }
        state.messages.push_back(message);
        drop(state);
        self.0.filled.notify_one();
        Ok(())
    }
}

impl<T> Receiver<T> {
    /// Blocks for the next message. Fails once the queue is empty and every sender is gone.
    #[track_caller]
    pub fn recv(&self) -> Result<T, RecvError> {
        self.recv_until(Instant::NEVER).map_err(|_| RecvError)
    }

    /// As [`recv`](Self::recv), for at most `timeout`.
    #[track_caller]
    pub fn recv_timeout(&self, timeout: Duration) -> Result<T, RecvTimeoutError> {
        self.recv_until(Instant::now() + timeout)
    }

    /// The next message, if one is waiting.
    pub fn try_recv(&self) -> Result<T, TryRecvError> {
        self.pop(self.0.state.lock())
    }

    /// Blocks for each message in turn, until every sender is gone.
    pub fn iter(&self) -> impl Iterator<Item = T> {
        std::iter::from_fn(|| self.recv().ok())
    }

    /// The messages that are waiting.
    pub fn try_iter(&self) -> impl Iterator<Item = T> {
        std::iter::from_fn(|| self.try_recv().ok())
    }

    #[track_caller]
    fn recv_until(&self, deadline: Instant) -> Result<T, RecvTimeoutError> {
        let empty = |state: &mut State<T>| state.messages.is_empty() && state.senders > 0;
        let wait = Wait::new("a message on a channel");
        let (state, _) = self.0.filled.wait_while_until(self.0.state.lock(), deadline, wait, empty);
        self.pop(state).map_err(|error| match error {
            TryRecvError::Empty => RecvTimeoutError::Timeout,
            TryRecvError::Disconnected => RecvTimeoutError::Disconnected,
        })
    }

    fn pop(&self, mut state: MutexGuard<'_, State<T>>) -> Result<T, TryRecvError> {
        let nothing = match state.senders {
            0 => TryRecvError::Disconnected,
            _ => TryRecvError::Empty,
        };
        let message = state.messages.pop_front().ok_or(nothing)?;
        drop(state);
        self.0.drained.notify_one();
        Ok(message)
    }
}

impl<T> Clone for Sender<T> {
    fn clone(&self) -> Self {
        self.0.state.lock().senders += 1;
        Self(self.0.clone())
    }
}

impl<T> Drop for Sender<T> {
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        state.senders -= 1;
        let last = state.senders == 0;
        drop(state);
        if last {
            self.0.filled.notify_all();
        }
    }
}

impl<T> Drop for Receiver<T> {
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        state.receiving = false;
        let _unread = std::mem::take(&mut state.messages);
        drop(state);
        self.0.drained.notify_all();
    }
}

impl<T> fmt::Debug for Sender<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sender").finish_non_exhaustive()
    }
}

impl<T> fmt::Debug for Receiver<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Receiver").finish_non_exhaustive()
    }
}

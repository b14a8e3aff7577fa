//! What futures on an event loop need: spawning, sleeping, timeouts and blocking calls.
//!
//! [`EventLoop::spawn`] starts the first future. Promises can be awaited on any executor; the
//! functions here work only on an event loop, and panic elsewhere.
//!
//! ```
//! use std::time::Duration;
//! use tickwire::future::{sleep, timeout};
//!
//! let group = tickwire::EventLoopGroup::new(1)?;
//! let race = timeout(Duration::from_millis(1), sleep(Duration::from_secs(60)));
//! assert!(group.next().spawn(race).wait()?.is_err());
//! # Ok::<(), tickwire::Error>(())
//! ```

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use crate::event_loop::Local;
use crate::inbox::Alarm;
use crate::time::{Instant, WheelKey};
use crate::{EventLoop, Promise, Result, promise};

/// As [`EventLoop::spawn`] on the current loop, with a future that need not be `Send`.
#[track_caller]
pub fn spawn<F: Future<Output: Send> + 'static>(future: F) -> Promise<F::Output> {
    let local = current("future::spawn");
    let (completer, promise) = local.event_loop.promise();
    local.spawn(future, completer);
    promise
}

/// As [`EventLoop::spawn_blocking`] on the current loop.
#[track_caller]
pub fn spawn_blocking<T: Send + 'static>(call: impl FnOnce() -> T + Send + 'static) -> Promise<T> {
    current("future::spawn_blocking").event_loop.spawn_blocking(call)
}

/// Finishes once `duration` has passed from this call, and never early.
pub fn sleep(duration: Duration) -> Sleep {
    sleep_until(Instant::now() + duration)
}

/// Finishes at `deadline`, and never early.
pub fn sleep_until(deadline: Instant) -> Sleep {
    Sleep { deadline, alarm: None }
}

/// The output of `future`, or [`ErrorKind::TimedOut`](crate::ErrorKind::TimedOut) once `limit` has
/// passed from this call. The future is then dropped. If it is a promise, its operation goes on;
/// [`Promise::timeout`] cancels that.
pub fn timeout<F: IntoFuture>(
    limit: Duration,
    future: F,
) -> impl Future<Output = Result<F::Output>> {
    let (mut expiry, future) = (sleep(limit), future.into_future());
    async move {
        let mut future = pin!(future);
        poll_fn(|context| match future.as_mut().poll(context) {
            Poll::Ready(output) => Poll::Ready(Ok(output)),
            Poll::Pending => {
                Pin::new(&mut expiry).poll(context).map(|()| Err(promise::timed_out(limit)))
            }
        })
        .await
    }
}

/// Lets the loop's other work run first.
pub async fn yield_now() {
    let mut yielded = false;
    poll_fn(|context| {
        if std::mem::replace(&mut yielded, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}

/// The future of [`sleep`]. Dropping it frees its timer.
#[derive(Debug)]
#[must_use = "futures do nothing unless awaited"]
pub struct Sleep {
    deadline: Instant,
    alarm: Option<Armed>,
}

#[derive(Debug)]
struct Armed {
    event_loop: EventLoop,
    key: WheelKey,
    waker: Waker,
}

impl Sleep {
    /// Gives it a new deadline, even if it has finished. Putting it off moves no timer, so a
    /// timeout can be reset at every message. Poll it afterwards, if the deadline is earlier.
    pub fn reset(&mut self, deadline: Instant) {
        self.deadline = deadline;
    }

    fn disarm(&mut self) {
        if let Some(Armed { event_loop, key, .. }) = self.alarm.take() {
            event_loop.inbox().remove_alarm(key);
        }
    }
}

impl Future for Sleep {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        // Even a sleep that is over waits for the wheel once, so a loop of them cannot hog the thread.
        if let Some(Armed { event_loop, key, waker }) = &self.alarm {
            let will_wake = key.deadline <= self.deadline && waker.will_wake(context.waker());
            if will_wake && event_loop.inbox().has_yet_to_ring(*key) {
                return Poll::Pending;
            }
            if Instant::now() >= self.deadline {
                return Poll::Ready(());
            }
        }
        self.disarm();
        let (local, waker) = (current("future::sleep"), context.waker().clone());
        let key = local.add_own_alarm(self.deadline, Alarm::waking(waker.clone()));
        self.alarm = Some(Armed { event_loop: local.event_loop.clone(), key, waker });
        Poll::Pending
    }
}

impl Drop for Sleep {
    fn drop(&mut self) {
        self.disarm();
    }
}

#[track_caller]
fn current(function: &str) -> Rc<Local> {
    let Some(local) = Local::current() else {
        panic!("tickwire::{function} works only on an event loop; see EventLoop::spawn");
    };
    local
}

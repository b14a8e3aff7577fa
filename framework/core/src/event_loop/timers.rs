//! A loop's timers.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::{Call, EventLoop, Key, Local, fulfil};
use crate::inbox::{Alarm, Inbox, Owner};
use crate::promise::{self, Completer, Promise, Withdrawal};
use crate::sync::Mutex;
use crate::time::{Instant, WheelKey};
use crate::{Error, ErrorKind, Result, unwind};

/// A task that waits for its time, from [`EventLoop::execute_after`]. Dropping this does not
/// cancel it.
#[derive(Clone)]
pub struct Timer {
    inbox: Arc<Inbox>,
    key: WheelKey,
}

impl Timer {
    /// Withdraws the task and frees it, from any thread. True once, and only if it has not started.
    pub fn cancel(&self) -> bool {
        self.inbox.remove_alarm(self.key).is_some()
    }

    /// Whether the task is still waiting.
    pub fn is_pending(&self) -> bool {
        self.inbox.has_alarm(self.key)
    }

    /// The time before which it does not run.
    pub fn deadline(&self) -> Instant {
        self.key.deadline
    }
}

impl fmt::Debug for Timer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Timer").field(&self.deadline()).finish()
    }
}

/// How a periodic timer finds its next deadline.
#[derive(Clone, Copy)]
pub(crate) enum Period {
    FixedRate(Duration),
    FixedDelay(Duration),
}

impl EventLoop {
    /// Runs `task` on this loop after `delay`, rounded up to the next 1 ms tick: never early.
    /// Timers run by deadline, and ties in the order scheduled. A panic is logged.
    ///
    /// The task is refused if the loop has shut down, or holds
    /// [`max_timers`](super::GroupBuilder::max_timers). A shutdown does not wait for it.
    #[inline]
    pub fn execute_after(
        &self,
        delay: Duration,
        task: impl FnOnce() + Send + 'static,
    ) -> Result<Timer> {
        let added =
            self.inbox().add_alarm(Instant::now() + delay, Owner::User, |_| Alarm::once(task));
        Ok(Timer { key: added.map_err(|(error, _)| error)?, inbox: self.inbox().clone() })
    }

    /// As [`execute_after`](Self::execute_after), with a promise of the task's value.
    ///
    /// [`Promise::cancel`] withdraws the task, from any thread, until it starts. The promise fails
    /// if the task is refused or panics, or if the loop shuts down first.
    pub fn schedule<T: Send + 'static>(
        &self,
        delay: Duration,
        task: impl FnOnce() -> T + Send + 'static,
    ) -> Promise<T> {
        schedule_once(self.inbox(), Instant::now() + delay, task)
    }

    /// As [`schedule`](Self::schedule), with a deadline.
    pub fn schedule_at<T: Send + 'static>(
        &self,
        deadline: Instant,
        task: impl FnOnce() -> T + Send + 'static,
    ) -> Promise<T> {
        schedule_once(self.inbox(), deadline, task)
    }

    /// Runs `task` after `delay`, and then every `period`, counted from the last deadline. Runs
    /// that are missed are made up.
    ///
    /// It stops when the promise is cancelled, which the task is handed for that purpose, or when
    /// the task panics, which fails the promise. A zero period fails it at once.
    pub fn schedule_at_fixed_rate(
        &self,
        delay: Duration,
        period: Duration,
        task: impl FnMut(&Promise<()>) + Send + 'static,
    ) -> Promise<()> {
        self.schedule_periodic(delay, Period::FixedRate(period), task)
    }

    /// As [`schedule_at_fixed_rate`](Self::schedule_at_fixed_rate), with `period` counted from
    /// the end of each run.
    pub fn schedule_with_fixed_delay(
        &self,
        delay: Duration,
        period: Duration,
        task: impl FnMut(&Promise<()>) + Send + 'static,
    ) -> Promise<()> {
        self.schedule_periodic(delay, Period::FixedDelay(period), task)
    }

    fn schedule_periodic(
        &self,
        delay: Duration,
        period: Period,
        task: impl FnMut(&Promise<()>) + Send + 'static,
    ) -> Promise<()> {
        if let Err(error) = period.check() {
            tracing::warn!("a timer was refused: {error}");
            return self.completed(Err(error));
        }
        let (completer, promise) = self.promise();
        let deadline = Instant::now() + delay;
        let timer =
            Box::new(Periodic { completer, promise: promise.clone(), deadline, period, task });
        promise.unless_refused(timer.arm(self.inbox(), Owner::User).map(drop))
    }
}

impl<T: Send + 'static> Promise<T> {
    /// A promise that fails with [`ErrorKind::TimedOut`] unless this one finishes within
    /// `timeout`. The operation is then cancelled, if it still can be.
    ///
    /// The timer is one of the promise's loop. If that ends first, an operation that can be withdrawn
    /// fails with [`ErrorKind::Shutdown`], and any other is left to finish.
    #[must_use]
    pub fn timeout(self, timeout: Duration) -> Self {
        let (completer, limited) = Self::pending(self.home());
        completer.depend_on(&self);
        let first = Arc::new(Mutex::new(Some(completer)));
        let settle = move |result| {
            let completer = first.lock().take();
            completer.map(|completer| completer.complete(result))
        };
        let (expire, cancel, can_cancel) = (settle.clone(), self.canceller(), self.cancel_probe());
        let timer = schedule_once(self.home(), Instant::now() + timeout, || ());
        let stop_timer = timer.canceller();
        // Listeners are added in this order so that a result that is there already wins.
        self.finally(move |result| {
            settle(result);
            stop_timer();
        });
        timer.finally(move |rang| {
            let error = rang.err().unwrap_or_else(|| promise::timed_out(timeout));
            let left_to_finish = error.kind() == ErrorKind::Shutdown && !can_cancel();
            if !left_to_finish && expire(Err(error)).is_some() {
                cancel();
            }
        });
        limited
    }
}

fn schedule_once<T: Send + 'static>(
    inbox: &Arc<Inbox>,
    deadline: Instant,
    task: impl FnOnce() -> T + Send + 'static,
) -> Promise<T> {
    let (completer, promise) = Promise::pending(inbox);
    let added = inbox.add_alarm(deadline, Owner::User, |key| {
        completer.withdraw_with(withdrawal(key));
        Alarm::once(|| fulfil(completer, task))
    });
    promise.unless_refused(added.map(drop))
}

fn withdrawal(key: WheelKey) -> Withdrawal {
    Withdrawal {
        call: |inbox, [nanos, serial]| {
            inbox.remove_alarm(WheelKey { deadline: Instant::from_nanos(nanos), serial });
        },
        key: [key.deadline.as_nanos(), key.serial],
    }
}

impl Local {
    /// Has the driver at `driver` called with `tag` at `deadline`, for a user.
    pub(crate) fn add_users_alarm(
        &self,
        deadline: Instant,
        driver: Key,
        tag: u64,
    ) -> Result<WheelKey> {
        let added = self.inbox().add_alarm(deadline, Owner::User, |_| calling(driver, tag));
        added.map_err(|(error, _)| error)
    }

    /// As [`add_users_alarm`](Self::add_users_alarm), for the framework, which is never refused.
    pub(crate) fn add_alarm(&self, deadline: Instant, driver: Key, tag: u64) -> WheelKey {
        self.add_own_alarm(deadline, calling(driver, tag))
    }

    pub(crate) fn add_own_alarm(&self, deadline: Instant, alarm: Alarm) -> WheelKey {
        let added = self.inbox().add_alarm(deadline, Owner::Framework, |_| alarm);
        // Only destructors run after the wheel has gone. They get a key that names nothing.
        added.unwrap_or(WheelKey { deadline, serial: u64::MAX })
    }

    pub(crate) fn remove_alarm(&self, key: WheelKey) -> Option<Alarm> {
        self.inbox().remove_alarm(key)
    }
}

fn calling(driver: Key, tag: u64) -> Alarm {
    Alarm::of(move || Local::of_task().drive(driver, Call::Tagged(tag)))
}

impl Period {
    pub(crate) fn check(self) -> Result<()> {
        let (Self::FixedRate(period) | Self::FixedDelay(period)) = self;
        match period.is_zero() {
            true => Err(Error::new(ErrorKind::InvalidInput, "a timer's period cannot be zero")),
            false => Ok(()),
        }
    }

    /// The deadline after a run that was due at `deadline` and has just ended.
    pub(crate) fn after(self, deadline: Instant) -> Instant {
        match self {
            Self::FixedRate(period) => deadline + period,
            Self::FixedDelay(period) => Instant::now() + period,
        }
    }
}

struct Periodic<F> {
    completer: Completer<()>,
    promise: Promise<()>,
    deadline: Instant,
    period: Period,
    task: F,
}

impl<F: FnMut(&Promise<()>) + Send + 'static> Periodic<F> {
    fn arm(
        self: Box<Self>,
        inbox: &Inbox,
        owner: Owner,
    ) -> Result<WheelKey, (Error, impl Sized + use<F>)> {
        inbox.add_alarm(self.deadline, owner, move |key| {
            self.completer.withdraw_with(withdrawal(key));
            Alarm::once(|| self.run())
        })
    }

    fn run(mut self: Box<Self>) {
        if self.completer.is_cancelled() {
            return;
        }
        match unwind::logged("a periodic task", || (self.task)(&self.promise)) {
            Ok(()) => {
                self.deadline = self.period.after(self.deadline);
                let (local, promise) = (Local::of_task(), self.promise.clone());
                // A cancellation until now has withdrawn only the old key.
                if let Ok(key) = self.arm(local.inbox(), Owner::Framework)
                    && promise.is_done()
                {
                    local.remove_alarm(key);
                }
            }
            Err(error) => _ = self.completer.fail(error),
        }
    }
}

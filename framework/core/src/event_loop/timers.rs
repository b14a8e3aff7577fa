//! A loop's timers.

use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use super::{Call, EventLoop, Key, Local, fulfil};
use crate::inbox::{Inbox, Lane};
use crate::promise::{self, Completer, Promise, Withdrawal};
use crate::sync::Mutex;
use crate::time::{Instant, WheelKey};
use crate::{Error, ErrorKind, Result, unwind};

/// What a loop's wheel holds.
pub(crate) enum Alarm {
    Task(Box<dyn TimerTask>),
    Driver(Key, u64),
    Wake(Waker),
}

/// A user's timer.
pub(crate) trait TimerTask {
    fn run(self: Box<Self>, local: &Local);

    /// Tells the timer its key, so that cancelling its promise frees it. False if that has
    /// happened already.
    fn filed_under(&self, key: WheelKey) -> bool;

    fn refuse(self: Box<Self>, error: Error);
}

/// How a periodic timer finds its next deadline.
#[derive(Clone, Copy)]
pub(crate) enum Period {
    FixedRate(Duration),
    FixedDelay(Duration),
}

impl EventLoop {
    /// Runs `task` on this loop after `delay`, rounded up to the next 1 ms tick: never early.
    /// Timers run by deadline, and ties in the order scheduled.
    ///
    /// [`Promise::cancel`] withdraws the task, from any thread, until it starts. The promise fails
    /// if the task is refused or panics, or if the loop shuts down first; a pending timer does not
    /// delay that.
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
        let timer = Periodic { completer, promise: promise.clone(), deadline, period, task };
        start(self.inbox(), deadline, timer, promise)
    }
}

impl<T: Send + 'static> Promise<T> {
    /// A promise that fails with [`ErrorKind::TimedOut`] unless this one finishes within
    /// `timeout`. The operation is then cancelled, if it still can be.
    #[must_use]
    pub fn timeout(self, timeout: Duration) -> Self {
        let (completer, limited) = Self::pending(self.home());
        completer.depend_on(&self);
        let first = Arc::new(Mutex::new(Some(completer)));
        let settle = move |result| {
            let completer = first.lock().take();
            completer.map(|completer| completer.complete(result))
        };
        let (expire, cancel) = (settle.clone(), self.canceller());
        let timer = schedule_once(self.home(), Instant::now() + timeout, || ());
        let stop_timer = timer.canceller();
        // Listeners are added in this order so that a result that is there already wins.
        self.finally(move |result| {
            settle(result);
            stop_timer();
        });
        timer.finally(move |rang| {
            let error = rang.err().unwrap_or_else(|| promise::timed_out(timeout));
            if expire(Err(error)).is_some() {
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
    start(inbox, deadline, Once { completer, task }, promise)
}

fn start<T: Send + 'static>(
    inbox: &Inbox,
    deadline: Instant,
    timer: impl TimerTask + Send + 'static,
    promise: Promise<T>,
) -> Promise<T> {
    if let Some(local) = Local::behind(inbox).filter(|_| inbox.is_open_to_its_loop()) {
        local.add_timer_task(deadline, Box::new(timer));
        return promise;
    }
    let add = move || Local::of_task().add_timer_task(deadline, Box::new(timer));
    promise.unless_refused(inbox.submit(Lane::TimerChanges, add))
}

impl Local {
    /// Adds a timer of the framework's own. There are only a few for each driver or future.
    pub(crate) fn add_alarm(&self, deadline: Instant, alarm: Alarm) -> WheelKey {
        self.wheel.borrow_mut().insert(deadline, alarm)
    }

    pub(crate) fn remove_alarm(&self, key: WheelKey) -> Option<Alarm> {
        self.wheel.borrow_mut().remove(key)
    }

    /// Fails if there is no room for another timer of a user's.
    pub(crate) fn check_timer_limit(&self) -> Result<()> {
        let (name, limit) = (self.event_loop.name(), self.max_timers);
        if self.wheel.borrow().len() < limit {
            return Ok(());
        }
        let message = format!("event loop {name} has {limit} timers already (max_timers)");
        Err(Error::new(ErrorKind::Overloaded, message))
    }

    fn add_timer_task(&self, deadline: Instant, timer: Box<dyn TimerTask>) {
        if let Err(error) = self.check_timer_limit() {
            tracing::warn!("a timer was refused: {error}");
            return timer.refuse(error);
        }
        self.file_timer_task(deadline, timer);
    }

    fn file_timer_task(&self, deadline: Instant, timer: Box<dyn TimerTask>) {
        let key = self.wheel.borrow().next_key();
        if timer.filed_under(key) {
            self.add_alarm(deadline, Alarm::Task(timer));
        }
    }
}

/// Takes a timer off the wheel of the loop behind `inbox`, from any thread.
pub(crate) fn withdraw_timer(inbox: &Inbox, key: WheelKey) {
    match Local::behind(inbox) {
        Some(local) => drop(local.remove_alarm(key)),
        None => _ = inbox.push_on(Lane::TimerChanges, move |inbox| withdraw_timer(inbox, key)),
    }
}

fn withdrawal(key: WheelKey) -> Withdrawal {
    Withdrawal {
        call: |inbox, [serial, index]| {
            withdraw_timer(inbox, WheelKey { serial, index: index as usize });
        },
        key: [key.serial, key.index as u64],
    }
}

impl Alarm {
    pub(super) fn ring(self, local: &Local) {
        match self {
            Self::Task(timer) => timer.run(local),
            Self::Driver(key, tag) => local.drive(key, Call::Tagged(tag)),
            Self::Wake(waker) => waker.wake(),
        }
    }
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

struct Once<T: Send + 'static, F> {
    completer: Completer<T>,
    task: F,
}

impl<T: Send + 'static, F: FnOnce() -> T> TimerTask for Once<T, F> {
    fn run(self: Box<Self>, _: &Local) {
        fulfil(self.completer, self.task);
    }

    fn filed_under(&self, key: WheelKey) -> bool {
        self.completer.withdraw_with(withdrawal(key))
    }

    fn refuse(self: Box<Self>, error: Error) {
        self.completer.fail(error);
    }
}

struct Periodic<F> {
    completer: Completer<()>,
    promise: Promise<()>,
    deadline: Instant,
    period: Period,
    task: F,
}

impl<F: FnMut(&Promise<()>) + 'static> TimerTask for Periodic<F> {
    fn run(mut self: Box<Self>, local: &Local) {
        if self.completer.is_cancelled() {
            return;
        }
        if let Err(error) = unwind::logged("a periodic task", || (self.task)(&self.promise)) {
            return self.refuse(error);
        }
        self.deadline = self.period.after(self.deadline);
        local.file_timer_task(self.deadline, self);
    }

    fn filed_under(&self, key: WheelKey) -> bool {
        self.completer.withdraw_with(withdrawal(key))
    }

    fn refuse(self: Box<Self>, error: Error) {
        self.completer.fail(error);
    }
}

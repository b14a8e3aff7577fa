//! Tasks, timers and futures that come back to their handler.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use super::{Context, Handler};
use crate::channel::Trigger;
use crate::event_loop::{Call, Key, Local, Period, contained};
use crate::time::Instant;
use crate::{Completer, Promise, Result};

pub(super) type Errand<H> = Box<dyn FnMut(&mut H, &mut Context<H>) -> Result<()>>;

/// Work for later. Each closure gets the handler and its context back, runs as an inbound callback
/// does, and is dropped if the channel closes or the handler is removed first.
///
/// The promise finishes when the work has run, and [`Promise::cancel`] withdraws it from any
/// thread. An error, a panic or a refusal fails the promise and goes to the error callbacks.
impl<H: Handler> Context<'_, H> {
    /// Queues `task` on the loop. Until it has run, the channel owes it, and does not close at the
    /// peer's end of input or in a graceful shutdown.
    pub fn execute(&mut self, task: impl FnOnce(&mut H, &mut Context<H>) -> Result<()> + 'static) {
        self.start(once(task), Completer::NONE, true, |local, key, tag| {
            let run = move || Local::of_task().drive(key, Call::Tagged(tag));
            local.inbox().submit(run).map_err(|(error, _)| error)?;
            Ok(Trigger::Task)
        });
    }

    /// Runs `task` after `delay`, and never early. Until then the channel owes it.
    pub fn schedule(
        &mut self,
        delay: Duration,
        task: impl FnOnce(&mut H, &mut Context<H>) -> Result<()> + 'static,
    ) -> Promise<()> {
        self.start_timer(once(task), delay, None, true)
    }

    /// As [`schedule`](Self::schedule), for a timeout or a check that is no reason to stay open.
    pub fn schedule_timeout(
        &mut self,
        delay: Duration,
        task: impl FnOnce(&mut H, &mut Context<H>) -> Result<()> + 'static,
    ) -> Promise<()> {
        self.start_timer(once(task), delay, None, false)
    }

    /// Runs `task` after `delay`, and then every `period`, counted from the last deadline, until
    /// it fails or is cancelled. It does not keep the channel open. A zero period is refused.
    pub fn schedule_at_fixed_rate(
        &mut self,
        delay: Duration,
        period: Duration,
        task: impl FnMut(&mut H, &mut Context<H>) -> Result<()> + 'static,
    ) -> Promise<()> {
        self.start_timer(Box::new(task), delay, Some(Period::FixedRate(period)), false)
    }

    /// As [`schedule_at_fixed_rate`](Self::schedule_at_fixed_rate), with `period` counted from the
    /// end of each run.
    pub fn schedule_with_fixed_delay(
        &mut self,
        delay: Duration,
        period: Duration,
        task: impl FnMut(&mut H, &mut Context<H>) -> Result<()> + 'static,
    ) -> Promise<()> {
        self.start_timer(Box::new(task), delay, Some(Period::FixedDelay(period)), false)
    }

    /// Runs `future` on the loop, and gives its output to `then`. Until then the channel owes it.
    /// The future need not be `Send`, and can be any [`Promise`].
    pub fn spawn<F: IntoFuture + 'static>(
        &mut self,
        future: F,
        then: impl FnOnce(&mut H, &mut Context<H>, F::Output) -> Result<()> + 'static,
    ) -> Promise<()> {
        let (completer, promise) = self.event_loop().promise();
        let output = Rc::new(Cell::new(None));
        let slot = output.clone();
        let errand = once(move |handler, ctx| {
            output.take().map_or(Ok(()), |output: Result<_>| then(handler, ctx, output?))
        });
        self.start(errand, completer, true, |local, key, tag| {
            let future_key = local.next_future_key()?;
            local.add_future(future_key, async move {
                slot.set(Some(contained(async { future.await }, || false).await));
                Local::of_task().drive(key, Call::Tagged(tag));
            });
            Ok(Trigger::Future(future_key))
        });
        promise
    }

    fn start_timer(
        &mut self,
        errand: Errand<H>,
        delay: Duration,
        period: Option<Period>,
        owed: bool,
    ) -> Promise<()> {
        let (completer, promise) = self.event_loop().promise();
        self.start(errand, completer, owed, |local, channel, tag| {
            period.map(Period::check).transpose()?;

            let deadline = Instant::now() + delay;
            let key = local.add_users_alarm(deadline, channel, tag)?;
            Ok(Trigger::Timer { key, deadline, period })
        });
        promise
    }

    fn start(
        &mut self,
        errand: Errand<H>,
        completer: Completer<()>,
        owed: bool,
        arm: impl FnOnce(&Local, Key, u64) -> Result<Trigger>,
    ) {
        if let Err(refusal) =
            self.core.add_job((self.seat.id, Box::new(errand)), completer, owed, arm)
        {
            self.core.report(refusal);
        }
    }
}

fn once<H: Handler>(
    task: impl FnOnce(&mut H, &mut Context<H>) -> Result<()> + 'static,
) -> Errand<H> {
    let mut task = Some(task);
    Box::new(move |handler, ctx| task.take().map_or(Ok(()), |task| task(handler, ctx)))
}

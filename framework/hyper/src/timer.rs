//! hyper's timeouts on the loops' wheels.

// hyper's deadlines are std's. Only their distance from `Timer::origin` is ever used.
#![allow(clippy::disallowed_types)]

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::{Duration, Instant as StdInstant};

use tickwire::future;
use tickwire::time::Instant;

/// Gives hyper the platform's clock, and the timers of whichever loop polls it.
#[derive(Clone, Copy, Debug)]
pub struct Timer {
    /// One moment on both clocks.
    origin: (StdInstant, Instant),
}

struct Sleep(future::Sleep);

impl Timer {
    /// A timer for the calling process. In a simulation, make it on the host that uses it.
    pub fn new() -> Self {
        Self { origin: (StdInstant::now(), Instant::now()) }
    }

    fn convert(&self, deadline: StdInstant) -> Instant {
        self.origin.1 + deadline.saturating_duration_since(self.origin.0)
    }
}

impl Default for Timer {
    fn default() -> Self {
        Self::new()
    }
}

impl hyper::rt::Timer for Timer {
    fn sleep(&self, duration: Duration) -> Pin<Box<dyn hyper::rt::Sleep>> {
        Box::pin(Sleep(future::sleep(duration)))
    }

    fn sleep_until(&self, deadline: StdInstant) -> Pin<Box<dyn hyper::rt::Sleep>> {
        Box::pin(Sleep(future::sleep_until(self.convert(deadline))))
    }

    fn now(&self) -> StdInstant {
        self.origin.0 + self.origin.1.elapsed()
    }

    fn reset(&self, sleep: &mut Pin<Box<dyn hyper::rt::Sleep>>, deadline: StdInstant) {
        match sleep.as_mut().downcast_mut_pin::<Sleep>() {
            Some(own) => own.get_mut().0.reset(self.convert(deadline)),
            None => *sleep = self.sleep_until(deadline),
        }
    }
}

impl Future for Sleep {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        Pin::new(&mut self.0).poll(context)
    }
}

impl hyper::rt::Sleep for Sleep {}

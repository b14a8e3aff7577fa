//! Time from the platform's clock, real in production and virtual in simulation; the timer wheel;
//! the delay queue; and backoff.

mod backoff;
mod delay_manager;
mod delay_queue;
mod instant;
mod wheel;
mod wheel_timer;

pub use backoff::Backoff;
pub use delay_manager::{DelayManager, DelayedTask};
pub use delay_queue::{DelayKey, DelayQueue};
pub use instant::Instant;
pub use wheel::{Wheel, WheelKey};
pub use wheel_timer::{Timeout, TimerHandle, TimerTask, WheelTimer, WheelTimerBuilder};

/// The time of day, in place of `SystemTime::now`. It can step either way; measure with [`Instant`].
pub fn wall_clock() -> std::time::SystemTime {
    crate::platform::current().clock.wall()
}

//! Time from the platform's clock: real in production, virtual in simulation.

mod instant;

pub use instant::Instant;

/// The time of day, in place of `SystemTime::now`. It can step either way; measure with [`Instant`].
pub fn wall_clock() -> std::time::SystemTime {
    crate::platform::current().clock.wall()
}

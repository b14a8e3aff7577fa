//! How long to wait before trying again.

use std::time::Duration;

use super::instant::saturating_nanos;
use crate::random;

/// A schedule of delays between attempts. It holds no state, and overflows at no attempt.
///
/// The default is linear: 500 ms more each time, up to 5 s.
///
/// ```
/// # use std::time::Duration;
/// # use tickwire::time::Backoff;
/// let backoff = Backoff::exponential(Duration::from_secs(1), Duration::from_secs(5));
/// let seconds: Vec<_> = backoff.max_attempts(5).delays().map(|d| d.as_secs()).collect();
/// assert_eq!(seconds, [1, 2, 4, 5, 5]);
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct Backoff {
    first: Duration,
    growth: Growth,
    cap: Duration,
    jitter: f64,
    max_attempts: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Growth {
    Linear,
    Doubling,
}

impl Backoff {
    /// Always `delay`.
    pub const fn constant(delay: Duration) -> Self {
        Self::linear(delay, delay)
    }

    /// `step`, twice `step`, three times `step` and so on, up to `cap`.
    pub const fn linear(step: Duration, cap: Duration) -> Self {
        Self { first: step, growth: Growth::Linear, cap, jitter: 0.0, max_attempts: None }
    }

    /// `first`, and then twice the delay before, up to `cap`.
    pub const fn exponential(first: Duration, cap: Duration) -> Self {
        Self { growth: Growth::Doubling, ..Self::linear(first, cap) }
    }

    /// Shortens each delay by a random part of up to `fraction`, so that clients that failed
    /// together do not return together. The cap still holds.
    ///
    /// # Panics
    ///
    /// If `fraction` is not from 0 to 1.
    pub fn jitter(self, fraction: f64) -> Self {
        assert!((0.0..=1.0).contains(&fraction), "jitter is from 0 to 1, not {fraction}");
        Self { jitter: fraction, ..self }
    }

    /// Gives up after this many delays.
    pub const fn max_attempts(self, attempts: u64) -> Self {
        Self { max_attempts: Some(attempts), ..self }
    }

    /// The delay before retry number `attempt`, counted from zero; `None` once it is time to give up.
    pub fn delay(&self, attempt: u64) -> Option<Duration> {
        if self.max_attempts.is_some_and(|limit| attempt >= limit) {
            return None;
        }
        let factor = match self.growth {
            Growth::Linear => u128::from(attempt) + 1,
            Growth::Doubling => 1 << attempt.min(127),
        };
        let nanos = self.first.as_nanos().saturating_mul(factor).min(self.cap.as_nanos());
        let full = Duration::from_nanos_u128(nanos);
        let spread = (saturating_nanos(full) as f64 * self.jitter) as u64;
        let cut = if spread == 0 { 0 } else { random::below(spread) };
        Some(full.saturating_sub(Duration::from_nanos(cut)))
    }

    /// The delays in turn.
    pub fn delays(self) -> impl Iterator<Item = Duration> + Clone {
        (0..=u64::MAX).map_while(move |attempt| self.delay(attempt))
    }
}

impl Default for Backoff {
    fn default() -> Self {
        Self::linear(Duration::from_millis(500), Duration::from_secs(5))
    }
}

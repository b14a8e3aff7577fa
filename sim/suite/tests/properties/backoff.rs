//! Backoff against its formula, worked out in `Duration`'s own arithmetic.

use std::time::Duration;

use proptest::prelude::*;
use tickwire::time::Backoff;
use tickwire_sim::Simulation;

fn any_magnitude() -> impl Strategy<Value = u64> {
    prop_oneof![0..130u64, (any::<u64>(), 0..64).prop_map(|(n, shift)| n >> shift), Just(u64::MAX)]
}

fn duration() -> impl Strategy<Value = Duration> {
    prop_oneof![
        4 => any_magnitude().prop_map(Duration::from_nanos),
        2 => any_magnitude().prop_map(Duration::from_secs),
        1 => Just(Duration::MAX),
    ]
}

/// `duration` times `factor`, by doubling and adding.
fn times(duration: Duration, factor: u64) -> Duration {
    (0..64).rev().fold(Duration::ZERO, |sum, bit| {
        sum.saturating_mul(2).saturating_add(duration * (factor >> bit & 1) as u32)
    })
}

proptest! {
    #![proptest_config(crate::cases(2000))]

    #[test]
    fn each_delay_follows_the_formula(first in duration(), cap in duration(), n in any_magnitude()) {
        let linear = times(first, n).saturating_add(first);
        let doubled = (0..n.min(200)).fold(first, |delay, _| delay.saturating_mul(2));
        prop_assert_eq!(Backoff::constant(first).delay(n), Some(first));
        prop_assert_eq!(Backoff::linear(first, cap).delay(n), Some(linear.min(cap)));
        prop_assert_eq!(Backoff::exponential(first, cap).delay(n), Some(doubled.min(cap)));
    }

    #[test]
    fn it_gives_up_at_the_limit(limit in any_magnitude(), n in any_magnitude()) {
        let (endless, limited) = (Backoff::default(), Backoff::default().max_attempts(limit));
        prop_assert_eq!(limited.delay(n), endless.delay(n).filter(|_| n < limit));
        prop_assert_eq!(limited.delay(limit), None);
        prop_assert_eq!(limited.delays().take(50).count() as u64, limit.min(50));
    }
}

proptest! {
    #![proptest_config(crate::cases(200))]

    #[test]
    fn jitter_spreads_delays_over_its_fraction_and_no_further(
        full in duration(),
        percent in 0..=100u32,
        seed: u64,
    ) {
        let backoff = Backoff::constant(full).jitter(f64::from(percent) / 100.0);
        let draw = move |_: &_| Ok(backoff.delays().take(100).collect::<Vec<_>>());
        let delays = Simulation::new(draw).run(seed).unwrap();
        let (least, most) = (*delays.iter().min().unwrap(), *delays.iter().max().unwrap());
        let range = full.as_secs_f64() * f64::from(percent) / 100.0;
        prop_assert!(most <= full && (full - least).as_secs_f64() <= range);
        // Nanoseconds are too coarse for a shorter range, and the clock ends before a longer delay.
        if range > 1e-7 && full.as_nanos() <= u64::MAX.into() {
            prop_assert!((most - least).as_secs_f64() > range * 0.7);
        }
    }
}

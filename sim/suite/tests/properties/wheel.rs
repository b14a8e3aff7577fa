//! The wheel against a sorted list, at any uptime, tick and slot count.

use proptest::collection::vec;
use proptest::prelude::*;
use tickwire_models::wheel::{Case, Span, Step};

/// Mostly on or beside a tick, and close together, so that timers tie and share slots.
pub(crate) fn span() -> impl Strategy<Value = Span> {
    let ticks = prop_oneof![0..4u8, any::<u8>()];
    let shift = prop_oneof![6 => Just(0), 3 => 0..12u8, 1 => 0..80u8];
    let nanos = prop_oneof![2 => Just(0), 2 => -1..=1i8, 1 => any::<i8>()];
    (ticks, shift, nanos).prop_map(|(ticks, shift, nanos)| Span { ticks, shift, nanos })
}

/// In nanoseconds, up to the end of the clock's range.
pub(crate) fn uptime() -> impl Strategy<Value = u64> {
    let bits = || (any::<u64>(), 0..64).prop_map(|(bits, shift)| bits >> shift);
    prop_oneof![Just(0), bits(), bits().prop_map(|left| u64::MAX - left)]
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        40 => span().prop_map(Step::Insert),
        4 => span().prop_map(Step::InsertLate),
        12 => (0..24u8).prop_map(Step::Remove),
        1 => (0..150u8, span()).prop_map(|(count, span)| Step::Crowd(count, span)),
        1 => (1..8u8).prop_map(Step::Thin),
        4 => span().prop_map(Step::Wait),
        8 => any::<bool>().prop_map(|almost| Step::WaitForFirst { almost }),
        10 => (1..5u8).prop_map(Step::Pop),
        1 => Just(Step::Drain),
    ]
}

proptest! {
    #![proptest_config(crate::cases(1000))]

    #[test]
    fn timers_come_out_as_from_a_sorted_list(
        uptime in uptime(),
        origin in prop_oneof![Just(0), any::<i16>()],
        tick in span(),
        slots in prop_oneof![40 => 0..9u16, 20 => 0..600u16, 1 => any::<u16>()],
        steps in vec(step(), 0..100),
    ) {
        Case { uptime, origin, tick, slots, steps }.check();
    }
}

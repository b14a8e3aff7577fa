//! The delay queue against a sorted list, on a clock that can be set to any uptime.

use std::cell::Cell;
use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use proptest::collection::vec;
use proptest::prelude::*;
use tickwire::ErrorKind;
use tickwire::platform::{self, Clock, Platform};
use tickwire::time::{DelayQueue, Instant};
use tickwire_models::wheel::SortedList;

use crate::wheel::{span, uptime};

const TICK: Duration = Duration::from_millis(1);

thread_local!(static NOW: Cell<Instant> = const { Cell::new(Instant::ORIGIN) });

static PLATFORM: LazyLock<Platform> =
    LazyLock::new(|| Platform { clock: &SetByHand, ..*platform::current() });

struct SetByHand;

impl Clock for SetByHand {
    fn now(&self) -> Instant {
        NOW.get()
    }

    fn wall(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH
    }
}

/// Items are named by how many were put after them, and may have left the queue.
#[derive(Clone, Copy, Debug)]
enum Step {
    Put(Duration),
    Remove(usize),
    Reset(usize, Duration),
    Wait(Duration),
    WaitForFirst { short_by: Duration },
    Take,
}

fn step() -> impl Strategy<Value = Step> {
    let delay = || span().prop_map(|span| span.with_tick(TICK));
    prop_oneof![
        8 => delay().prop_map(Step::Put),
        2 => (0..12usize).prop_map(Step::Remove),
        3 => (0..12usize, delay()).prop_map(|(item, delay)| Step::Reset(item, delay)),
        1 => delay().prop_map(Step::Wait),
        3 => (0..2u64).prop_map(|n| Step::WaitForFirst { short_by: Duration::from_nanos(n) }),
        6 => Just(Step::Take),
    ]
}

fn compare(room: usize, steps: &[Step]) {
    let (queue, mut list) = (DelayQueue::bounded(room), SortedList::new(NOW.get(), TICK));
    let mut keys = Vec::new();
    for &step in steps {
        let (now, count) = (NOW.get(), keys.len());
        let named = |back| (0..count).rev().cycle().nth(back);
        match step {
            Step::Put(delay) if list.values().len() == room => {
                assert_eq!(queue.put(count, delay).unwrap_err().kind(), ErrorKind::Overloaded);
            }
            Step::Put(delay) => {
                list.insert(now + delay, count);
                keys.push(queue.put(count, delay).unwrap());
            }
            Step::Remove(back) => {
                let Some(item) = named(back) else { continue };
                assert_eq!(queue.remove(keys[item]), list.remove(item));
            }
            Step::Reset(back, delay) => {
                let Some(item) = named(back) else { continue };
                let held = list.remove(item).inspect(|_| list.insert(now + delay, item));
                assert_eq!(queue.reset(keys[item], delay), held.is_some());
            }
            Step::Wait(time) => NOW.set(now + time),
            Step::WaitForFirst { short_by } => {
                NOW.set(now.max(list.next_due().unwrap_or(now) - short_by));
            }
            Step::Take => assert_eq!(queue.try_take(), Ok(list.pop_due(now))),
        }
        assert_eq!(queue.len(), list.values().len());
    }
    assert_eq!(queue.close(), list.values());
    assert!(keys.into_iter().all(|key| queue.remove(key).is_none()));
}

proptest! {
    #![proptest_config(crate::cases(500))]

    #[test]
    fn items_come_out_as_from_a_sorted_list(
        uptime in uptime(),
        room in 0..40usize,
        steps in vec(step(), 0..100),
    ) {
        NOW.set(Instant::from_nanos(uptime.min(u64::MAX - 1)));
        platform::enter(&PLATFORM, || compare(room, &steps));
    }
}

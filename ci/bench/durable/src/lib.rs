//! The tasks of the embedded store's benchmarks.

use std::collections::VecDeque;
use std::time::Duration;

use tickwire::{Promise, Result};
use tickwire_delay::{Put, Queue, Task};

/// Task `n`: an id, a body of 100 B of its own, and a scattered delay of one to two hours.
pub fn task(n: u64) -> Task {
    let delay = 3_600_000 + (n.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 20) % 3_600_000;
    Task::new(vec![b'a' + (n % 26) as u8; 100])
        .id(format!("task-{n}"))
        .due(Duration::from_millis(delay))
}

/// Puts the tasks one by one, each with a promise of its own, with at most `in_flight` unanswered.
pub fn put(queue: &Queue, tasks: impl Iterator<Item = Task>, in_flight: usize) -> Result<()> {
    let check = |put: Promise<Put>| put.wait().map(|put| assert!(!put.is_duplicate));
    let mut window = VecDeque::new();
    for task in tasks {
        if window.len() == in_flight {
            window.pop_front().map(check).transpose()?;
        }
        window.push_back(queue.put(task));
    }
    window.into_iter().try_for_each(check)
}

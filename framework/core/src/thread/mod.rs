//! Threads of the platform, in place of `std::thread`: real in production, scheduled by the seed
//! in simulation.
//!
//! ```
//! let worker = tickwire::thread::spawn(|| 6 * 7);
//! assert_eq!(worker.join().unwrap(), 42);
//! ```

mod handle;
mod local;
mod spawn;

use std::num::NonZeroUsize;
use std::time::Duration;

pub use handle::{Thread, ThreadId, current, park, park_timeout};
pub use local::ThreadLocal;
pub use spawn::{Builder, JoinHandle, spawn};

use crate::platform::{self, Wait};
use crate::time::Instant;

/// Blocks the calling thread for at least `duration`.
#[track_caller]
pub fn sleep(duration: Duration) {
    block_until(Instant::now() + duration, Wait::new("a sleep to end"), || false);
}

/// Gives way to other threads.
pub fn yield_now() {
    platform::current().spawner.yield_now();
}

/// How many threads can run at once. A simulation sets it for each host.
pub fn available_parallelism() -> NonZeroUsize {
    platform::current().spawner.cores()
}

/// Runs `body`, and makes its panic a logged [`Panicked`](crate::ErrorKind::Panicked) error that
/// names `culprit`. Use it in place of `std::panic::catch_unwind`, which would also stop the unwind
/// that ends a killed host in a simulation.
#[inline]
pub fn catch_panic<T>(culprit: &str, body: impl FnOnce() -> T) -> crate::Result<T> {
    crate::unwind::logged(culprit, body)
}

/// Parks until `done` holds, and says whether it did. Gives up at `deadline`, or in a killed process.
pub(crate) fn block_until(deadline: Instant, wait: Wait, mut done: impl FnMut() -> bool) -> bool {
    let deadline = deadline.reachable();
    loop {
        if done() {
            return true;
        }
        if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            return false;
        }
        platform::current().spawner.park(deadline, wait);
        if platform::is_killed() {
            return false;
        }
    }
}

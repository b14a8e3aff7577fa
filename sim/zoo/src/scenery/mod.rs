//! What the programs share and is not at fault: servers and clients of lines, and a deadline.

pub(crate) mod blocking;
pub(crate) mod channels;

use std::time::Duration;

use tickwire::{Result, thread};
use tickwire_sim::ClientHandle;

/// Where each server listens.
pub(crate) const LISTEN: &str = "0.0.0.0:7000";
/// Where the clients of a lone server find it.
pub(crate) const SERVER: &str = "server:7000";

pub(crate) const fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

pub(crate) const fn secs(count: u64) -> Duration {
    Duration::from_secs(count)
}

/// Waits for a client, and fails with `symptom` if it is still at work long after chaos has ended.
pub(crate) fn finish(client: ClientHandle<()>, symptom: &'static str) -> Result<()> {
    thread::spawn(move || {
        thread::sleep(secs(24 * 3600));
        panic!("{symptom}");
    });
    client.wait()
}

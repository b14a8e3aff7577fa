//! A socket that is closing, broken or stalled.
//!
//! Closing a socket that has unread input resets the connection, and the reset destroys whatever
//! the kernel had not yet delivered. So a closing socket discards its input, and stays open until
//! the peer has closed too, or has acknowledged everything and fallen silent.

use std::net::Shutdown;
use std::time::Duration;

use super::{Socket, lost};
use crate::channel::connection::SOCKET_CHECK;
use crate::channel::{Core, Halt, Phase};
use crate::time::{Backoff, Instant};
use crate::{Error, ErrorKind, sometimes};

/// A peer that is still sending would fail on the reset, perhaps before it has read our last words.
const SILENCE: Duration = Duration::from_millis(500);

/// An acknowledgement brings no reliable event, so the socket is asked at these intervals.
const RECHECKS: Backoff =
    Backoff::exponential(Duration::from_millis(1), Duration::from_millis(256));

/// Where the system cannot tell what is acknowledged, this many rechecks (a second) must do.
const BLIND_RECHECKS: u64 = 11;

const STALL_CHECKS: u32 = 64;

#[derive(Default)]
pub(super) struct Watch {
    rechecks: u64,
    last_input: Option<Instant>,
    /// The bytes sent and unacknowledged at the last check of an unwritable channel, and since when.
    unchanged: Option<((u64, Option<usize>), Instant)>,
}

impl Socket {
    #[cold]
    pub(super) fn supervise(&mut self, core: &mut Core, checking: bool) {
        if checking {
            core.extras().socket_check = None;
        }
        // A channel that will not read on cannot wait to meet the error behind its input.
        let deaf = self.input_ended || core.is_halted_by(Halt::Paused);
        if self.broken {
            let exhausted = !self.readable && !core.undecoded;
            if deaf || exhausted || core.phase != Phase::Open {
                core.terminate(core.failure());
            }
        } else if self.errored
            && deaf
            && let Ok(Some(error)) = self.stream.take_error()
        {
            sometimes!("a channel that is not reading is reset");
            let failure = (!core.misses_only_farewell(&error)).then(|| lost(core, error));
            core.terminate(failure);
        } else if core.phase == Phase::Draining {
            self.linger(core, checking);
        } else {
            if core.output_shut && core.outgoing.is_none() && core.phase == Phase::Open {
                self.end_output();
            }
            self.watch_for_stall(core, checking);
        }
    }

    fn linger(&mut self, core: &mut Core, checking: bool) {
        // The poller may not have told of the latest input yet, so this reads regardless.
        if !self.input_ended && self.read(core, |_| ()).is_some() {
            sometimes!("a closing channel discards input");
            self.watch.get_or_insert_default().last_input = Some(Instant::now());
        }
        if core.phase == Phase::Closed {
            return;
        }
        if core.outgoing.is_some() {
            return self.watch_for_stall(core, checking);
        }
        if self.input_ended || self.is_safe_to_close() {
            return core.terminate(None);
        }
        self.end_output();
        let watch = self.watch.get_or_insert_default();
        if watch.rechecks == 0
            && let Some(stall_check) = core.extras().socket_check.take()
        {
            core.local.remove_alarm(stall_check);
        }
        if core.extras().socket_check.is_none() {
            check_after(core, RECHECKS.delay(watch.rechecks).unwrap_or_default());
            watch.rechecks += 1;
        }
    }

    fn is_safe_to_close(&self) -> bool {
        let (rechecks, last_input) =
            self.watch.as_ref().map_or((0, None), |w| (w.rechecks, w.last_input));
        let delivered = self.stream.unacknowledged().map_or(rechecks > BLIND_RECHECKS, |n| n == 0);
        delivered && last_input.is_none_or(|last| last.elapsed() >= SILENCE)
    }

    fn end_output(&mut self) {
        if !std::mem::replace(&mut self.output_ended, true) {
            // This fails only after a reset, which the next read reports.
            let _ = self.stream.shutdown(Shutdown::Write);
        }
    }

    fn watch_for_stall(&mut self, core: &mut Core, checking: bool) {
        if core.writable || core.extras().socket_check.is_some() {
            return;
        }
        let progress = (self.sent, self.stream.unacknowledged());
        let (now, timeout) = (Instant::now(), core.limits.stall_timeout);
        let unchanged = &mut self.watch.get_or_insert_default().unchanged;
        match *unchanged {
            Some((before, since)) if checking && before == progress => {
                if now >= since + timeout {
                    sometimes!("a peer that takes nothing is dropped");
                    let message = format!(
                        "the peer has taken none of {} pending bytes for {timeout:?} (stall_timeout)",
                        core.pending_bytes()
                    );
                    return core.terminate(Some(Error::new(ErrorKind::TimedOut, message)));
                }
            }
            _ => *unchanged = Some((progress, now)),
        }
        check_after(core, timeout / STALL_CHECKS);
    }
}

fn check_after(core: &mut Core, delay: Duration) {
    let alarm = core.local.add_alarm(Instant::now() + delay, core.key, SOCKET_CHECK);
    core.extras().socket_check = Some(alarm);
}

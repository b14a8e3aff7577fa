//! Retransmission, window probes, keep-alive and giving up, at Linux's default times.
//!
//! The retry timer runs only after a loss, or while the window is shut, so a healthy connection
//! puts nothing on the agenda but its segments.

use super::end::State;
use super::{EndKey, Signal};
use crate::world::trace::EventKind;
use crate::world::{Action, MILLISECOND, NEVER, SECOND, Time, World, nanos};

pub(super) const LEAST_RETRY: Time = 200 * MILLISECOND;
const LONGEST_RETRY: Time = 120 * SECOND;
const FIRST_SYN_RETRY: Time = SECOND;

/// What `tcp_syn_retries = 6` and `tcp_retries2 = 15` come to.
const CONNECT_TIMEOUT: Time = 127 * SECOND;
const DATA_TIMEOUT: Time = 924_600 * MILLISECOND;

impl World {
    /// A packet that this end sent will never arrive. A reset is not sent again, so its loss leaves
    /// the peer's own packets unanswered.
    pub(super) fn lose_signal(&mut self, key: EndKey, signal: Signal) {
        self.tap_loss(key);
        self.lose_packet(if signal == Signal::Reset { key.peer() } else { key });
    }

    /// A packet of this end, or the answer to one, will never arrive.
    #[cold]
    pub(super) fn lose_packet(&mut self, key: EndKey) {
        let number = self.tcp.number(key);
        let (end, peer) = self.tcp.ends(key);
        let host = end.host;
        // A lost answer to a SYN is made good when the client sends that again.
        let key = if key.is_server && peer.state == State::Opening { key.peer() } else { key };
        self.emit(host, EventKind::Lost { connection: number });
        let now = self.now;
        let (end, peer) = self.tcp.ends(key);
        end.settle(now);
        let unanswered =
            end.state == State::Opening || peer.state == State::Opening || end.acked < end.written;
        if end.state == State::Opening && key.is_server {
            // A client that is open lost only a spare answer. Any other has given up, and the reset
            // that would say so may never come.
            if peer.state != State::Open {
                self.forget(key);
            }
            return;
        }
        if matches!(end.state, State::Opening | State::Open)
            && unanswered
            && end.lost_since.is_none()
        {
            let since = if end.state == State::Opening || end.sent > end.acked {
                end.progress_at
            } else {
                now
            };
            end.lost_since = Some(since);
            self.start_retrying(key, since);
        }
    }

    pub(super) fn start_retrying(&mut self, key: EndKey, since: Time) {
        let end = self.tcp.end(key);
        end.retry_interval =
            if end.state == State::Opening { FIRST_SYN_RETRY } else { LEAST_RETRY };
        self.set_retry_timer(key, since);
    }

    fn set_retry_timer(&mut self, key: EndKey, since: Time) {
        let deadline = self.give_up_at(key);
        let end = self.tcp.end(key);
        end.retry_at = (since + end.retry_interval).min(deadline).max(self.now);
        self.agenda.add(end.retry_at, Action::Tcp(key, Signal::RetryTimer, end.retry_at));
    }

    fn give_up_at(&mut self, key: EndKey) -> Time {
        let end = self.tcp.end(key);
        match (end.options.user_timeout.filter(|timeout| !timeout.is_zero()), end.lost_since) {
            (Some(timeout), _) => end.progress_at.saturating_add(nanos(timeout)),
            (None, Some(since)) if end.state == State::Opening => since + CONNECT_TIMEOUT,
            (None, Some(since)) => since + DATA_TIMEOUT,
            (None, None) => NEVER,
        }
    }

    pub(super) fn retry(&mut self, key: EndKey, set_for: Time) {
        let end = self.tcp.end(key);
        if end.retry_at != set_for || end.state == State::Gone {
            return;
        }
        end.retry_at = NEVER;
        if end.lost_since.is_none() && end.sent == end.written {
            return;
        }
        if self.now >= self.give_up_at(key) {
            return self.break_off(key, libc::ETIMEDOUT);
        }
        let end = self.tcp.end(key);
        let (state, sent, unacked) = (end.state, end.sent, end.sent - end.acked);
        let stuck = end.lost_since.is_some() || unacked == 0;
        if stuck {
            end.retry_interval = (end.retry_interval * 2).min(LONGEST_RETRY);
        }
        self.set_retry_timer(key, self.now);
        if state == State::Opening {
            self.send_syn(key);
        } else if stuck {
            self.send(key, Signal::Segment, sent, unacked);
        }
    }

    pub(super) fn start_keep_alive(&mut self, key: EndKey) {
        if let Some(keep_alive) = self.tcp.end(key).options.keep_alive {
            let at = self.now.saturating_add(nanos(keep_alive.idle));
            self.agenda.add(at, Action::Tcp(key, Signal::KeepAliveTimer, 0));
        }
    }

    pub(super) fn keep_alive(&mut self, key: EndKey) {
        let now = self.now;
        let end = self.tcp.end(key);
        let Some(keep_alive) = end.options.keep_alive.filter(|_| end.state == State::Open) else {
            return;
        };
        end.settle(now);
        let (silence, idle) = (now - end.heard_at, nanos(keep_alive.idle));
        let next = if end.acked < end.written {
            // Retransmission has the watch.
            now.saturating_add(idle)
        } else if silence < idle {
            end.probes = 0;
            end.heard_at.saturating_add(idle)
        } else {
            if silence <= nanos(keep_alive.interval) {
                end.probes = 0;
            }
            let expired = match end.options.user_timeout.filter(|timeout| !timeout.is_zero()) {
                Some(timeout) => silence >= nanos(timeout) && end.probes > 0,
                None => end.probes >= keep_alive.probes,
            };
            if expired {
                return self.break_off(key, libc::ETIMEDOUT);
            }
            end.probes += 1;
            let sent = end.sent;
            self.send(key, Signal::Segment, sent, 0);
            now.saturating_add(nanos(keep_alive.interval))
        };
        self.agenda.add(next, Action::Tcp(key, Signal::KeepAliveTimer, 0));
    }
}

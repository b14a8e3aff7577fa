//! The requests that have no reply yet. Replies come in the order of their requests.

use std::collections::VecDeque;
use std::time::Duration;

use tickwire::bytes::{Bytes, BytesMut};
use tickwire::time::Instant;
use tickwire::{Completer, Error, ErrorKind, Result};

use super::watches::{Kind, Watcher};
use crate::wire::corrupt;

/// Half of a channel's `max_pending`, so that requests can never overflow it.
const MAX_BYTES: usize = 32 << 20;

pub(super) struct Call {
    /// Gets the reply's body.
    pub(super) completer: Completer<Bytes>,
    /// The watch that the reply sets, and its path.
    pub(super) watch: Option<(Kind, String, Watcher)>,
}

#[derive(Default)]
pub(super) struct Queue {
    /// Each frame has room for its xid.
    unsent: VecDeque<(Call, BytesMut, Instant)>,
    sent: VecDeque<Sent>,
    bytes: usize,
    last_xid: i32,
}

struct Sent {
    call: Call,
    xid: i32,
    size: usize,
}

impl Queue {
    pub(super) fn check_room(&self, max_requests: usize) -> Result<()> {
        let message = if self.unsent.len() + self.sent.len() >= max_requests {
            format!("{max_requests} requests are unanswered (max_requests)")
        } else if self.bytes >= MAX_BYTES {
            format!("{MAX_BYTES} bytes of requests are unanswered")
        } else {
            return Ok(());
        };
        Err(Error::new(ErrorKind::Overloaded, message))
    }

    pub(super) fn push(&mut self, call: Call, frame: BytesMut) {
        self.bytes += frame.len();
        self.unsent.push_back((call, frame, Instant::now()));
    }

    /// Numbers start again at 1, since those below have meanings of their own.
    pub(super) fn next_xid(&mut self) -> i32 {
        self.last_xid = self.last_xid.checked_add(1).unwrap_or(1);
        self.last_xid
    }

    /// The next frame to send, of a call that has not been cancelled.
    pub(super) fn next_frame(&mut self) -> Option<Bytes> {
        loop {
            let (call, mut frame, _) = self.unsent.pop_front()?;
            if !call.completer.commit() {
                self.bytes -= frame.len();
                continue;
            }
            let xid = self.next_xid();
            frame[..4].copy_from_slice(&xid.to_be_bytes());
            self.sent.push_back(Sent { call, xid, size: frame.len() });
            return Some(frame.freeze());
        }
    }

    /// The call that a reply with `xid` is for.
    pub(super) fn answered(&mut self, xid: i32) -> Result<Call> {
        let is_due = self.sent.front().is_some_and(|oldest| oldest.xid == xid);
        let call = is_due.then(|| self.take_sent()).flatten();
        call.ok_or_else(|| corrupt(format_args!("a reply with xid {xid} is out of turn")))
    }

    /// The oldest call that was sent.
    pub(super) fn take_sent(&mut self) -> Option<Call> {
        let Sent { call, size, .. } = self.sent.pop_front()?;
        self.bytes -= size;
        Some(call)
    }

    /// The oldest call that was not sent, if it has waited for `patience`.
    pub(super) fn take_unsent(&mut self, patience: Duration) -> Option<Call> {
        let (call, frame, _) =
            self.unsent.pop_front_if(|(.., since)| since.elapsed() >= patience)?;
        self.bytes -= frame.len();
        Some(call)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn xids_wrap_to_one() {
        let mut queue = Queue { last_xid: i32::MAX - 1, ..Queue::default() };
        assert_eq!([(); 3].map(|()| queue.next_xid()), [i32::MAX, 1, 2]);
    }
}

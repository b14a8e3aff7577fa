//! The leader's watch for sessions that have gone silent.

use std::collections::BTreeMap;

use tickwire::time::Instant;

use super::ledger::Ledger;
use super::tree::Change;
use crate::SessionId;

/// Each session's count of touches, and when that was first seen. A new leader starts with none.
#[derive(Default)]
pub(super) struct Expiry(BTreeMap<SessionId, (u64, Instant)>);

impl Expiry {
    pub(super) fn sweep(&mut self, ledger: &mut Ledger, now: Instant) {
        self.0.retain(|session, _| ledger.head.sessions.contains_key(session));
        let mut silent = Vec::new();
        for (session, lease) in &ledger.head.sessions {
            let touches = ledger.seats.get(session).map_or(0, |seat| seat.touches);
            let seen = self.0.entry(*session).or_insert((touches, now));
            if seen.0 != touches {
                *seen = (touches, now);
            } else if now - seen.1 >= lease.timeout {
                silent.push(*session);
            }
        }
        silent.into_iter().for_each(|session| drop(ledger.commit(Change::Close(session))));
    }
}

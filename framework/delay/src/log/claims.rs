//! The consumers that wait for a task.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use tickwire::time::{Instant, wall_clock};
use tickwire::{Error, ErrorKind};

use super::ledger::Ledger;
use super::mailbox::Claim;
use crate::backend::QueueName;
use crate::task::{from_millis, whole_millis};

const MAX_WAITING: usize = 1 << 16;

/// Nothing announces a step of the wall clock, so a sleep until a due time lasts at most this long.
const CLOCK_CHECK: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Claims {
    /// For each queue, the longest waiting first.
    waiting: BTreeMap<QueueName, VecDeque<Claim>>,
    count: usize,
    /// The count at which cancelled claims are next looked for.
    prune_at: usize,
}

impl Claims {
    pub(super) fn add(&mut self, queue: QueueName, claim: Claim) {
        if self.count >= self.prune_at {
            self.waiting.retain(|_, claims| {
                claims.retain(|claim| !claim.completer.is_cancelled());
                !claims.is_empty()
            });
            self.count = self.waiting.values().map(VecDeque::len).sum();
            self.prune_at = (2 * self.count).clamp(16, MAX_WAITING);
        }
        if self.count == MAX_WAITING {
            let message = format!("{MAX_WAITING} claims are waiting already");
            claim.completer.fail(Error::new(ErrorKind::Overloaded, message));
            return;
        }
        self.count += 1;
        self.waiting.entry(queue).or_default().push_back(claim);
    }

    /// Hands out the tasks that are due, and says when to look again.
    ///
    /// An attempt is written before its task is handed out, so a task that kills its process uses
    /// them up. It is not synced: a power cut can at worst leave an attempt uncounted.
    pub(super) fn serve(&mut self, ledger: &mut Ledger) -> Instant {
        if self.waiting.is_empty() {
            return Instant::NEVER;
        }
        let (now, mut served, mut earliest) = (whole_millis(wall_clock()), Vec::new(), u64::MAX);
        self.waiting.retain(|queue, claims| {
            while let Some(due) = ledger.next_due(queue) {
                let Some(claim) =
                    claims.pop_front_if(|it| due <= now || it.completer.is_cancelled())
                else {
                    earliest = earliest.min(if claims.is_empty() { u64::MAX } else { due });
                    break;
                };
                self.count -= 1;
                if claim.completer.commit() {
                    served
                        .push((claim.completer, ledger.claim(queue, claim.max, claim.lease, now)));
                }
            }
            !claims.is_empty()
        });
        if !served.is_empty() {
            let written = ledger.log.write();
            for (completer, claimed) in served {
                completer.complete(written.clone().and(claimed));
            }
        }
        if earliest == u64::MAX {
            return Instant::NEVER;
        }
        let ahead = from_millis(earliest).duration_since(wall_clock()).unwrap_or_default();
        Instant::now() + ahead.min(CLOCK_CHECK)
    }

    pub(super) fn fail_all(&mut self, error: &Error) {
        for claim in std::mem::take(self).waiting.into_values().flatten() {
            claim.completer.fail(error.clone());
        }
    }
}

//! Shrinking the log: the tasks that are left in the oldest segment are written again at the end,
//! and the segment is deleted.
//!
//! A copy is an ordinary record that says what the index says, so a crash at any step changes no
//! task. Only the oldest segment ever goes, so no removal is dropped while its task's record is left.

use std::time::Duration;

use tickwire::time::{Backoff, Instant};
use tickwire::{Result, sometimes};

use super::index::Slot;
use super::ledger::Ledger;
use super::record::{Frame, Record, SYNCED_LEN, Stored};
use super::segments::{Place, Reserve, Segment};
use crate::State;

const AFTER_FAILURE: Backoff =
    Backoff::exponential(Duration::from_millis(100), Duration::from_secs(60));

/// A closing store reads at most this many segments' worth.
const SEGMENTS_AT_CLOSE: u64 = 2;

/// It works in short steps between batches, so that no task is late for it.
#[derive(Default)]
pub(super) struct Compactor {
    /// How far into the oldest segment no task is left.
    offset: u64,
    /// The garbage after the last step.
    garbage: u64,
    failures: u64,
    resume_at: Option<Instant>,
}

impl Compactor {
    /// When it wants its next step.
    pub(super) fn deadline(&self, ledger: &Ledger) -> Instant {
        match is_wanted(ledger, ledger.log.segment_size() / 4) {
            true => self.resume_at.unwrap_or(Instant::ORIGIN),
            false => Instant::NEVER,
        }
    }

    /// Takes a step, and a longer one the more garbage has come since the last, so as to keep up.
    pub(super) fn step(&mut self, ledger: &mut Ledger) {
        let (size, (_, garbage)) = (ledger.log.segment_size(), ledger.log.live_and_garbage());
        let budget = (2 * garbage.saturating_sub(self.garbage)).clamp(size / 256, size / 4);
        match self.advance(ledger, budget) {
            Ok(_) => (self.failures, self.resume_at) = (0, None),
            Err(error) => {
                sometimes!("the disk fails during compaction");
                tracing::warn!("the task log cannot be compacted for now: {error}");
                self.resume_at = AFTER_FAILURE.delay(self.failures).map(|it| Instant::now() + it);
                self.failures += 1;
            }
        }
        self.garbage = ledger.log.live_and_garbage().1;
    }

    /// Does a bounded amount before the store closes, or one that is only ever open for a moment
    /// would never shrink.
    pub(super) fn finish(&mut self, ledger: &mut Ledger) {
        let size = ledger.log.segment_size();
        let mut budget = SEGMENTS_AT_CLOSE * size;
        while budget > 0 && is_wanted(ledger, size / 256) {
            // The next opening goes on from here.
            let Ok(read) = self.advance(ledger, size / 4) else { return };
            budget = budget.saturating_sub(read);
        }
    }

    /// Takes one step, and says how many bytes it read.
    fn advance(&mut self, ledger: &mut Ledger, budget: u64) -> Result<u64> {
        match ledger.log.oldest() {
            None => ledger.log.rotate(0).map(|()| 0),
            Some((_, Segment { live: 0, .. })) => {
                sometimes!(
                    self.offset > 0,
                    "compaction deletes a segment after carrying its tasks"
                );
                self.offset = 0;
                ledger.log.drop_oldest().map(|()| 0)
            }
            Some((segment, oldest)) => self.carry_some(ledger, segment, oldest, budget),
        }
    }

    fn carry_some(
        &mut self,
        ledger: &mut Ledger,
        segment: u32,
        oldest: Segment,
        budget: u64,
    ) -> Result<u64> {
        let (start, log) = (self.offset, &mut ledger.log);
        let chunk = |len: u64| Place {
            segment,
            offset: start as u32,
            len: len.min(oldest.len - start) as u32,
        };
        let mut bytes = log.read(chunk(budget.max(SYNCED_LEN as u64)))?;
        if let Some(len) = Frame::stated_len(&bytes).filter(|len| *len > bytes.len()) {
            bytes = log.read(chunk(len as u64))?;
        }
        // On a full disk the reserve is worth spending only if that frees the segment.
        let reserve = if 2 * oldest.live <= log.room() { Reserve::Use } else { Reserve::Keep };
        let (salt, mut rest) = (log.salt(), &bytes[..]);
        while let Some(frame) = Frame::parse(salt, rest) {
            if let Some(Record::Task(task)) = frame.record() {
                let place = Place { segment, offset: self.offset as u32, len: frame.len() as u32 };
                carry(ledger, task, place, reserve)?;
            }
            self.offset += frame.len() as u64;
            rest = &rest[frame.len()..];
        }
        match self.offset - start {
            0 => Err(ledger.log.damaged_at(segment, start)),
            read => Ok(read),
        }
    }
}

/// Whether a segment is there for the taking, or over half of the log and `slack` bytes is garbage.
fn is_wanted(ledger: &Ledger, slack: u64) -> bool {
    let (live, garbage) = ledger.log.live_and_garbage();
    garbage > live.max(slack).max(8 * SYNCED_LEN as u64)
        || ledger.log.oldest().is_some_and(|(_, oldest)| oldest.live == 0)
}

/// Writes a task again, if the record at `place` is still its latest.
fn carry(ledger: &mut Ledger, task: Stored<'_>, place: Place, reserve: Reserve) -> Result<()> {
    let Some(tasks) = ledger.index.queues.get_mut(task.queue) else { return Ok(()) };
    let found = tasks.find_numbered(ledger.index.keys.of(task.id), task.standing.number);
    let Some(id) = found.filter(|id| tasks.get(*id).place == place) else { return Ok(()) };
    let slot = tasks.get(id);
    sometimes!(slot.state == State::Leased, "compaction carries a leased task");
    sometimes!(slot.state == State::Dead, "compaction carries a dead task");
    let reason = task.reason.filter(|_| slot.state == State::Dead);
    let copy = Record::Task(Stored { standing: slot.standing(), reason, ..task });
    let moved = ledger.log.append(&copy, reserve)?;
    ledger.log.forget(place);
    tasks.replace(id, Slot { place: moved, ..slot });
    Ok(())
}

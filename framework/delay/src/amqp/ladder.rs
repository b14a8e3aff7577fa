//! Delays with no plugin: a ladder of queues, whose times to live are powers of two.
//!
//! A routing key spells a delay in binary, lowest bit first, and ends with the queue. A message
//! enters at its highest bit. Each level's exchange sends it to that level's queue if its bit is set,
//! and otherwise straight to the level below, which is also where the queue sends what expires.
//!
//! ```text
//! 1.0.1.sms    level.02 ──▶ 400 ms ──▶ level.01 ──▶ level.00 ──▶ 100 ms ──▶ due ──▶ queue.sms
//! ```

use amq_protocol::types::FieldTable;
use tickwire::Result;

use super::declare;
use super::session::Session;
use super::table::{number, table, text};

/// The lowest level's delay, in milliseconds.
const STEP: u64 = 100;

/// They hold up to 621 days. A task with longer to go comes out early, and is sent round again.
const LEVELS: u32 = 29;

pub(super) struct Ladder {
    pub(super) prefix: String,
}

/// The level at which a delay of at least a millisecond enters, and its routing key.
pub(super) fn spell(delay: u64, word: &str) -> (u32, String) {
    let steps = delay.div_ceil(STEP).min((1 << LEVELS) - 1);
    let level = steps.ilog2();
    let bits = (0..=level).map(|bit| if steps >> bit & 1 == 1 { "1." } else { "0." });
    (level, bits.chain([word]).collect())
}

impl Ladder {
    /// The name of a level's exchange, and of its queue.
    pub(super) fn level(&self, level: u32) -> String {
        format!("{}.level.{level:02}", self.prefix)
    }

    fn bottom(&self) -> String {
        format!("{}.due", self.prefix)
    }

    pub(super) async fn declare_queue(
        &self,
        session: &mut Session,
        queue: &str,
        word: &str,
    ) -> Result<()> {
        let arguments = table([("alternate-exchange", text(&self.unroutable()))]);
        session.write(declare::exchange(&self.bottom(), "topic", arguments, true))?;
        declare::task_queue(session, queue).await?;
        declare::bind_queue(session, &self.bottom(), &format!("#.{word}"), queue).await
    }

    /// Where a task goes whose queue has been deleted. With nowhere to go it would stay in its
    /// level, and a few dozen such would stop that level for every queue.
    fn unroutable(&self) -> String {
        format!("{}.unroutable", self.prefix)
    }

    /// The levels below must be there.
    pub(super) async fn declare_level(&self, session: &mut Session, level: u32) -> Result<()> {
        if level == 0 {
            let name = self.unroutable();
            session.write(declare::exchange(&name, "fanout", FieldTable::default(), true))?;
            declare::task_queue(session, &name).await?;
            declare::bind_queue(session, &name, "", &name).await?;
        }
        let name = self.level(level);
        let below = level.checked_sub(1).map_or_else(|| self.bottom(), |below| self.level(below));
        let pattern = |bit| format!("{}{bit}.#", "*.".repeat(level as usize));
        let arguments = [
            ("x-message-ttl", number(STEP << level)),
            ("x-dead-letter-exchange", text(&below)),
            ("x-dead-letter-strategy", text("at-least-once")),
        ];
        session.write(declare::exchange(&name, "topic", FieldTable::default(), true))?;
        declare::bind_exchange(session, &name, &pattern(0), &below)?;
        declare::quorum_queue(session, &name, arguments).await?;
        declare::bind_queue(session, &name, &pattern(1), &name).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_delay_is_rounded_up_and_spelled_from_its_lowest_bit() {
        assert_eq!(spell(1, "q"), (0, "1.q".into()));
        assert_eq!(spell(100, "q"), (0, "1.q".into()));
        assert_eq!(spell(101, "q"), (1, "0.1.q".into()));
        assert_eq!(spell(3000, "q"), (4, "0.1.1.1.1.q".into()));
        assert_eq!(spell(u64::MAX, "q"), (28, "1.".repeat(29) + "q"));
    }
}

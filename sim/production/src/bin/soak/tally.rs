//! What the clients have seen.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use tickwire::sync::Mutex;
use tickwire::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Count {
    PromptReplies,
    SlowReplies,
    FullHandshakes,
    ResumedHandshakes,
    PlainConnections,
    OrderlyCloses,
    Resets,
    StallsCutOff,
}

#[derive(Default)]
pub(crate) struct Tally(Mutex<Seen>);

#[derive(Default)]
struct Seen {
    counts: BTreeMap<Count, u64>,
    /// How many replies took each number of milliseconds, rounded up.
    waits: BTreeMap<u128, u64>,
    first_fault: Option<Error>,
}

impl Tally {
    pub(crate) fn add(&self, count: Count) {
        *self.0.lock().counts.entry(count).or_default() += 1;
    }

    pub(crate) fn add_reply(&self, wait: Option<Duration>) {
        self.add(Count::PromptReplies);
        if let Some(wait) = wait {
            *self.0.lock().waits.entry(wait.as_micros().div_ceil(1000)).or_default() += 1;
        }
    }

    pub(crate) fn fault(&self, error: Error) {
        self.0.lock().first_fault.get_or_insert(error);
    }

    pub(crate) fn prompt_replies(&self) -> u64 {
        self.0.lock().counts.get(&Count::PromptReplies).copied().unwrap_or(0)
    }

    pub(crate) fn check(&self) -> Result<()> {
        self.0.lock().first_fault.clone().map_or(Ok(()), Err)
    }

    /// Also fails if something that the soak is for has never happened.
    pub(crate) fn check_complete(&self) -> Result<()> {
        use Count::{
            FullHandshakes, OrderlyCloses, PromptReplies, Resets, SlowReplies, StallsCutOff,
        };
        self.check()?;
        let wanted =
            [PromptReplies, SlowReplies, FullHandshakes, OrderlyCloses, Resets, StallsCutOff];
        match wanted.iter().find(|count| !self.0.lock().counts.contains_key(count)) {
            Some(count) => Err(Error::other(format!("there were no {count:?}"))),
            None => Ok(()),
        }
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Seen { counts, waits, .. } = &*self.0.lock();
        for (what, count) in counts {
            writeln!(f, "{count:9} {what:?}")?;
        }
        let total: u64 = waits.values().sum();
        let within = |percent| {
            let mut so_far = 0;
            let reaches = |(_, count): &(&u128, &u64)| {
                so_far += **count;
                so_far * 100 >= total * percent
            };
            waits.iter().find(reaches).map_or(0, |(wait, _)| *wait)
        };
        let (half, most, all) = (within(50), within(99), within(100));
        writeln!(
            f,
            "prompt replies: half within {half} ms, 99% within {most} ms, all within {all} ms"
        )
    }
}

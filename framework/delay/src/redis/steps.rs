//! Each operation as a step of the script: its fields, and what its outcome means.

use std::time::{Duration, UNIX_EPOCH};

use tickwire::bytes::Bytes;
use tickwire::time::Instant;
use tickwire::{Error, ErrorKind, Result};

use super::connection::unexpected;
use super::resp::Words;
use super::script::{Answer, token_text};
use crate::backend::{Claimed, Settlement};
use crate::remote::Call;
use crate::{Cursor, Due, Page, Put, Refusal, Requeued, State, Stats, Task};

/// The most items and bytes in one call, and as many again for steps that overtake. The server does
/// nothing else while it runs one.
pub(super) const MAX_ITEMS: usize = 1000;
pub(super) const MAX_BYTES: usize = 4 << 20;

pub(super) struct Step {
    pub(super) name: &'static str,
    pub(super) items: usize,
    pub(super) fields: Words,
    pub(super) since: Instant,
    /// Answers the caller, or else gives the step that carries on.
    pub(super) then: Box<dyn FnOnce(Result<Answer>) -> Option<Step> + Send>,
}

impl Step {
    /// Whether its outcome is a verdict for each item, so that it can join others of its name.
    pub(super) fn gives_verdicts(&self) -> bool {
        !matches!(self.name, "list" | "stats" | "sweep")
    }

    pub(super) fn is_about_a_lease(&self) -> bool {
        matches!(self.name, "renew" | "ack" | "retry" | "release" | "bury")
    }

    fn new<T: Send + 'static>(
        name: &'static str,
        fields: Words,
        call: Call<T>,
        read: impl FnOnce(Answer) -> Result<T> + Send + 'static,
    ) -> Self {
        let since = call.since;
        let then = Box::new(|answer: Result<Answer>| {
            call.answer(answer.and_then(read));
            None
        });
        Self { name, items: 1, fields, since, then }
    }

    pub(super) fn put(task: Task, call: Call<Put>) -> Self {
        let mut fields = Words::default();
        fields.word(&task.id).number(due_field(task.due)).word(&task.body);
        Self::new("put", fields, call, |answer| put_verdict(task.id, answer.outcome[0]))
    }

    /// Puts as many of `tasks` as fit a call, and carries on with the rest.
    pub(super) fn put_all(
        mut tasks: std::vec::IntoIter<Task>,
        mut puts: Vec<Put>,
        call: Call<Vec<Put>>,
    ) -> Self {
        let (mut fields, mut ids) = (Words::default(), Vec::new());
        while ids.len() < MAX_ITEMS
            && fields.size() < MAX_BYTES
            && let Some(task) = tasks.next()
        {
            fields.word(&task.id).number(due_field(task.due)).word(&task.body);
            ids.push(task.id);
        }
        let (items, since) = (ids.len(), call.since);
        let then = Box::new(move |answer: Result<Answer>| {
            let noted = answer.and_then(|answer| {
                let mut verdicts = ids.into_iter().zip(answer.outcome);
                verdicts.try_for_each(|(id, verdict)| {
                    put_verdict(id, verdict).map(|put| puts.push(put))
                })
            });
            if noted.is_ok() && tasks.len() > 0 {
                return Some(Self::put_all(tasks, puts, call));
            }
            call.answer(noted.map(|()| puts));
            None
        });
        Self { name: "put", items, fields, since, then }
    }

    pub(super) fn renew(task: &Claimed, lease: Duration, call: Call<()>) -> Self {
        let mut fields = lease_fields(task);
        fields.number(whole_millis_up(lease));
        Self::new("renew", fields, call, lease_verdict)
    }

    pub(super) fn settle(task: &Claimed, how: &Settlement, call: Call<()>) -> Self {
        let mut fields = lease_fields(task);
        let (name, _) = match how {
            Settlement::Ack => ("ack", &mut fields),
            Settlement::Retry(due) => ("retry", fields.number(due_field(*due))),
            Settlement::Release => ("release", fields.word("")),
            Settlement::Bury(reason) => ("bury", fields.word(reason)),
        };
        Self::new(name, fields, call, lease_verdict)
    }

    /// Releases a task that nobody was handed. If that fails, its lease runs out.
    pub(super) fn give_back(task: &Claimed) -> Self {
        let mut fields = lease_fields(task);
        fields.word("");
        Self { name: "release", items: 1, fields, since: Instant::now(), then: Box::new(|_| None) }
    }

    pub(super) fn cancel(id: &str, call: Call<bool>) -> Self {
        Self::new("cancel", Words::of([id]), call, |answer| Ok(answer.outcome == "y"))
    }

    pub(super) fn reschedule(id: &str, due: Due, call: Call<bool>) -> Self {
        let fields = Words::of([id, &due_field(due).to_string()]);
        Self::new("reschedule", fields, call, |answer| Ok(answer.outcome == "y"))
    }

    pub(super) fn list(state: State, after: Option<Cursor>, max: usize, call: Call<Page>) -> Self {
        let mut fields = Words::of([match state {
            State::Waiting => "waiting",
            State::Leased => "leased",
            State::Dead => "dead",
        }]);
        fields.word(after.map(|cursor| cursor.0).unwrap_or_default()).number(max);
        Self::new("list", fields, call, |Answer { outcome, tasks }| {
            Ok(Page { tasks, next: (!outcome.is_empty()).then_some(Cursor(outcome)) })
        })
    }

    pub(super) fn stats(call: Call<Stats>) -> Self {
        Self::new("stats", Words::default(), call, |answer| {
            let [delayed, due, leased, dead] = four_numbers(&answer.outcome)?;
            Ok(Stats { delayed: Some(delayed), due, leased: Some(leased), dead })
        })
    }
}

/// A requeue or a discard, which goes through the dead tasks a call at a time.
pub(super) struct Sweep {
    action: &'static str,
    /// Empty for all.
    id: String,
    from: u64,
    to: u64,
    counts: Requeued,
}

impl Sweep {
    pub(super) fn new(action: &'static str, id: Option<&str>) -> Self {
        Self {
            action,
            id: id.unwrap_or_default().into(),
            from: 0,
            to: 0,
            counts: Requeued::default(),
        }
    }

    pub(super) fn step(mut self, call: Call<Requeued>) -> Step {
        let mut fields = Words::of([self.action, &self.id]);
        fields.number(self.from).number(self.to);
        let since = call.since;
        let then = Box::new(move |answer: Result<Answer>| {
            match answer.and_then(|answer| self.advance(&answer.outcome)) {
                Ok(()) if self.from < self.to => return Some(self.step(call)),
                result => call.answer(result.map(|()| self.counts)),
            }
            None
        });
        Step { name: "sweep", items: 1, fields, since, then }
    }

    fn advance(&mut self, outcome: &Bytes) -> Result<()> {
        let [done, blocked, from, to] = four_numbers(outcome)?;
        if from <= self.from && from < to {
            return Err(unexpected());
        }
        self.counts.requeued = self.counts.requeued.saturating_add(done);
        self.counts.blocked = self.counts.blocked.saturating_add(blocked);
        (self.from, self.to) = (from, to);
        Ok(())
    }
}

pub(super) fn whole_millis_up(duration: Duration) -> i64 {
    duration.as_nanos().div_ceil(1_000_000) as i64
}

/// A time of day, or else a delay that the server adds to its own clock.
fn due_field(due: Due) -> i64 {
    match due {
        Due::After(delay) => -1 - whole_millis_up(delay),
        Due::At(_) => due.millis(UNIX_EPOCH) as i64,
    }
}

fn lease_fields(task: &Claimed) -> Words {
    Words::of([&task.id, &token_text(task.token)])
}

fn put_verdict(id: String, verdict: u8) -> Result<Put> {
    match verdict {
        b'y' | b'n' => Ok(Put { id, is_duplicate: verdict == b'n' }),
        b'f' => Err(Error::new(ErrorKind::Overloaded, "Redis is out of memory (maxmemory)")),
        _ => Err(unexpected()),
    }
}

fn lease_verdict(answer: Answer) -> Result<()> {
    match &answer.outcome[..] {
        b"y" => Ok(()),
        b"n" => Err(Refusal::StaleLease.into()),
        _ => Err(unexpected()),
    }
}

fn four_numbers(outcome: &[u8]) -> Result<[u64; 4]> {
    let numbers = String::from_utf8_lossy(outcome).split(' ').map(str::parse).collect();
    let numbers: Vec<u64> = Result::ok(numbers).ok_or_else(unexpected)?;
    numbers.try_into().map_err(|_| unexpected())
}

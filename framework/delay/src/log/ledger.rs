//! The operations on tasks. Each appends its record first, and changes the index only if that
//! worked, so the index is always what a replay of the log would give.

use std::time::{Duration, SystemTime};

use tickwire::bytes::{Buf, Bytes};
use tickwire::time::{Instant, wall_clock};
use tickwire::{Result, sometimes};

use super::index::{Index, Rank, Slot, SlotId, Tasks};
use super::leases::Leases;
use super::record::{Record, Standing, Stored};
use super::segments::{Log, Reserve};
use crate::backend::{Claimed, QueueName, Settlement};
use crate::limits::invalid;
use crate::task::{from_millis, whole_millis};
use crate::{Cursor, Due, Listed, Page, Put, Refusal, Requeued, State, Stats, Task};

/// A claim or a page ends once its bodies come to this many bytes.
const MAX_BYTES_READ: usize = 16 << 20;

pub(super) struct Ledger {
    pub(super) log: Log,
    pub(super) index: Index,
    pub(super) leases: Leases,
}

/// One queue that has tasks, and the means to change them.
struct Book<'a> {
    log: &'a mut Log,
    tasks: &'a mut Tasks,
    leases: &'a mut Leases,
}

impl Ledger {
    pub(super) fn put(&mut self, queue: &QueueName, task: Task, now: SystemTime) -> Result<Put> {
        let key = self.index.keys.of(&task.id);
        let tasks = self.index.queues.get_mut(queue);
        let is_duplicate = tasks.as_ref().is_some_and(|tasks| tasks.find(key).is_some());
        if !is_duplicate {
            let (number, due) = (self.log.next_number(), task.due.millis(now));
            let standing = Standing { number, due, attempts: 0 };
            let stored = Stored { standing, queue, id: &task.id, reason: None, body: &task.body };
            let slot =
                Slot::new(key, &stored, self.log.append(&Record::Task(stored), Reserve::Keep)?);
            match tasks {
                Some(tasks) => tasks.insert(slot),
                None => self.index.queues.entry(queue.clone()).or_default().insert(slot),
            }
        }
        Ok(Put { id: task.id, is_duplicate })
    }

    /// When the first of a queue's waiting tasks is due.
    pub(super) fn next_due(&self, queue: &str) -> Option<u64> {
        Some(self.index.queues.get(queue)?.earliest()?.due)
    }

    /// Leases up to `max` of the tasks that are due by `now`. It fails only if it has none.
    pub(super) fn claim(
        &mut self,
        queue: &QueueName,
        max: usize,
        lease: Duration,
        now: u64,
    ) -> Result<Vec<Claimed>> {
        self.with(queue, |book| {
            let (mut claimed, mut bytes) = (Vec::new(), 0);
            let end = Instant::now() + lease;
            while claimed.len() < max
                && bytes < MAX_BYTES_READ
                && let Some(first) = book.tasks.earliest().filter(|first| first.due <= now)
            {
                match book.lease(queue, first.slot, end) {
                    Ok(task) => bytes += claimed.push_mut(task).body.len(),
                    Err(error) if claimed.is_empty() => return Err(error),
                    Err(_) => break,
                }
            }
            Ok(claimed)
        })
    }

    pub(super) fn renew(&mut self, token: u128, lease: Duration) -> Result<()> {
        match self.leases.extend(token, Instant::now() + lease) {
            true => Ok(()),
            false => Err(Refusal::StaleLease.into()),
        }
    }

    pub(super) fn settle(&mut self, token: u128, how: Settlement) -> Result<()> {
        let lease = self.leases.get(token).ok_or(Refusal::StaleLease)?;
        let (queue, id) = (lease.queue.clone(), lease.slot);
        self.with(&queue, |book| {
            let standing = book.tasks.get(id).standing();
            match how {
                Settlement::Ack => book.remove(id),
                Settlement::Retry(due) => {
                    book.update(id, Standing { due: due.millis(wall_clock()), ..standing })
                }
                Settlement::Release => {
                    book.update(id, Standing { attempts: standing.attempts - 1, ..standing })
                }
                Settlement::Bury(reason) => book.bury(id, &reason),
            }
        })
    }

    /// Has the tasks whose leases have run out wait again. The log has them so already.
    pub(super) fn expire_leases(&mut self, now: Instant) {
        while let Some(lease) = self.leases.pop_expired(now) {
            sometimes!("a lease on the embedded log runs out");
            if let Some(tasks) = self.index.queues.get_mut(&lease.queue) {
                tasks.replace(lease.slot, Slot { state: State::Waiting, ..tasks.get(lease.slot) });
            }
        }
    }

    pub(super) fn cancel(&mut self, queue: &str, id: &str) -> Result<bool> {
        let key = self.index.keys.of(id);
        self.with(queue, |book| {
            let Some(id) = book.tasks.find(key) else { return Ok(false) };
            book.remove(id).map(|()| true)
        })
    }

    pub(super) fn reschedule(&mut self, queue: &str, id: &str, due: Due) -> Result<bool> {
        let (key, due) = (self.index.keys.of(id), due.millis(wall_clock()));
        self.with(queue, |book| {
            let Some(id) = book.tasks.find(key) else { return Ok(false) };
            book.update(id, Standing { due, ..book.tasks.get(id).standing() }).map(|()| true)
        })
    }

    pub(super) fn requeue(&mut self, queue: &str, id: Option<&str>) -> Result<Requeued> {
        let (key, due) = (id.map(|id| self.index.keys.of(id)), whole_millis(wall_clock()));
        self.with(queue, |book| {
            let mut outcome = Requeued::default();
            for id in book.tasks.find_dead(key) {
                let Slot { key, number, .. } = book.tasks.get(id);
                if book.tasks.find(key).is_some() {
                    outcome.blocked += 1;
                } else {
                    book.update(id, Standing { number, due, attempts: 0 })?;
                    outcome.requeued += 1;
                }
            }
            Ok(outcome)
        })
    }

    pub(super) fn discard(&mut self, queue: &str, id: Option<&str>) -> Result<u64> {
        let key = id.map(|id| self.index.keys.of(id));
        self.with(queue, |book| {
            let dead = book.tasks.find_dead(key);
            dead.iter().try_for_each(|id| book.remove(*id)).map(|()| dead.len() as u64)
        })
    }

    pub(super) fn list(
        &mut self,
        queue: &str,
        state: State,
        after: Option<&Cursor>,
        max: usize,
    ) -> Result<Page> {
        let after = after.map(read_cursor).transpose()?;
        self.with(queue, |book| {
            let (mut page, mut bytes) = (Page::default(), 0);
            let mut ranks = book.tasks.in_order(state, after).peekable();
            while let Some(rank) = ranks.next() {
                let Slot { number, due, attempts, place, .. } = book.tasks.get(rank.slot);
                let listed = book.log.fetch(number, place, |_, fetched| {
                    let reason = fetched.task.reason.filter(|_| state == State::Dead);
                    let (id, reason) = (fetched.task.id.into(), reason.map(String::from));
                    Ok(Listed { id, body: fetched.body, due: from_millis(due), attempts, reason })
                })?;
                bytes += page.tasks.push_mut(listed).body.len();
                if page.tasks.len() == max || bytes >= MAX_BYTES_READ {
                    page.next = ranks.peek().map(|_| write_cursor(rank));
                    break;
                }
            }
            Ok(page)
        })
    }

    pub(super) fn stats(&self, queue: &str) -> Stats {
        let (none, now) = (Tasks::default(), whole_millis(wall_clock()));
        let tasks = self.index.queues.get(queue).unwrap_or(&none);
        let due =
            tasks.in_order(State::Waiting, None).take_while(|it| it.due <= now).count() as u64;
        Stats {
            delayed: Some(tasks.count(State::Waiting) - due),
            due,
            leased: Some(tasks.count(State::Leased)),
            dead: tasks.count(State::Dead),
        }
    }

    /// Runs `operation` on a queue. For one with no task, the answer is the default.
    fn with<T: Default>(
        &mut self,
        queue: &str,
        operation: impl FnOnce(&mut Book<'_>) -> Result<T>,
    ) -> Result<T> {
        let Some(tasks) = self.index.queues.get_mut(queue) else { return Ok(T::default()) };
        let result = operation(&mut Book { log: &mut self.log, tasks, leases: &mut self.leases });
        if tasks.is_empty() {
            self.index.queues.remove(queue);
        }
        result
    }
}

impl Book<'_> {
    fn lease(&mut self, queue: &QueueName, id: SlotId, end: Instant) -> Result<Claimed> {
        let slot = self.tasks.get(id);
        let slot = Slot { attempts: slot.attempts.saturating_add(1), state: State::Leased, ..slot };
        let (name, body) = self
            .log
            .fetch(slot.number, slot.place, |_, it| Ok((it.task.id.to_owned(), it.body)))?;
        self.log.append(&Record::Update(slot.standing()), Reserve::Use)?;
        self.tasks.replace(id, slot);
        let token = self.leases.grant(queue.clone(), id, slot.number, end);
        Ok(Claimed { id: name, body, attempt: slot.attempts, due: from_millis(slot.due), token })
    }

    fn update(&mut self, id: SlotId, standing: Standing) -> Result<()> {
        self.log.append(&Record::Update(standing), Reserve::Use)?;
        let mut slot = self.tasks.get(id);
        slot.update(standing);
        self.leases.end(slot.number);
        self.tasks.replace(id, slot);
        Ok(())
    }

    fn bury(&mut self, id: SlotId, reason: &str) -> Result<()> {
        let slot = self.tasks.get(id);
        let place = self.log.fetch(slot.number, slot.place, |log, fetched| {
            let dead = Stored { standing: slot.standing(), reason: Some(reason), ..fetched.task };
            log.append(&Record::Task(dead), Reserve::Use)
        })?;
        self.log.forget(slot.place);
        self.leases.end(slot.number);
        self.tasks.replace(id, Slot { place, state: State::Dead, ..slot });
        Ok(())
    }

    fn remove(&mut self, id: SlotId) -> Result<()> {
        let slot = self.tasks.get(id);
        self.log.append(&Record::Remove(slot.number), Reserve::Use)?;
        self.log.forget(slot.place);
        self.leases.end(slot.number);
        self.tasks.remove(id);
        Ok(())
    }
}

fn write_cursor(rank: Rank) -> Cursor {
    Cursor(Bytes::from([rank.due, rank.number].map(u64::to_le_bytes).concat()))
}

fn read_cursor(cursor: &Cursor) -> Result<Rank> {
    let mut bytes = &cursor.0[..];
    if bytes.len() != 16 {
        return Err(invalid("the cursor is from another kind of store"));
    }
    Ok(Rank { due: bytes.get_u64_le(), number: bytes.get_u64_le(), slot: SlotId::MAX })
}

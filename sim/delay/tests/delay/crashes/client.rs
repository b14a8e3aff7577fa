//! One queue's only user, who does a bit of everything and checks each answer against the oracle.

use std::collections::BTreeMap;
use std::io;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use tickwire::time::wall_clock;
use tickwire::{Error, ErrorKind, Promise, Result, sometimes, thread};
use tickwire_delay::{Delivery, Queue, Refusal, State, Task};
use tickwire_sim::Sim;
use tickwire_suite::{ms, secs};

use super::Shared;
use super::oracle::{Holding, Pending};

/// Few, so that they are used again and again.
const IDS: [&str; 10] = ["a", "b", "c", "d", "e", "f", "g", "h", "i", "j"];

pub(super) struct Client {
    sim: Sim,
    queue: Queue,
    oracle: Shared,
    /// By id. Some have gone stale.
    leases: BTreeMap<String, Delivery>,
}

/// A change that is on its way. The promise says whether it was made.
struct Asked {
    id: &'static str,
    made: Promise<bool>,
    /// What it must say, unless that depends on a lease.
    expected: Option<bool>,
}

impl Client {
    pub(super) fn new(sim: Sim, queue: Queue, oracle: Shared) -> Self {
        Self { sim, queue, oracle, leases: BTreeMap::new() }
    }

    /// Works for a while, or until the store stops.
    pub(super) fn work(mut self) -> Result<()> {
        let mut is_sure = false;
        for _ in 0..self.sim.random(1..40) {
            let round = if is_sure { self.round() } else { self.audit() };
            is_sure = round.is_ok();
            if let Err(error) = round {
                expect_disk_fault(&error);
                if error.kind() == ErrorKind::Closed {
                    break;
                }
                thread::sleep(ms(10));
            }
        }
        Ok(())
    }

    /// Has every task delivered, the dead ones too.
    pub(super) fn drain(mut self) -> Result<()> {
        self.audit()?;
        loop {
            let (pending, dead) = IDS.map(|id| self.holding(id)).iter().fold((0, 0), |sum, it| {
                (sum.0 + usize::from(it.pending.is_some()), sum.1 + it.dead.len())
            });
            let asked = if pending > 0 {
                self.claim(IDS.len(), secs(60), secs(3600))?;
                assert!(!self.leases.is_empty(), "{pending} tasks never came");
                let held = IDS.into_iter().filter_map(|id| Some((id, self.leases.remove(id)?)));
                let held: Vec<_> = held.collect();
                held.into_iter().map(|(id, task)| self.settle(id, &task, 0)).collect()
            } else if dead > 0 {
                IDS.map(|id| self.requeue(id)).into()
            } else {
                return Ok(());
            };
            self.conclude(asked)?;
        }
    }

    fn round(&mut self) -> Result<()> {
        let mut asked = Vec::new();
        for id in IDS {
            if self.sim.chance(0.3) {
                asked.push(self.ask(id));
            }
        }
        self.conclude(asked)?;
        let (max, lease) = (self.sim.random(1..5) as usize, ms(self.sim.random(10..500)));
        self.claim(max, lease, ms(self.sim.random(0..10)))
    }

    fn ask(&mut self, id: &'static str) -> Asked {
        let (mut after, due) = (self.holding(id), self.draw_due());
        let was_pending = after.pending.is_some();
        if self.sim.chance(0.8)
            && let Some(task) = self.leases.remove(id)
        {
            return self.settle(id, &task, self.sim.random(0..6));
        }
        let (made, expected) = match self.sim.random(0..10) {
            0 => {
                after.pending = None;
                self.intend(id, after);
                (self.queue.cancel(id), was_pending)
            }
            1 => {
                after.pending.iter_mut().for_each(|task| task.due = Some(due));
                self.intend(id, after);
                (self.queue.reschedule(id, due), was_pending)
            }
            2 => return self.requeue(id),
            // With more, a crash could keep a part of the change.
            3 if after.dead.len() == 1 => {
                after.dead.clear();
                self.intend(id, after);
                (self.queue.discard(id).map(|count| count == 1), true)
            }
            _ => {
                let padding = self.sim.random(0..if self.sim.chance(0.1) { 1500 } else { 30 });
                let body = self.oracle.lock().fresh_body(padding as usize);
                let task = Task::new(body.clone()).id(id).due(due);
                after.pending.get_or_insert(Pending { body, due: Some(due), attempts: 0 });
                self.intend(id, after);
                (self.queue.put(task).map(|put| !put.is_duplicate), !was_pending)
            }
        };
        Asked { id, made, expected: Some(expected) }
    }

    fn requeue(&self, id: &'static str) -> Asked {
        let mut after = self.holding(id);
        let is_possible = after.pending.is_none() && !after.dead.is_empty();
        if is_possible {
            after.pending = Some(Pending { body: after.dead.remove(0), due: None, attempts: 0 });
        }
        self.intend(id, after);
        let made = self.queue.requeue(id).map(|outcome| outcome.requeued == 1);
        Asked { id, made, expected: Some(is_possible) }
    }

    fn settle(&self, id: &'static str, task: &Delivery, how: u64) -> Asked {
        let (mut after, due, body) = (self.holding(id), self.draw_due(), task.body().clone());
        let is_gone = after.pending.take_if(|pending| pending.body == body).is_none();
        match how {
            _ if is_gone => {}
            3 => after.pending = Some(Pending { body, due: Some(due), attempts: task.attempt() }),
            4 => {
                let (due, attempts) = (Some(task.due()), task.attempt() - 1);
                after.pending = Some(Pending { body, due, attempts });
            }
            5 => {
                after.dead.push(body);
                after.dead.sort();
            }
            _ => {}
        }
        self.intend(id, after);
        let settled = match how {
            3 => task.retry(due),
            4 => task.release(),
            5 => task.bury("on purpose"),
            _ => task.ack(),
        };
        let made = settled.map_result(|settled| match settled {
            Err(error) if Refusal::of(&error) == Some(Refusal::StaleLease) => Ok(false),
            settled => settled.map(|()| true),
        });
        Asked { id, made, expected: is_gone.then_some(false) }
    }

    fn conclude(&self, asked: Vec<Asked>) -> Result<()> {
        let mut outcome = Ok(());
        for Asked { id, made, expected } in asked {
            match made.wait() {
                Ok(made) => {
                    assert!(expected.is_none_or(|it| it == made), "the wrong answer about {id}");
                    self.oracle.lock().conclude(self.queue.name(), id, made);
                }
                Err(error) => outcome = Err(error).inspect_err(expect_disk_fault),
            }
        }
        outcome
    }

    fn claim(&mut self, max: usize, lease: Duration, patience: Duration) -> Result<()> {
        let stepped_before = self.oracle.lock().stepped_back;
        for task in self.queue.claim_within(max, lease, patience).wait()? {
            // The clock may have stepped back since the store looked at it.
            let (now, stepped) = (wall_clock(), self.oracle.lock().stepped_back - stepped_before);
            assert!(task.due() <= now + stepped, "{task:?} is early");
            let (body, due) = (task.body().clone(), Some(task.due()));
            let found = Pending { body, due, attempts: task.attempt() - 1 };
            let expected = self.holding(task.id()).pending;
            let is_expected = expected.as_ref().is_some_and(|expected| expected.admits(&found));
            assert!(is_expected, "{task:?} came as {found:?}, but should be {expected:?}");
            sometimes!(task.attempt() > 2, "a task is delivered a third time");
            self.leases.insert(task.id().into(), task);
        }
        Ok(())
    }

    /// Compares all that the store holds with the oracle.
    fn audit(&self) -> Result<()> {
        let mut found = BTreeMap::from(IDS.map(|id| (id.to_owned(), Holding::default())));
        // A lease can run out between two listings, so the leased come first and may show twice.
        for state in [State::Leased, State::Waiting, State::Dead] {
            for task in self.queue.list(state, None, 10_000).wait()?.tasks {
                let (holding, body) = (found.get_mut(&task.id).unwrap(), task.body);
                if state == State::Dead {
                    assert_eq!(task.reason.as_deref(), Some("on purpose"));
                    holding.dead.push(body);
                    holding.dead.sort();
                } else {
                    let (due, attempts) = (Some(task.due), task.attempts);
                    holding.pending = Some(Pending { body, due, attempts });
                }
            }
        }
        for (id, holding) in found {
            self.oracle.lock().audit(self.queue.name(), &id, holding);
        }
        Ok(())
    }

    /// A whole millisecond: mostly soon, and sometimes far enough off to be carried many times.
    fn draw_due(&self) -> SystemTime {
        let now = wall_clock().duration_since(UNIX_EPOCH).unwrap().as_millis() as u64;
        UNIX_EPOCH + ms(now + self.sim.random(0..if self.sim.chance(0.1) { 5000 } else { 60 }))
    }

    fn holding(&self, id: &str) -> Holding {
        self.oracle.lock().holding(self.queue.name(), id)
    }

    fn intend(&self, id: &str, after: Holding) {
        self.oracle.lock().intend(self.queue.name(), id, after);
    }
}

/// No fault here may pass for damage, leave the directory locked, or go unanswered.
pub(super) fn expect_disk_fault(error: &Error) {
    let is_fault = match error.kind() {
        ErrorKind::Io(io::ErrorKind::UnexpectedEof) => false,
        ErrorKind::Io(_) | ErrorKind::Closed => error.to_string().contains("os error"),
        _ => false,
    };
    assert!(is_fault, "{error:?}");
}

//! One thread of a worker: claim, handle, settle.

use std::collections::VecDeque;
use std::sync::Arc;

use tickwire::time::Backoff;
use tickwire::{ErrorKind, Promise, Result, sometimes, thread};

use super::crew::Member;
use super::{Outcome, WorkerBuilder};
use crate::{Delivery, Due};

/// A thread goes on to its next task while at most this many settlements are on their way.
const MAX_UNSETTLED: usize = 256;

pub(super) type Handler = dyn Fn(&Delivery) -> Result<Outcome> + Send + Sync;

pub(super) struct Shift {
    settings: WorkerBuilder,
    handler: Arc<Handler>,
    settling: VecDeque<Promise<()>>,
    // Last, so that a worker that has stopped holds neither its store nor its handler.
    member: Member,
}

impl Shift {
    pub(super) fn new(settings: WorkerBuilder, member: Member, handler: Arc<Handler>) -> Self {
        Self { settings, handler, settling: VecDeque::new(), member }
    }

    pub(super) fn run(mut self) {
        let mut failures = 0;
        while !self.member.crew.is_stopping() {
            match self.claim() {
                Ok(tasks) => {
                    failures = 0;
                    self.work_through(tasks);
                }
                Err(error) if error.kind() == ErrorKind::Cancelled => {}
                Err(error) if matches!(error.kind(), ErrorKind::Closed | ErrorKind::Shutdown) => {
                    self.member.crew.stop(Err(error));
                }
                Err(error) => {
                    tracing::warn!("cannot claim from {:?}: {error}", self.settings.queue.name());
                    self.member.crew.rest(Backoff::default().delay(failures).unwrap_or_default());
                    failures += 1;
                }
            }
        }
        self.await_settlements(0);
    }

    fn claim(&self) -> Result<Vec<Arc<Delivery>>> {
        let WorkerBuilder { queue, batch, lease, .. } = &self.settings;
        let claim = queue.store.backend().claim(&queue.name, *batch, *lease);
        let claimed = self.member.await_claim(claim)?.into_iter();
        Ok(claimed.map(|task| Arc::new(Delivery { queue: queue.clone(), task })).collect())
    }

    fn work_through(&mut self, tasks: Vec<Arc<Delivery>>) {
        self.member.hold(&tasks);
        for task in tasks {
            let settled = if self.member.crew.is_stopping() {
                sometimes!("a worker that is stopping gives a task back");
                task.release()
            } else {
                match self.handle(&task) {
                    Outcome::Done => task.ack(),
                    Outcome::Retry(due) => task.retry(due),
                    Outcome::Dead(reason) => {
                        tracing::error!("{} is dead: {reason}", describe(&task));
                        task.bury(reason)
                    }
                }
            };
            self.member.let_go();
            let name = describe(&task);
            settled.listen(move |settled| {
                if let Err(error) = settled {
                    tracing::warn!("the outcome of {name} was not kept: {error}");
                }
            });
            self.settling.push_back(settled);
            self.await_settlements(MAX_UNSETTLED);
        }
    }

    fn handle(&self, task: &Delivery) -> Outcome {
        let WorkerBuilder { max_attempts, backoff, .. } = self.settings;
        let attempt = task.attempt();
        if attempt > max_attempts {
            return Outcome::Dead(format!("none of its {max_attempts} attempts came to an end"));
        }
        let outcome = thread::catch_panic("the handler", || (self.handler)(task)).flatten();
        let outcome = outcome.and_then(|outcome| match outcome {
            Outcome::Retry(due) => due.check().map(|()| outcome),
            _ => Ok(outcome),
        });
        let is_last = attempt == max_attempts;
        match outcome {
            Ok(Outcome::Retry(_)) if is_last => {
                Outcome::Dead(format!("it was to be retried after the last of {attempt} attempts"))
            }
            Ok(outcome) => outcome,
            Err(error) => match backoff.delay(u64::from(attempt) - 1).filter(|_| !is_last) {
                Some(delay) if Due::After(delay).check().is_ok() => {
                    let task = describe(task);
                    tracing::warn!("{task} failed attempt {attempt}, and waits {delay:?}: {error}");
                    Outcome::Retry(delay.into())
                }
                _ => Outcome::Dead(error.to_string()),
            },
        }
    }

    /// Waits until at most `left` settlements are on their way.
    fn await_settlements(&mut self, left: usize) {
        let excess = self.settling.len().saturating_sub(left);
        self.settling.drain(..excess).for_each(|settled| drop(settled.wait()));
    }
}

fn describe(task: &Delivery) -> String {
    format!("task {:?} of {:?}", task.id(), task.queue().name())
}

//! The tasks, timers and futures that handlers start. They die with the channel.

use std::any::Any;

use slab::Slab;

use super::{Core, Hold};
use crate::event_loop::{FutureKey, Key, Local, Period};
use crate::pipeline::StageId;
use crate::time::{Instant, WheelKey};
use crate::{Completer, Error, ErrorKind, Result};

#[derive(Default)]
pub(super) struct Jobs {
    slots: Slab<Job>,
    added: u32,
    owed: u32,
}

struct Job {
    serial: u32,
    stage: StageId,
    /// The closure, in the type of its handler. It is out of its slot while it runs.
    errand: Option<Box<dyn Any>>,
    completer: Completer<()>,
    trigger: Trigger,
    owed: bool,
    /// An offloaded handler owes on behalf of the real channel.
    _hold: Option<Hold>,
}

/// What makes a job run.
pub(crate) enum Trigger {
    Task,
    Timer { key: WheelKey, deadline: Instant, period: Option<Period> },
    Future(FutureKey),
}

impl Jobs {
    pub(super) fn owes(&self) -> bool {
        self.owed > 0
    }

    fn find(&mut self, tag: u64) -> Option<&mut Job> {
        self.slots.get_mut(index(tag)).filter(|job| u64::from(job.serial) == tag >> 32)
    }
}

fn index(tag: u64) -> usize {
    tag as u32 as usize
}

impl Core {
    /// Adds a job. `arm` is given the tag under which the loop should call the channel.
    pub(crate) fn add_job(
        &mut self,
        (stage, errand): (StageId, Box<dyn Any>),
        completer: Completer<()>,
        owed: bool,
        arm: impl FnOnce(&Local, Key, u64) -> Result<Trigger>,
    ) -> Result<()> {
        let jobs = &self.extras().jobs;
        let (serial, slot) = (jobs.added, jobs.slots.vacant_key());
        let tag = u64::from(serial) << 32 | slot as u64;
        let trigger = match arm(&self.local, self.key, tag) {
            Ok(trigger) => trigger,
            Err(error) => {
                completer.fail(error.clone());
                return Err(error);
            }
        };
        // A cancelled job is removed by being run.
        completer.withdraw_with(self.key.withdrawal(tag));
        let _hold = self.principal().filter(|_| owed).cloned().map(Hold::new);
        let jobs = &mut self.extras().jobs;
        jobs.added = serial.wrapping_add(1);
        jobs.owed += u32::from(owed);
        if jobs.slots.capacity() == 0 {
            jobs.slots.reserve_exact(1);
        }
        let errand = Some(errand);
        jobs.slots.insert(Job { serial, stage, errand, completer, trigger, owed, _hold });
        Ok(())
    }

    /// Takes a job's closure out to run it, unless the job is gone or cancelled.
    pub(super) fn start_job(&mut self, tag: u64) -> Option<(StageId, Box<dyn Any>)> {
        let job = self.extras().jobs.find(tag)?;
        let live = match job.trigger {
            Trigger::Timer { period: Some(_), .. } => !job.completer.is_cancelled(),
            _ => job.completer.commit(),
        };
        if live {
            return Some((job.stage, job.errand.take()?));
        }
        let _cancelled = self.remove_job(index(tag));
        None
    }

    /// Ends a job that has run, or arms a periodic one again.
    pub(super) fn finish_job(&mut self, tag: u64, errand: Box<dyn Any>, outcome: Result<()>) {
        let (local, channel) = (self.local.clone(), self.key);
        let Some(job) = self.extras().jobs.find(tag) else { return };
        if let Trigger::Timer { key, deadline, period: Some(period) } = &mut job.trigger
            && outcome.is_ok()
        {
            *deadline = period.after(*deadline);
            *key = local.add_alarm(*deadline, channel, tag);
            job.errand = Some(errand);
        } else {
            self.remove_job(index(tag)).complete(outcome);
        }
    }

    /// Drops the jobs of one stage, or of all.
    pub(crate) fn cancel_jobs(&mut self, stage: Option<StageId>) {
        let Some(extras) = &self.extras else { return };
        // A job that is running gets its own outcome.
        let doomed = |job: &Job| stage.is_none_or(|id| id == job.stage) && job.errand.is_some();
        let slots = extras.jobs.slots.iter().filter(|(_, job)| doomed(job));
        for slot in slots.map(|(slot, _)| slot).collect::<Vec<_>>() {
            let completer = self.remove_job(slot);
            if completer.is_watched() {
                completer.fail(match stage {
                    Some(_) => Error::new(ErrorKind::Closed, "the handler was removed"),
                    None => self.refusal(),
                });
            }
        }
    }

    fn remove_job(&mut self, slot: usize) -> Completer<()> {
        let jobs = &mut self.extras().jobs;
        let job = jobs.slots.remove(slot);
        jobs.owed -= u32::from(job.owed);
        match job.trigger {
            Trigger::Task => {}
            Trigger::Timer { key, .. } => drop(self.local.remove_alarm(key)),
            Trigger::Future(key) => self.local.remove_future(key),
        }
        job.completer
    }
}

//! `take`: claim, write out, ack.

use std::sync::Arc;
use std::time::Duration;

use tickwire::{EventLoop, Promise, Result};
use tickwire_delay::{Delivery, Queue, Refusal};

use crate::arguments::Take;
use crate::lines::{Taken, write_json};
use crate::output::Output;
use crate::remark;

/// The most tasks in hand, and so the most that a kill can have printed twice.
const BATCH: usize = 256;

/// How much longer to wait for a task that the store says is due.
const GRACE: Duration = Duration::from_secs(1);

pub(crate) fn run(
    queue: &Queue,
    settings: &Take,
    event_loop: &EventLoop,
    output: &mut Output,
) -> Result<()> {
    let mut left = settings.count.unwrap_or(usize::MAX);
    while left > 0 {
        let tasks: Arc<[_]> = claim(queue, left.min(BATCH), settings)?.into();
        if tasks.is_empty() {
            break;
        }
        left -= tasks.len();
        let renewing = keep_renewing(event_loop, tasks.clone(), settings.lease);
        let (count, written) = write_out(&tasks, output);
        renewing.cancel();
        let (out, unsent) = tasks.split_at(count);
        let ends = out.iter().map(Delivery::ack).chain(unsent.iter().map(Delivery::release));
        let ends: Vec<_> = ends.collect();
        let settled = tasks.iter().zip(ends).try_for_each(|(task, end)| await_end(task, end));
        written.and(settled)?;
    }
    Ok(())
}

/// No tasks, once the queue has been idle for long enough.
fn claim(queue: &Queue, max: usize, Take { idle, lease, .. }: &Take) -> Result<Vec<Delivery>> {
    let Some(idle) = *idle else { return queue.claim(max, *lease).wait() };
    let mut tasks = queue.claim_within(max, *lease, idle).wait()?;
    // A store that is slow, or cannot be reached, must not pass for an empty one.
    while tasks.is_empty() && queue.stats().wait()?.due > 0 {
        tasks = queue.claim_within(max, *lease, GRACE).wait()?;
    }
    Ok(tasks)
}

/// A reader that is slow must not cost the leases.
fn keep_renewing(event_loop: &EventLoop, tasks: Arc<[Delivery]>, lease: Duration) -> Promise<()> {
    event_loop.schedule_with_fixed_delay(lease / 3, lease / 3, move |_| {
        tasks.iter().for_each(|task| drop(task.renew(lease)));
    })
}

/// Also says how many of the tasks are out in full.
fn write_out(tasks: &[Delivery], output: &mut Output) -> (usize, Result<()>) {
    let mut lines = Vec::new();
    tasks.iter().for_each(|task| write_json(&Taken::from(task), &mut lines));
    match output.deliver(&lines) {
        (_, Ok(())) => (tasks.len(), Ok(())),
        (len, failed) => (lines[..len].iter().filter(|byte| **byte == b'\n').count(), failed),
    }
}

fn await_end(task: &Delivery, end: Promise<()>) -> Result<()> {
    end.wait().or_else(|error| {
        let is_stale = Refusal::of(&error) == Some(Refusal::StaleLease);
        let error = error.context(format_args!("{:?} may come again", task.id()));
        is_stale.then(|| remark(&error)).ok_or(error)
    })
}

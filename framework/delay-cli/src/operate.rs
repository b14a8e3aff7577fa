//! The operator's subcommands.

use serde::Serialize;
use serde_json::json;
use tickwire::{Error, Promise, Result};
use tickwire_delay::{Due, Queue, State};

use crate::arguments::{self, Dead};
use crate::lines::{Shown, write_id, write_json};
use crate::output::Output;

const PAGE: usize = 1000;

/// A count that the store cannot know is null.
#[derive(Serialize)]
struct Counts {
    pending: Option<u64>,
    delayed: Option<u64>,
    due: u64,
    leased: Option<u64>,
    dead: u64,
}

pub(crate) fn list(
    queue: &Queue,
    only: Option<arguments::State>,
    limit: Option<usize>,
    output: &mut Output,
) -> Result<()> {
    let states: &[State] = match only {
        None => &[State::Waiting, State::Leased, State::Dead],
        Some(arguments::State::Waiting) => &[State::Waiting],
        Some(arguments::State::Leased) => &[State::Leased],
        Some(arguments::State::Dead) => &[State::Dead],
    };
    let mut left = limit.unwrap_or(usize::MAX);
    match states.iter().try_for_each(|state| list_state(queue, *state, &mut left, output)) {
        // As after `| head`.
        Err(_) if output.has_lost_its_reader() => Ok(()),
        listed => listed,
    }
}

fn list_state(queue: &Queue, state: State, left: &mut usize, output: &mut Output) -> Result<()> {
    let mut after = None;
    while *left > 0 {
        let page = queue.list(state, after, PAGE.min(*left)).wait()?;
        let mut lines = Vec::new();
        page.tasks.iter().for_each(|task| write_json(&Shown::new(task, state), &mut lines));
        output.print(&lines)?;
        *left -= page.tasks.len();
        after = page.next;
        if after.is_none() {
            break;
        }
    }
    Ok(())
}

pub(crate) fn stats(queue: &Queue, output: &mut Output) -> Result<()> {
    let tickwire_delay::Stats { delayed, due, leased, dead, .. } = queue.stats().wait()?;
    let pending = delayed.zip(leased).map(|(delayed, leased)| delayed + due + leased);
    print(&Counts { pending, delayed, due, leased, dead }, output)
}

pub(crate) fn cancel(queue: &Queue, ids: &[String], output: &mut Output) -> Result<()> {
    edit(ids, output, |id| queue.cancel(id))
}

pub(crate) fn reschedule(
    queue: &Queue,
    ids: &[String],
    due: Due,
    output: &mut Output,
) -> Result<()> {
    edit(ids, output, |id| queue.reschedule(id, due))
}

pub(crate) fn requeue(queue: &Queue, which: &Dead, output: &mut Output) -> Result<()> {
    let (mut requeued, mut blocked) = (0, 0);
    let missing = for_dead(which, |id| {
        let outcome = id.map_or_else(|| queue.requeue_all(), |id| queue.requeue(id)).wait()?;
        (requeued, blocked) = (requeued + outcome.requeued, blocked + outcome.blocked);
        Ok(outcome.requeued + outcome.blocked)
    })?;
    output.print(format!("{{\"requeued\":{requeued},\"blocked\":{blocked}}}\n").as_bytes())?;
    all_found("dead", &missing)?;
    match blocked {
        0 => Ok(()),
        _ => Err(Error::other(format!(
            "{blocked} stayed dead, as a task with the same id is pending"
        ))),
    }
}

pub(crate) fn discard(queue: &Queue, which: &Dead, output: &mut Output) -> Result<()> {
    let mut discarded = 0;
    let missing = for_dead(which, |id| {
        let count = id.map_or_else(|| queue.discard_all(), |id| queue.discard(id)).wait();
        count.inspect(|count| discarded += count)
    })?;
    print(&json!({ "discarded": discarded }), output)?;
    all_found("dead", &missing)
}

/// An id that is not there does not keep the others from their change.
fn edit(ids: &[String], output: &mut Output, change: impl Fn(&str) -> Promise<bool>) -> Result<()> {
    let mut missing = Vec::new();
    for id in ids {
        if change(id).wait()? {
            let mut line = Vec::new();
            write_id(id, &mut line);
            output.print(&line)?;
        } else {
            missing.push(&**id);
        }
    }
    all_found("pending", &missing)
}

/// Calls `act` with each id, or once with none, and returns the ids for which it counts no task.
fn for_dead(which: &Dead, mut act: impl FnMut(Option<&str>) -> Result<u64>) -> Result<Vec<&str>> {
    let mut missing = Vec::new();
    if which.all {
        act(None)?;
    }
    for id in &which.ids {
        if act(Some(id))? == 0 {
            missing.push(&**id);
        }
    }
    Ok(missing)
}

fn all_found(state: &str, missing: &[&str]) -> Result<()> {
    let ids: Vec<_> = missing.iter().map(|id| format!("{id:?}")).collect();
    match ids.is_empty() {
        true => Ok(()),
        false => Err(Error::other(format!("no {state} task has the id {}", ids.join(" or ")))),
    }
}

fn print(value: &impl Serialize, output: &mut Output) -> Result<()> {
    let mut line = Vec::new();
    write_json(value, &mut line);
    output.print(&line)
}

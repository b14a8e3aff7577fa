//! Tasks that have been given up on.

use std::collections::BTreeSet;

use tickwire::Result;
use tickwire_delay::{Queue, State, Task};

use super::{LONG, Subject, expect_counts, ids, list, take, take_one};

/// Listing it does not use it up, and a long reason is cut between characters.
pub fn a_dead_task_is_listed_and_can_be_requeued(it: &Subject) -> Result<()> {
    let queue = it.queue()?;
    queue.put(Task::new("text").id("a")).wait()?;
    take_one(&queue)?.bury("张".repeat(1000)).wait()?;
    it.expect_none(&queue)?;
    let queue = it.reopen()?;
    for _ in 0..2 {
        let [dead] = &list(&queue, State::Dead, 10)?[..] else { panic!("one task is dead") };
        assert_eq!((&*dead.id, &dead.body[..], dead.attempts), ("a", &b"text"[..], 1));
        assert_eq!(dead.reason, Some("张".repeat(341)));
    }
    expect_counts(&queue, [0, 0, 0, 1]);
    assert_eq!(queue.requeue("b").wait()?.requeued, 0);
    assert_eq!(queue.requeue("a").wait()?.requeued, 1);
    let task = take_one(&queue)?;
    assert_eq!((task.id(), &task.body()[..], task.attempt()), ("a", &b"text"[..], 1));
    expect_counts(&queue, [0, 0, 1, 0]);
    Ok(())
}

/// Nor does a second death overwrite the first.
pub fn a_dead_task_does_not_block_its_id(it: &Subject) -> Result<()> {
    let queue = it.queue()?;
    kill(&queue, "a", "first")?;
    kill(&queue, "a", "second")?;
    let bodies: BTreeSet<_> = list(&queue, State::Dead, 1)?.into_iter().map(|it| it.body).collect();
    assert_eq!(bodies, ["first".into(), "second".into()].into());
    if it.store.abilities().deduplicate {
        assert!(!queue.cancel("a").wait()?);
        for (requeued, blocked) in [(1, 1), (0, 1)] {
            let outcome = queue.requeue("a").wait()?;
            assert_eq!((outcome.requeued, outcome.blocked), (requeued, blocked));
        }
        assert_eq!(take_one(&queue)?.body(), "first");
        expect_counts(&queue, [0, 0, 1, 1]);
    }
    Ok(())
}

/// Each leaves the others as they were.
pub fn dead_tasks_are_requeued_or_discarded_singly_or_together(it: &Subject) -> Result<()> {
    let queue = it.queue()?;
    ["a", "b", "c", "d", "e"].into_iter().try_for_each(|id| kill(&queue, id, ""))?;
    assert_eq!(list(&queue, State::Dead, 2)?.len(), 5);
    assert_eq!((queue.discard("b").wait()?, queue.discard("b").wait()?), (1, 0));
    assert_eq!(queue.requeue("d").wait()?.requeued, 1);
    assert_eq!(take_one(&queue)?.id(), "d");
    assert_eq!(queue.requeue_all().wait()?.requeued, 3);
    let tasks = take(&queue, 3, LONG)?;
    assert_eq!(BTreeSet::from_iter(ids(&tasks)), ["a", "c", "e"].into());
    tasks.iter().try_for_each(|task| task.bury("again").wait())?;
    assert_eq!(queue.discard_all().wait()?, 3);
    expect_counts(&queue, [0, 0, 1, 0]);
    Ok(())
}

fn kill(queue: &Queue, id: &str, body: &'static str) -> Result<()> {
    assert!(!queue.put(Task::new(body).id(id)).wait()?.is_duplicate);
    take_one(queue)?.bury("on purpose").wait()
}

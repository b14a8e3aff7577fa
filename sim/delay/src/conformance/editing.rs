//! What goes by a pending task's id, and listing.

use tickwire::Result;
use tickwire::time::wall_clock;
use tickwire_delay::{Due, State, Task};
use tickwire_suite::secs;

use super::{LONG, Subject, expect_counts, expect_stale, expect_unsupported, list, take, take_one};

/// Whether it waits or is leased; and in one batch too.
pub fn a_pending_id_is_put_only_once(it: &Subject) -> Result<()> {
    let queue = it.queue()?;
    let batch = [Task::new("first").id("a").due(it.unit), Task::new("second").id("a")];
    let puts = queue.put_all(batch).wait()?;
    if !it.store.abilities().deduplicate {
        assert!(puts.iter().all(|put| !put.is_duplicate));
        return take(&queue, 2, LONG).map(drop);
    }
    assert_eq!((puts[0].is_duplicate, puts[1].is_duplicate), (false, true));
    assert!(!it.queue_named("-other")?.put(Task::new("").id("a")).wait()?.is_duplicate);
    let task = take_one(&queue)?;
    assert_eq!(task.body(), "first");
    assert!(queue.put(Task::new("third").id("a")).wait()?.is_duplicate);
    task.ack().wait()?;
    it.expect_none(&queue)
}

/// Whether it waits or is leased.
pub fn a_cancelled_task_never_comes(it: &Subject) -> Result<()> {
    let queue = it.queue()?;
    queue.put(Task::new("").id("a").due(it.unit)).wait()?;
    if !it.store.abilities().edit_pending {
        expect_unsupported(queue.cancel("a").wait());
        return take_one(&queue).map(drop);
    }
    assert!(!it.queue_named("-other")?.cancel("a").wait()?);
    assert!(queue.cancel("a").wait()? && !queue.cancel("a").wait()?);
    queue.put(Task::new("again").id("a")).wait()?;
    let task = take(&queue, 1, it.unit)?.remove(0);
    assert_eq!(task.body(), "again");
    assert!(queue.cancel("a").wait()?);
    expect_stale(task.retry(Due::NOW).wait());
    expect_counts(&queue, [0; 4]);
    it.expect_none(&queue)
}

/// Earlier or later, and from under a lease.
pub fn a_rescheduled_task_comes_at_its_new_time(it: &Subject) -> Result<()> {
    let queue = it.queue()?;
    queue.put(Task::new("text").id("a").due(LONG)).wait()?;
    if !it.store.abilities().edit_pending {
        expect_unsupported(queue.reschedule("a", Due::NOW).wait());
        return Ok(());
    }
    assert!(!queue.reschedule("b", Due::NOW).wait()?);
    let (claim, start) = (queue.claim(1, it.unit), wall_clock());
    assert!(queue.reschedule("a", it.unit).wait()?);
    let task = claim.wait()?.remove(0);
    assert!(start + it.unit <= task.due() && task.due() <= wall_clock());
    assert!(queue.reschedule("a", LONG).wait()?);
    expect_stale(task.ack().wait());
    it.expect_none(&queue)?;
    assert!(queue.reschedule("a", start).wait()?);
    let task = take_one(&queue)?;
    assert_eq!((&task.body()[..], task.attempt()), (&b"text"[..], 2));
    Ok(())
}

/// Pages neither skip nor repeat tasks that are due together.
pub fn pending_tasks_are_listed_in_pages_and_counted(it: &Subject) -> Result<()> {
    let (queue, later) = (it.queue()?, wall_clock() + LONG);
    let delayed =
        |n: u64| Task::new(format!("body {n}")).id(format!("{n}")).due(later - secs(n / 4));
    queue.put_all((0..10).map(delayed).chain([Task::new("").id("taken")])).wait()?;
    let _leased = take_one(&queue)?;
    if !it.store.abilities().list_pending {
        expect_unsupported(queue.list(State::Waiting, None, 10).wait());
        expect_unsupported(queue.list(State::Leased, None, 10).wait());
        return Ok(());
    }
    queue.put(Task::new("body due").id("due")).wait()?;
    expect_counts(&queue, [10, 1, 1, 0]);
    let waiting = list(&queue, State::Waiting, 3)?;
    assert_eq!(waiting, list(&queue, State::Waiting, 100)?);
    assert!(waiting.len() == 11 && waiting.is_sorted_by_key(|task| task.due));
    for task in &waiting {
        assert_eq!(
            (&task.body, task.attempts, &task.reason),
            (&format!("body {}", task.id).into(), 0, &None)
        );
    }
    let leased = list(&queue, State::Leased, 3)?;
    assert_eq!(leased.iter().map(|it| (&*it.id, it.attempts)).collect::<Vec<_>>(), [("taken", 1)]);
    assert_eq!(list(&queue, State::Dead, 3)?, []);
    Ok(())
}

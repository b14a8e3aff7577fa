//! Stories of delayed messages and tasks. Their timelines are snapshots under `snapshots/`.

use tickwire::time::{DelayManager, DelayQueue, Instant};
use tickwire::{Result, thread};
use tickwire_suite::*;

#[apply(scenario)]
fn two_messages_in_a_delay_queue(timeline: &Timeline) -> Result<()> {
    let queue = DelayQueue::new();
    for offers in [[(2, 10.0), (1, 3.0)], [(1, 10.0), (2, 3.0)]] {
        let start = Instant::now();
        for (id, delay) in offers {
            timeline.note(format_args!("message {id} is offered, with a delay of {delay} s"));
            queue.put_at(id, start + timeline.seconds(delay))?;
        }
        let (queue, timeline) = (queue.clone(), timeline.clone());
        let consume = move |_| {
            queue.take().map(|id| timeline.note(format_args!("the consumer takes message {id}")))
        };
        thread::spawn(move || (0..2).try_for_each(consume)).join().unwrap()?;
    }
    Ok(())
}

#[apply(scenario)]
fn a_delay_manager_with_five_workers(timeline: &Timeline) -> Result<()> {
    let (manager, start) = (DelayManager::new(5)?, Instant::now());
    // A loaded machine can fall behind the script, so there more may have started than it says.
    let note_pending = |expected| {
        let pending = manager.pending();
        assert!(pending == expected || (pending < expected && timeline.sim().is_none()));
        timeline.note(format_args!("pending: {expected}"));
    };
    let schedule = |delay| {
        let ran = Transcript::new();
        let theirs = ran.clone();
        let task = Box::new(move || theirs.note(thread::current().name().unwrap()));
        manager.queue().put_at(task, start + delay).map(|key| (key, ran))
    };
    let tasks = [3.0, 6.0, 9.0].map(|seconds| (seconds, schedule(timeline.seconds(seconds))));
    // It is not scaled down, so that on mio too it is still there to remove.
    let (last, never_ran) = schedule(secs(12))?;
    timeline.note("tasks are due in 3, 6, 9 and 12 s");
    note_pending(4);
    assert!(manager.queue().remove(last).is_some());
    timeline.note("the last is removed");
    note_pending(3);
    for ((seconds, task), left) in tasks.into_iter().zip([2, 1, 0]) {
        assert!(task?.1.next().starts_with("delay-"));
        timeline.note(format_args!("the task due at {seconds} s runs on a worker"));
        note_pending(left);
    }
    thread::sleep(timeline.seconds(6.0));
    timeline.note(format_args!("the shutdown returns {} tasks", manager.shutdown().len()));
    never_ran.expect_no_more();
    Ok(())
}

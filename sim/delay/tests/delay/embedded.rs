//! What only the embedded store has: a lock, a disk and a clock of its own.

use std::io;
use std::time::Duration;

use tickwire::time::{Instant, wall_clock};
use tickwire::{ErrorKind, EventLoopGroup, Result, fs, thread};
use tickwire_delay::{LogOptions, MAX_BODY, Queue, State, Store, Task};
use tickwire_sim::Sim;
use tickwire_suite::{Logs, Transcript, apply, ms, on_both, secs};

use crate::scratch::Scratch;

const DIR: &str = "/tmp/tasks";
const LONG: Duration = secs(3600);

fn open(segment_size: u64) -> Result<Queue> {
    let options = LogOptions::default().segment_size(segment_size);
    Store::open_log(&EventLoopGroup::new(1)?, DIR, options).wait()?.queue("q")
}

fn bytes_on_disk() -> Result<u64> {
    fs::read_dir(DIR)?.map(|entry| Ok(entry?.metadata()?.len())).sum()
}

#[apply(on_both)]
fn a_directory_is_locked_until_its_store_is_dropped_which_finishes_its_puts() -> Result<()> {
    let (scratch, group) = (Scratch::new(), EventLoopGroup::new(1)?);
    let open = || Store::open(&group, &scratch.path).wait();
    let queue = open()?.queue("q")?;
    fs::write(scratch.path.join("notes.txt"), "not the log's")?;
    assert_eq!(open().unwrap_err().kind(), ErrorKind::Io(io::ErrorKind::ResourceBusy));
    drop(queue.put(Task::new("")));
    drop(queue);
    assert_eq!(open()?.queue("q")?.stats().wait()?.due, 1);
    assert!(fs::exists(scratch.path.join("notes.txt"))?);
    Ok(())
}

#[tickwire_sim::test(seeds = 3)]
fn a_hundred_puts_in_flight_share_their_syncs(sim: &Sim) -> Result<()> {
    sim.exact(ms(10));
    let (queue, start) = (open(1 << 20)?, Instant::now());
    let mut in_flight = std::collections::VecDeque::new();
    for _ in 0..1000 {
        if in_flight.len() == 100 {
            in_flight.pop_front().map(tickwire::Promise::wait).transpose()?;
        }
        in_flight.push_back(queue.put(Task::new("")));
    }
    in_flight.into_iter().try_for_each(|put| put.wait().map(drop))?;
    // Opening took four.
    assert!(start.elapsed() <= 15 * ms(10), "{:?}", start.elapsed());
    Ok(())
}

#[tickwire_sim::test(seeds = 10)]
fn due_times_follow_the_wall_clock_and_leases_do_not(sim: &Sim) -> Result<()> {
    let queue = open(1 << 20)?;
    queue
        .put_all([Task::new("").id("held"), Task::new("").id("in a day").due(24 * LONG)])
        .wait()?;
    let held = queue.claim(1, secs(60)).wait()?;
    let claim = queue.claim(1, LONG);
    thread::sleep(secs(5));
    sim.step_clock_forward("test", 24 * LONG);
    let start = Instant::now();
    assert_eq!(claim.wait()?[0].id(), "in a day");
    assert!(start.elapsed() < ms(1010));
    held[0].retry(secs(10)).wait()?;

    let claim = queue.claim(1, LONG);
    thread::sleep(secs(5));
    sim.step_clock_back("test", secs(100));
    let task = claim.wait()?.remove(0);
    assert!(
        start.elapsed() > secs(110) && wall_clock().duration_since(task.due()).unwrap() < ms(5)
    );
    Ok(())
}

#[tickwire_sim::test(seeds = 10)]
fn a_full_disk_refuses_puts_and_lets_tasks_finish_until_there_is_room(sim: &Sim) -> Result<()> {
    let queue = open(1 << 20)?;
    sim.fill_disk("test", 20_000);
    let puts = std::iter::repeat_with(|| queue.put(Task::new(vec![1; 100])).wait());
    let stored = puts.take_while(Result::is_ok).count();
    let refusal = queue.put(Task::new(vec![1; 100])).wait().unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::Io(io::ErrorKind::StorageFull));
    let tasks = queue.claim(1000, LONG).wait()?;
    assert!(stored > 10 && tasks.len() == stored);
    tasks.iter().try_for_each(|task| task.ack().wait())?;
    sim.free_disk("test");
    queue.put(Task::new("")).wait().map(drop)
}

#[tickwire_sim::test(seeds = 10)]
fn a_failed_sync_stops_the_store_and_its_workers(sim: &Sim) -> Result<()> {
    let queue = open(1 << 20)?;
    let worker = queue.worker().start(|_| Ok(()))?;
    sim.fail_disk_syncs("test");
    let failure = queue.put(Task::new("").due(LONG)).wait().unwrap_err();
    assert!(failure.to_string().starts_with("cannot sync "), "{failure}");
    sim.restore_disk("test");
    let expected = format!("the store has stopped, and must be opened again: {failure}");
    assert_eq!(queue.put(Task::new("")).wait().unwrap_err().to_string(), expected);
    assert_eq!(worker.stopped().wait().unwrap_err().to_string(), expected);
    assert_eq!(queue.store().close().wait(), Err(failure));
    open(1 << 20)?.put(Task::new("")).wait().map(drop)
}

#[tickwire_sim::test(seeds = 10)]
fn a_worker_outlasts_a_disk_that_cannot_be_read(sim: &Sim) -> Result<()> {
    let (queue, logs, handled) = (open(1 << 20)?, Logs::capture(), Transcript::default());
    queue.put(Task::new("")).wait()?;
    sim.fail_disk_reads("test");
    let theirs = handled.clone();
    let _worker = queue.worker().start(move |task| {
        theirs.push(task.attempt());
        Ok(())
    })?;
    logs.wait_for("cannot claim from \"q\": cannot read ");
    sim.restore_disk("test");
    handled.expect([1]);
    Ok(())
}

#[tickwire_sim::test(seeds = 1)]
fn a_body_that_changes_on_the_disk_is_not_delivered() -> Result<()> {
    let queue = open(1 << 20)?;
    queue.put(Task::new("pay 100").id("a")).wait()?;
    let file = fs::File::options().write(true).open("/tmp/tasks/00000000000000000001.seg")?;
    file.write_all_at(b"9", 47)?;
    let error = queue.claim(1, LONG).wait().unwrap_err().to_string();
    assert!(error.starts_with("the log is damaged: the record at byte 0 of "), "{error}");
    Ok(())
}

#[tickwire_sim::test(seeds = 2)]
fn the_log_stays_small_around_a_task_that_lives_long() -> Result<()> {
    let queue = open(16 << 10)?;
    queue.put(Task::new("patient").due(24 * LONG)).wait()?;
    for _ in 0..100 {
        queue.put_all(vec![Task::new(vec![1; 500]); 10]).wait()?;
        let acks: Vec<_> = queue.claim(10, LONG).wait()?.iter().map(|task| task.ack()).collect();
        acks.into_iter().try_for_each(|ack| ack.wait())?;
        // A file can go between the listing and the look at it.
        assert!(bytes_on_disk().unwrap_or(0) < 64 << 10);
    }
    queue.store().close().wait()?;
    assert!(bytes_on_disk()? < 500);
    assert_eq!(open(16 << 10)?.list(State::Waiting, None, 9).wait()?.tasks[0].body, "patient");
    Ok(())
}

#[tickwire_sim::test(seeds = 1)]
fn more_segments_than_descriptors_can_be_read(sim: &Sim) -> Result<()> {
    sim.set_descriptor_limit("test", 280);
    open(512)?.put_all(vec![Task::new(vec![1; 512]); 400]).wait()?;
    assert_eq!(open(512)?.claim(1000, LONG).wait()?.len(), 400);
    Ok(())
}

#[tickwire_sim::test(seeds = 1)]
fn requests_that_wait_for_a_slow_disk_are_bounded(sim: &Sim) -> Result<()> {
    let (queue, task) = (open(1 << 20)?, Task::new(vec![0; MAX_BODY]).id("a"));
    sim.delay_disk("test", secs(10));
    drop(queue.put(task.clone()));
    thread::sleep(secs(1));
    let puts: Vec<_> = (0..300).map(|_| queue.put(task.clone())).collect();
    let cancel = queue.cancel("a");
    let refused = puts.into_iter().filter_map(|put| put.wait().err());
    assert_eq!(refused.map(|error| error.kind()).collect::<Vec<_>>(), [ErrorKind::Overloaded; 44]);
    assert!(cancel.wait()?);
    Ok(())
}

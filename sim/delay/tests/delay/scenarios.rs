//! Stories of durable tasks. Their timelines are snapshots under `snapshots/`.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use tickwire::time::{DelayManager, DelayQueue};
use tickwire::{EventLoopGroup, Result, thread};
use tickwire_delay::{Outcome, Store, Task};
use tickwire_suite::{Timeline, Transcript, apply, scenario};

use crate::scratch::Scratch;

/// What a dispatcher's process is told, and how it reports. It is the same for both queues.
#[derive(Clone)]
struct Dispatch {
    timeline: Timeline,
    is_first_run: bool,
    searches: Transcript<u32>,
    /// Gets a message when the process is to end.
    end: Transcript<()>,
}

impl Dispatch {
    /// The pause before the next search, if one is needed. A driver is free after the restart.
    fn search(&self, attempt: u32) -> Option<Duration> {
        // On mio the process can outlast its script, and what it does then is of no account.
        if self.is_first_run && attempt <= 2 {
            self.timeline.note(format_args!("search {attempt} finds no driver"));
        } else if !self.is_first_run {
            self.timeline.note("a search finds a driver, and the order is dispatched");
        }
        self.searches.push(attempt);
        self.is_first_run.then(|| self.timeline.seconds(2.0))
    }
}

fn in_memory(dispatch: Dispatch, _dir: &Path) -> Result<()> {
    let orders = DelayQueue::new();
    if dispatch.is_first_run {
        dispatch.timeline.note("an order is put in the queue in memory");
        orders.put(1, Duration::ZERO)?;
    }
    let (theirs, again) = (dispatch.clone(), orders.clone());
    let _manager = DelayManager::serve(orders, 1, move |attempt| {
        theirs.search(attempt).map(|pause| again.put(attempt + 1, pause));
    })?;
    dispatch.end.next();
    Ok(())
}

fn durable(dispatch: Dispatch, dir: &Path) -> Result<()> {
    let orders = Store::open(&EventLoopGroup::new(1)?, dir).wait()?.queue("orders")?;
    if dispatch.is_first_run {
        orders.put(Task::new("to the airport")).wait()?;
        dispatch.timeline.note("an order is put in the durable queue");
    }
    let theirs = dispatch.clone();
    let worker = orders.worker().max_attempts(u32::MAX).start(move |order| {
        Ok(theirs.search(order.attempt()).map_or(Outcome::Done, |it| Outcome::Retry(it.into())))
    })?;
    dispatch.end.next();
    worker.stop().wait()?;
    orders.store().close().wait()
}

/// In the simulator the host loses power. On mio its code returns; a real kill is the example's test.
fn dispatch_through_an_outage(
    timeline: &Timeline,
    host: &str,
    main: fn(Dispatch, &Path) -> Result<()>,
    is_expected_back: bool,
) -> Result<()> {
    let scratch = Arc::new(Scratch::new());
    let (searches, end) = (Transcript::default(), Transcript::default());
    let (runs, theirs) = (Transcript::default(), timeline.clone());
    for is_first_run in [true, false] {
        let (searches, end) = (searches.clone(), end.clone());
        runs.push(Dispatch { timeline: theirs.clone(), is_first_run, searches, end });
    }
    let process = move || main(runs.next(), &scratch.path);
    let start = |is_restart| match timeline.sim() {
        Some(sim) => {
            if is_restart {
                sim.restart(host)
            } else {
                sim.host(host, process.clone())
            }
            Ok(None)
        }
        None => thread::Builder::new().spawn(process.clone()).map(Some),
    };
    let finish = |process: Option<thread::JoinHandle<Result<()>>>| {
        end.push(());
        timeline.sim().inspect(|sim| sim.wait_for_exit(host));
        process.map_or(Ok(()), |process| process.join().unwrap())
    };

    let first = start(false)?;
    searches.until(2);
    thread::sleep(timeline.seconds(1.0));
    timeline.note("the host loses power");
    match timeline.sim() {
        Some(sim) => sim.power_cut(host),
        None => finish(first)?,
    }
    searches.drain();
    thread::sleep(timeline.seconds(7.0));
    timeline.note("the host is back, and a driver is free");
    let second = start(true)?;
    if is_expected_back {
        searches.next();
    }
    thread::sleep(timeline.seconds(10.0));
    finish(second)?;
    searches.expect_no_more();
    timeline.note(if is_expected_back {
        "no search follows"
    } else {
        "no search came: the order is lost"
    });
    Ok(())
}

#[apply(scenario)]
fn ride_dispatch_through_a_power_cut(timeline: &Timeline) -> Result<()> {
    timeline.sim().inspect(|sim| sim.exact(Duration::ZERO));
    dispatch_through_an_outage(timeline, "volatile", in_memory, false)?;
    dispatch_through_an_outage(timeline, "durable", durable, true)
}

#[apply(scenario)]
fn a_delayed_message_to_a_named_queue(timeline: &Timeline) -> Result<()> {
    timeline.sim().inspect(|sim| sim.exact(Duration::ZERO));
    let (scratch, heard) = (Scratch::new(), Transcript::new());
    let store = Store::open(&EventLoopGroup::new(1)?, &scratch.path).wait()?;
    let listen = |name| {
        let (timeline, heard) = (timeline.clone(), heard.clone());
        store.queue(name)?.worker().start(move |message| {
            let text = String::from_utf8_lossy(message.body());
            timeline.note(format_args!("the listener of {name:?} gets {text:?}"));
            heard.note(name);
            Ok(())
        })
    };
    let listeners = [listen("texts")?, listen("letters")?];
    timeline.note("\"hello\" is published to \"texts\", with a delay of 3 s");
    store.queue("texts")?.put(Task::new("hello").due(timeline.seconds(3.0))).wait()?;
    heard.expect(["texts"]);
    drop(listeners);
    heard.expect_no_more();
    Ok(())
}

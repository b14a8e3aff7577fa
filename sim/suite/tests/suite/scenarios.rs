//! Short stories whose timelines are the snapshots under `snapshots/`.

use tickwire::bytes::Bytes;
use tickwire::codec::Lines;
use tickwire::time::{Backoff, TimerHandle, WheelTimer};
use tickwire::{Channel, Client, Context, EventLoopGroup, Handler, Result, Server, thread};
use tickwire_suite::{Gate, LOOPBACK, Peer, PeerListener, Timeline, Transcript, apply, scenario};

type OnRead = fn(&Timeline, &mut Context<Letters>);

/// Does what the scenario says with the byte that it reads, and writes C when the batch is over.
struct Letters(Timeline, OnRead);

impl Handler for Letters {
    type In = Bytes;
    type Out = Bytes;

    fn read(&mut self, ctx: &mut Context<Self>, _: Bytes) -> Result<()> {
        (self.1)(&self.0, ctx);
        Ok(())
    }

    fn read_complete(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        say(ctx, "C")
    }
}

fn say(ctx: &mut Context<Letters>, letter: &'static str) -> Result<()> {
    ctx.write(letter.into());
    ctx.flush();
    Ok(())
}

fn say_sleep_say(
    timeline: &Timeline,
    ctx: &mut Context<Letters>,
    (first, seconds, second): (&'static str, f64, &'static str),
) -> Result<()> {
    say(ctx, first)?;
    thread::sleep(timeline.seconds(seconds));
    say(ctx, second)
}

/// Sends one byte, notes `count` letters, and closes. Returns what else arrived.
fn listen_for_letters(timeline: &Timeline, count: usize, on_read: OnRead) -> Result<Vec<u8>> {
    let (group, theirs) = (EventLoopGroup::new(1)?, timeline.clone());
    let server =
        Server::builder(&group).pipeline(move |p| p.handler(Letters(theirs.clone(), on_read)));
    let client = Peer::connect(server.bind(LOOPBACK).wait()?.local_addr())?;
    client.send("?")?;
    for _ in 0..count {
        timeline.note(format_args!("the client gets {}", client.receive(1)?.escape_ascii()));
    }
    client.finish()?;
    let rest = client.receive_all()?;
    timeline.note("the channel closes");
    Ok(rest)
}

fn expect_letters(timeline: &Timeline, count: usize, on_read: OnRead) -> Result<()> {
    listen_for_letters(timeline, count, on_read).map(|rest| assert_eq!(rest, b""))
}

#[apply(scenario)]
fn a_read_callback_that_sleeps(timeline: &Timeline) -> Result<()> {
    expect_letters(timeline, 3, |timeline, ctx| {
        say_sleep_say(timeline, ctx, ("A", 10.0, "B")).unwrap();
    })
}

#[apply(scenario)]
fn a_task_that_sleeps(timeline: &Timeline) -> Result<()> {
    expect_letters(timeline, 3, |_, ctx| {
        ctx.execute(|letters, ctx| say_sleep_say(&letters.0, ctx, ("A", 10.0, "B")));
    })
}

#[apply(scenario)]
fn two_tasks_that_sleep(timeline: &Timeline) -> Result<()> {
    expect_letters(timeline, 5, |_, ctx| {
        ctx.execute(|letters, ctx| say_sleep_say(&letters.0, ctx, ("A", 10.0, "B")));
        ctx.execute(|letters, ctx| say_sleep_say(&letters.0, ctx, ("D", 20.0, "E")));
    })
}

#[apply(scenario)]
fn a_task_scheduled_once(timeline: &Timeline) -> Result<()> {
    expect_letters(timeline, 2, |timeline, ctx| {
        ctx.schedule(timeline.seconds(5.0), |_, ctx| say(ctx, "A"));
    })
}

#[apply(scenario)]
fn a_task_at_a_fixed_rate(timeline: &Timeline) -> Result<()> {
    let rest = listen_for_letters(timeline, 5, |timeline, ctx| {
        let period = timeline.seconds(5.0);
        ctx.schedule_at_fixed_rate(period, period, |_, ctx| say(ctx, "A"));
    })?;
    // On a loaded machine, more can be written before the client has closed.
    assert!(rest.iter().all(|&letter| letter == b'A' && timeline.sim().is_none()));
    Ok(())
}

#[apply(scenario)]
fn a_late_listener_and_a_second_bind(timeline: &Timeline) -> Result<()> {
    let (group, heard) = (EventLoopGroup::new(1)?, Transcript::new());
    let bootstrap = Server::builder(&group).pipeline(|p| p);
    let bind = bootstrap.bind(LOOPBACK);
    let address = bind.clone().wait()?.local_addr();
    timeline.note("the bind has finished, and a listener is added");

    let (asked, theirs) = (bind.clone(), heard.clone());
    bind.listen(move |_| {
        let (done, success, cancelled) =
            (asked.is_done(), asked.is_success(), asked.is_cancelled());
        theirs.note(format_args!("done: {done}, successful: {success}, cancelled: {cancelled}"));
    });
    timeline.note(format_args!("the listener sees {}", heard.next()));

    let error = bootstrap.bind(address).wait().unwrap_err();
    let cause = error.to_string().replace(&address.to_string(), "ADDRESS");
    // The number of the error differs between systems.
    let cause = cause.split(" (os error").next().unwrap();
    timeline.note(format_args!("a second bind to the same ADDRESS fails: {cause}"));
    Ok(())
}

#[apply(scenario)]
fn a_push_service(timeline: &Timeline) -> Result<()> {
    let (group, logins) = (EventLoopGroup::new(2)?, Transcript::default());
    let theirs = logins.clone();
    let server = Server::builder(&group).pipeline(move |p| {
        let logins = theirs.clone();
        p.codec(Lines::new(64)).on_read(move |ctx, user| {
            logins.push((user, ctx.channel()));
            Ok(())
        })
    });
    let server = server.bind(LOOPBACK).wait()?;
    let mut users = std::collections::BTreeMap::<String, Channel<String>>::new();
    let mut log_in = |user: &str| -> Result<Peer> {
        let peer = Peer::connect(server.local_addr())?;
        peer.send(format!("{user}\n"))?;
        users.extend([logins.next()]);
        timeline.note(format_args!("{user} logs in"));
        Ok(peer)
    };
    let (ann, bob) = (log_in("ann")?, log_in("bob")?);

    let to_ann = users["ann"].clone();
    timeline.note("a business thread pushes 1, 2 and 3 to ann");
    let business = thread::spawn(move || (1..=3).try_for_each(|n| to_ann.send(n.to_string())));
    for _ in 0..3 {
        timeline.note(format_args!("ann gets {}", ann.receive(2)?.trim_ascii().escape_ascii()));
    }
    business.join().unwrap()?;

    bob.finish()?;
    timeline.note(format_args!("bob leaves, having got {} bytes", bob.receive_all()?.len()));
    users["bob"].closed().wait()?;
    let cause = users["bob"].send("4".into()).unwrap_err().to_string();
    let cause = cause.replace(&users["bob"].peer_addr().to_string(), "bob");
    timeline.note(format_args!("a push to bob fails: {cause}"));
    Ok(())
}

#[apply(scenario)]
fn two_loops_asked_for_three(timeline: &Timeline) -> Result<()> {
    let group = EventLoopGroup::new(2)?;
    for _ in 0..3 {
        timeline.note(format_args!("next() runs a task on {}", group.next().submit(here).wait()?));
    }
    Ok(())
}

fn here() -> String {
    thread::current().name().unwrap_or_default().to_owned()
}

#[apply(scenario)]
fn a_boss_two_workers_and_an_offloaded_handler(timeline: &Timeline) -> Result<()> {
    let group = |name: &str, threads| EventLoopGroup::builder().name(name).threads(threads);
    let (boss, workers) = (group("boss", 1).build()?, group("worker", 2).build()?);
    let (offload, slow_work) = (group("offload", 2).tasks_only().build()?, Gate::new());
    let (theirs, gate) = (timeline.clone(), slow_work.clone());
    let server = Server::builder(&workers).boss(&boss).pipeline(move |p| {
        let (first, second, gate) = (theirs.clone(), theirs.clone(), gate.clone());
        p.codec(Lines::new(64))
            .on_read(move |ctx, line| {
                first.note(format_args!("{}: the first handler reads {line:?}", here()));
                if line.ends_with("ping") {
                    ctx.send(".".into())
                } else {
                    ctx.forward(line)
                }
                Ok(())
            })
            .offload(&offload, |p| {
                p.on_read(move |ctx, line| {
                    if line.ends_with("slow") {
                        gate.pass();
                    }
                    second.note(format_args!("{}: the second handler answers {line:?}", here()));
                    ctx.send(".".into());
                    Ok(())
                })
            })
    });
    let server = server.bind(LOOPBACK).wait()?;
    let ask = |peer: &Peer, line: &str| peer.send(format!("{line}\n")).map(|()| peer.expect(".\n"));
    let connect = |greeting| -> Result<Peer> {
        let peer = Peer::connect(server.local_addr())?;
        ask(&peer, greeting).map(|()| peer)
    };
    let (a, b, c) = (connect("a: hello")?, connect("b: hello")?, connect("c: hello")?);

    a.send("a: slow\n")?;
    slow_work.await_arrivals(1);
    ask(&a, "a: ping")?;
    ask(&c, "c: ping")?;
    ask(&b, "b: again")?;
    thread::sleep(timeline.seconds(10.0));
    slow_work.open();
    a.expect(".\n");
    ask(&c, "c: again")
}

#[apply(scenario)]
fn a_console_that_quits(timeline: &Timeline) -> Result<()> {
    let (server, group) = (PeerListener::bind(LOOPBACK)?, EventLoopGroup::new(2)?);
    let client = Client::builder(&group).pipeline(|p| p.codec(Lines::new(64)));
    let channel = client.connect(server.address()).wait()?;
    let stopper = group.clone();
    channel.closed().listen(move |_| drop(stopper.shutdown()));

    timeline.note("the console is given one, two, three, q and four");
    let console = thread::spawn(move || {
        let mut lines = ["one", "two", "three", "q", "four"].into_iter().take_while(|l| *l != "q");
        lines.try_for_each(|line| channel.send(line.into())).map(|()| drop(channel.close()))
    });
    for line in String::from_utf8_lossy(&server.accept()?.receive_all()?).lines() {
        timeline.note(format_args!("the server gets {line}"));
    }
    console.join().unwrap()?;
    timeline.note("the console thread ends");
    group.terminated().wait()?;
    timeline.note("the close listener has shut the group down");
    drop((client, group));
    assert!(timeline.sim().is_none_or(|sim| sim.stats("test").threads == 1));
    timeline.note("all threads have ended");
    Ok(())
}

fn back_off_on_a_wheel(timeline: &Timeline, timer: WheelTimer) -> Result<()> {
    fn run(timer: &TimerHandle, timeline: Timeline, done: Gate, number: u64) {
        timeline.note(format_args!("run {}", number + 1));
        let backoff = Backoff::linear(timeline.seconds(0.5), timeline.seconds(5.0));
        match backoff.max_attempts(11).delay(number) {
            Some(delay) => {
                timer.schedule(delay, move |timer| run(timer, timeline, done, number + 1)).unwrap();
            }
            None => done.open(),
        }
    }
    let done = Gate::new();
    let (theirs, opener) = (timeline.clone(), done.clone());
    timer.schedule(timeline.seconds(0.5), move |timer| run(timer, theirs, opener, 0))?;
    done.pass();
    assert!(timer.stop().is_empty());
    Ok(())
}

#[apply(scenario)]
fn a_backoff_on_the_default_wheel(timeline: &Timeline) -> Result<()> {
    back_off_on_a_wheel(timeline, WheelTimer::new()?)
}

#[apply(scenario)]
fn a_backoff_on_a_wheel_of_100_microseconds(timeline: &Timeline) -> Result<()> {
    let tick = std::time::Duration::from_micros(100);
    back_off_on_a_wheel(timeline, WheelTimer::builder().tick(tick).build()?)
}

//! The RabbitMQ client: reconnecting, blocking, clocks, and frames that no broker would send.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use amq_protocol::frame::AMQPFrame::{self, Body, Header, Method};
use amq_protocol::frame::{AMQPContentHeader, ProtocolVersion};
use amq_protocol::protocol::AMQPClass::{Basic, Connection};
use amq_protocol::protocol::basic::AMQPMethod::{Ack, Consume, Deliver, Nack, Publish};
use amq_protocol::protocol::{basic, connection};
use tickwire::time::wall_clock;
use tickwire::{Error, Result, thread};
use tickwire_delay::{Refusal, Task};
use tickwire_sim::{Chaos, Family, Sim};
use tickwire_suite::{Logs, ms, secs};

use crate::scripted_rabbitmq::{RabbitMQ, encode};
use crate::{LONG, PASSWORD, expect_error, open};

fn is_publish(frame: &AMQPFrame) -> bool {
    matches!(frame, Method(_, Basic(Publish(_))))
}

fn deliver(channel: u16, delivery_tag: u64, body_size: u64) -> [AMQPFrame; 2] {
    let method = basic::Deliver { consumer_tag: "1".into(), delivery_tag, ..Default::default() };
    let header = AMQPContentHeader { class_id: 60, body_size, properties: Default::default() };
    [Method(channel, Basic(Deliver(method))), Header(channel, header)]
}

#[tickwire_sim::test(seeds = 30)]
fn no_confirmed_task_is_lost_or_early_through_crashes_and_network_faults(sim: &Sim) -> Result<()> {
    let (rabbit, url) = RabbitMQ::start(sim);
    let (queue, handled) = (open(&url)?, Arc::new(Mutex::new(BTreeMap::new())));
    let theirs = handled.clone();
    sim.host("worker", move || {
        let queue = loop {
            match open(&url) {
                Ok(queue) => break queue,
                Err(_) => thread::sleep(secs(1)),
            }
        };
        let handled = theirs.clone();
        let worker = queue.worker().threads(2).batch(2).max_attempts(1000).start(move |task| {
            let is_due = task.due() <= wall_clock();
            if task.id().ends_with('0') && task.attempt() == 1 {
                return Err(Error::other("not yet"));
            }
            *handled.lock().unwrap().entry(task.id().to_owned()).or_insert(true) &= is_due;
            Ok(())
        });
        worker?.stopped().wait()
    });
    sim.chaos(
        Chaos::default().crash(["rabbit", "worker"]).without(Family::Clock).calm_after(secs(30)),
    );
    let mut puts = Vec::new();
    for number in 0..40 {
        puts.push(queue.put(Task::new("").id(number.to_string()).due(ms(sim.random(0..3000)))));
        thread::sleep(ms(sim.random(0..3) * 300));
    }
    let confirmed: Vec<_> = puts.into_iter().filter_map(|put| put.wait().ok()).collect();
    sim.calm();
    queue.put(Task::new("")).wait()?;
    let deadline = sim.elapsed() + secs(600);
    while rabbit.broker().held() > 0 {
        assert!(sim.elapsed() < deadline, "tasks are stuck");
        thread::sleep(secs(1));
    }
    let handled = handled.lock().unwrap();
    confirmed.iter().for_each(|put| assert_eq!(handled.get(&put.id), Some(&true), "{put:?}"));
    Ok(())
}

#[tickwire_sim::test(seeds = 5)]
fn a_broker_that_loses_power_ends_leases_and_is_sent_unconfirmed_puts_again(
    sim: &Sim,
) -> Result<()> {
    let ((_rabbit, url), logs) = (RabbitMQ::start(sim), Logs::capture());
    let queue = open(&url)?;
    queue.put(Task::new("").id("held")).wait()?;
    let held = queue.claim(1, LONG).wait()?.remove(0);
    sim.power_cut("rabbit");
    let (put, ack) = (queue.put(Task::new("").id("new").due(secs(20))), held.ack());
    assert_eq!(Refusal::of(&ack.wait().unwrap_err()), Some(Refusal::StaleLease));
    logs.wait_for("the leases of \"texts\" have ended: the peer has been silent for 10s");
    sim.restart("rabbit");
    put.wait()?;
    for expected in [("held", 2), ("new", 1)] {
        let task = queue.claim(1, LONG).wait()?.remove(0);
        assert_eq!((task.id(), task.attempt()), expected);
    }
    Ok(())
}

#[tickwire_sim::test(seeds = 5)]
fn every_kind_of_call_fails_in_time_while_the_broker_is_away(sim: &Sim) -> Result<()> {
    let (_rabbit, url) = RabbitMQ::start(sim);
    let queue = open(&url)?;
    sim.kill("rabbit");
    let start = sim.elapsed();
    let calls = [
        queue.put(Task::new("")).map(drop),
        queue.claim(1, LONG).map(drop),
        queue.stats().map(drop),
    ];
    for call in calls {
        expect_error(call.wait(), &["gave up on RabbitMQ at rabbit:5672 after 30s", "refused"]);
    }
    assert!((secs(30)..secs(31)).contains(&(sim.elapsed() - start)));
    let claim = queue.claim(1, LONG);
    queue.store().close().wait()?;
    expect_error(claim.wait(), &["Closed"]);
    assert!(sim.elapsed() - start < secs(32));
    Ok(())
}

#[tickwire_sim::test(seeds = 5)]
fn a_blocked_connection_is_sent_nothing_and_acks_go_on(sim: &Sim) -> Result<()> {
    let (rabbit, url) = RabbitMQ::start(sim);
    let queue = open(&url)?;
    queue.put(Task::new("")).wait()?;
    let blocked = connection::Blocked { reason: "low on disk".into() };
    rabbit.change(|broker| broker.tell_publishers(connection::AMQPMethod::Blocked(blocked)));
    let task = queue.claim(1, LONG).wait()?.remove(0);
    thread::sleep(secs(1));
    expect_error(task.retry(secs(1)).wait(), &["blocked publishers (low on disk)"]);
    task.ack().wait()?;
    let put = queue.put(Task::new(""));
    thread::sleep(secs(20));
    assert_eq!((put.is_done(), rabbit.broker().held()), (false, 0));
    rabbit.change(|broker| {
        broker.tell_publishers(connection::AMQPMethod::Unblocked(Default::default()))
    });
    put.wait().map(drop)
}

#[tickwire_sim::test(seeds = 5)]
fn retries_that_wait_for_a_blocked_broker_do_not_stop_claims(sim: &Sim) -> Result<()> {
    let (rabbit, url) = RabbitMQ::start(sim);
    let queue = open(&url)?;
    queue.put_all(vec![Task::new(""); 20]).wait()?;
    let blocked = connection::AMQPMethod::Blocked(Default::default());
    rabbit.change(|broker| broker.tell_publishers(blocked));
    thread::sleep(secs(1));
    let mut retries = Vec::new();
    for _ in 0..20 {
        let tasks = queue.claim_within(1, LONG, secs(5)).wait()?;
        retries.push(tasks.first().expect("the next task comes").retry(LONG));
    }
    assert!(retries.iter().all(|retry| !retry.is_done()));
    let unblocked = connection::AMQPMethod::Unblocked(Default::default());
    rabbit.change(|broker| broker.tell_publishers(unblocked));
    retries.into_iter().try_for_each(|retry| retry.wait())?;
    assert_eq!(rabbit.broker().held(), 20);
    Ok(())
}

#[tickwire_sim::test(seeds = 5)]
fn a_claim_that_is_made_late_in_an_outage_has_its_whole_timeout(sim: &Sim) -> Result<()> {
    let (_rabbit, url) = RabbitMQ::start(sim);
    let queue = open(&url)?;
    queue.put(Task::new("").id("kept")).wait()?;
    sim.kill("rabbit");
    let early = queue.claim(1, LONG);
    thread::sleep(secs(29));
    let late = queue.claim(1, LONG);
    expect_error(early.wait(), &["gave up"]);
    sim.restart("rabbit");
    assert_eq!(late.wait()?[0].id(), "kept");
    Ok(())
}

#[tickwire_sim::test(seeds = 3)]
fn a_message_that_is_turned_down_or_never_confirmed_is_no_success(sim: &Sim) -> Result<()> {
    let (rabbit, url) = RabbitMQ::start(sim);
    let (queue, mut delivery_tag) = (open(&url)?, 0);
    rabbit.tamper(move |frame| {
        delivery_tag += u64::from(is_publish(frame));
        let nack = Basic(Nack(basic::Nack { delivery_tag, ..Default::default() }));
        is_publish(frame).then(|| encode([Method(frame.channel_id(), nack)]))
    });
    expect_error(queue.put(Task::new("")).wait(), &["gave up", "turned the message down"]);
    rabbit.tamper(|frame| is_publish(frame).then(Vec::new));
    expect_error(
        open(&url)?.put(Task::new("")).wait(),
        &["the outcome is unknown", "not confirmed"],
    );
    Ok(())
}

#[tickwire_sim::test(seeds = 5)]
fn a_consumer_whose_clock_is_behind_gets_no_task_before_its_own_clock_says_so(
    sim: &Sim,
) -> Result<()> {
    let (_rabbit, url) = RabbitMQ::start(sim);
    let queue = open(&url)?;
    queue.put(Task::new("").due(secs(3))).wait()?;
    sim.step_clock_back("test", secs(60));
    let task = queue.claim(1, LONG).wait()?.remove(0);
    assert!(task.due() <= wall_clock() && wall_clock() < task.due() + secs(1));
    assert_eq!(task.attempt(), 1);
    Ok(())
}

#[tickwire_sim::test(seeds = 2)]
fn a_hostile_frame_confirms_nothing_and_the_put_is_sent_again(sim: &Sim) -> Result<()> {
    let ((rabbit, url), logs) = (RabbitMQ::start(sim), Logs::capture());
    let queue = open(&url)?;
    type Forge = fn(u16) -> Vec<u8>;
    let hostile: [(Forge, &str); 10] = [
        (|_| b"HTTP/1.1 400 Bad Request\r\n".into(), "the limit is 1048576"),
        (|_| vec![1, 0, 1, 0, 0, 0, 1, 60, 0xCE], "malformed"),
        (|_| deeply_nested_start(), "malformed"),
        (
            |_| encode([AMQPFrame::ProtocolHeader(ProtocolVersion::amqp_0_9_1())]),
            "does not have AMQP 0-9-1",
        ),
        (|_| vec![8, 0, 5, 0, 0, 0, 0, 0xCE], "wrong channel"),
        (|_| encode(deliver(999, 1, 0)), "not open"),
        (|channel| encode([Body(channel, vec![0])]), "out of order"),
        (|channel| encode(deliver(channel, 1, u64::MAX)), "the limit is 134217728"),
        (
            |channel| encode(deliver(channel, 1, 1).into_iter().chain([Body(channel, vec![0; 2])])),
            "out of order",
        ),
        (
            |channel| {
                encode([Method(
                    channel,
                    Basic(Ack(basic::Ack { delivery_tag: 99, multiple: true })),
                )])
            },
            "",
        ),
    ];
    for (count, (forge, complaint)) in hostile.into_iter().enumerate() {
        let before = logs.containing(complaint).len();
        rabbit.once(is_publish, forge);
        queue.put(Task::new("text")).wait()?;
        assert_eq!(rabbit.broker().held(), count + 1);
        assert!(complaint.is_empty() || logs.containing(complaint).len() > before, "{complaint}");
    }
    Ok(())
}

/// A `connection.start` whose table has tables 20,000 deep.
fn deeply_nested_start() -> Vec<u8> {
    const DEPTH: u32 = 20_000;
    let mut payload = vec![0, 10, 0, 10, 0, 9];
    for level in (1..=DEPTH).rev() {
        payload.extend((7 * level).to_be_bytes().into_iter().chain(*b"\x01aF"));
    }
    payload.extend([0; 12]);
    [&[1, 0, 0][..], &(payload.len() as u32).to_be_bytes(), &payload, &[0xCE]].concat()
}

#[tickwire_sim::test(seeds = 1)]
fn a_flood_of_deliveries_or_a_tag_given_twice_ends_the_session(sim: &Sim) -> Result<()> {
    sim.exact(ms(1));
    let (rabbit, url) = RabbitMQ::start(sim);
    let queue = open(&url)?;
    let is_consume = |frame: &AMQPFrame| matches!(frame, Method(_, Basic(Consume(_))));
    rabbit.once(is_consume, |channel| encode((1..17_000).flat_map(|tag| deliver(channel, tag, 0))));
    queue.put(Task::new("").id("first")).wait()?;
    let task = queue.claim(1, LONG).wait()?.remove(0);
    assert_eq!(task.id(), "first");
    task.ack().wait()?;

    rabbit.once(is_consume, |channel| {
        let ok = Method(channel, Basic(basic::AMQPMethod::ConsumeOk(Default::default())));
        encode(deliver(channel, 7, 0).into_iter().chain(deliver(channel, 7, 0)).chain([ok]))
    });
    queue.put(Task::new("").id("second")).wait()?;
    assert_eq!(queue.claim(1, LONG).wait()?[0].id(), "second");
    Ok(())
}

#[tickwire_sim::test(seeds = 2)]
fn a_bad_handshake_is_an_error_that_never_quotes_the_password(sim: &Sim) {
    let ((rabbit, url), logs) = (RabbitMQ::start(sim), Logs::capture());
    let close = |reply_code| {
        let close =
            connection::Close { reply_code, reply_text: PASSWORD.into(), ..Default::default() };
        connection::AMQPMethod::Close(close)
    };
    let tune =
        connection::AMQPMethod::Tune(connection::Tune { frame_max: 8, ..Default::default() });
    for (reply, error) in [
        (Some(close(403)), "wrong user or password"),
        (Some(close(541)), "authentication failed with code 541"),
        (Some(tune), "frame_max is too small"),
        (Some(connection::AMQPMethod::OpenOk(Default::default())), "does not fit"),
        (None, "cannot log in: timed out after 10s"),
    ] {
        let is_start_ok = |frame: &AMQPFrame| {
            matches!(frame, Method(_, Connection(connection::AMQPMethod::StartOk(_))))
        };
        rabbit.once(is_start_ok, |_| encode(reply.map(|reply| Method(0, Connection(reply)))));
        expect_error(open(&url), &["cannot open RabbitMQ at rabbit:5672", error]);
    }
    thread::sleep(secs(1));
    assert_eq!(logs.containing(PASSWORD), [""; 0]);
}

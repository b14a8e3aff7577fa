//! The Redis client: reconnecting, timeouts, waking, and replies that no Redis would give.

use tickwire::bytes::Bytes;
use tickwire::{ErrorKind, Result, thread};
use tickwire_delay::{MAX_BODY, Task};
use tickwire_sim::Sim;
use tickwire_suite::{Logs, ms, secs};

use crate::scripted_redis::{Redis, URL, YES};
use crate::{LONG, PASSWORD, expect_error, open};

/// The reply to a claim that finds nothing, with the microseconds until a task is due.
fn nothing_until(micros: i64) -> String {
    format!("*2\r\n:{micros}\r\n$0\r\n\r\n")
}

const TASK: &str = "*8\r\n:-1\r\n$0\r\n\r\n:0\r\n$1\r\na\r\n:1000\r\n:1\r\n$4\r\ntext\r\n$-1\r\n";

fn task() -> Task {
    Task::new("text").id("a")
}

#[tickwire_sim::test(seeds = 5)]
fn a_put_to_a_server_that_loses_power_is_sent_again_as_the_same_call(sim: &Sim) -> Result<()> {
    let (redis, logs) = (Redis::start(sim), Logs::capture());
    let queue = open(URL)?;
    let put = queue.put(task().due(secs(3)));
    thread::sleep(secs(1));
    sim.power_cut("redis");
    thread::sleep(secs(14));
    redis.will_reply([YES]);
    sim.restart("redis");
    assert!(!put.wait()?.is_duplicate);
    let [first, second] = &redis.take_calls()[..] else { panic!("it is sent twice") };
    assert_eq!(
        (&*first.mode, &*second.mode, &*first.steps),
        ("first", "again", "put 1 a -3001 text")
    );
    assert_eq!((&first.number, &first.steps), (&second.number, &second.steps));
    logs.wait_for("the peer has been silent for 10s");
    logs.wait_for("Redis at redis:6379 is connected again");
    Ok(())
}

#[tickwire_sim::test(seeds = 5)]
fn reconnects_back_off_and_no_log_or_error_shows_the_password(sim: &Sim) -> Result<()> {
    let (redis, logs) = (Redis::start(sim), Logs::capture());
    let queue = open(URL)?;
    redis.state().refuses_password = true;
    sim.reset("test", "redis");
    thread::sleep(ms(50));
    let start = sim.elapsed();
    let put = queue.put(task());
    expect_error(
        put.wait(),
        &["gave up on Redis at redis:6379 after 30s", "wrong user or password", "TimedOut"],
    );
    assert!((secs(30)..secs(30) + ms(110)).contains(&(sim.elapsed() - start)));
    let logins = redis.state().logins.clone();
    for (pair, doublings) in logins[1..].windows(2).zip(1..) {
        let full = ms(100 << doublings).min(secs(2));
        assert!((full / 2..full + ms(10)).contains(&(pair[1] - pair[0])), "{logins:?}");
    }
    assert!(logins.len() > 15 && redis.take_calls().is_empty());
    assert!(!logs.containing("wrong user").is_empty() && logs.containing(PASSWORD).is_empty());
    assert!(!format!("{queue:?} {:?}", queue.store()).contains(PASSWORD));

    redis.state().refuses_password = false;
    redis.will_reply([YES]);
    queue.put(task()).wait().map(drop)
}

#[tickwire_sim::test(seeds = 5)]
fn a_server_that_comes_back_less_durable_is_given_nothing(sim: &Sim) -> Result<()> {
    let redis = Redis::start(sim);
    let queue = open(URL)?;
    sim.kill("redis");
    redis.state().is_volatile = true;
    sim.restart("redis");
    thread::sleep(ms(50));
    expect_error(queue.put(task()).wait(), &["appendonly is no", "durability=unchecked"]);
    assert_eq!(redis.take_calls(), []);
    Ok(())
}

#[tickwire_sim::test(seeds = 5)]
fn calls_that_are_never_answered_all_fail_in_time_and_say_whether_they_were_sent(
    sim: &Sim,
) -> Result<()> {
    let _redis = Redis::start(sim);
    let (queue, start) = (open(URL)?, sim.elapsed());
    let sent = queue.put(task());
    thread::sleep(secs(1));
    sim.power_cut("redis");
    let unsent: Vec<_> = (0..2500).map(|_| queue.put(task())).collect();
    expect_error(sent.wait(), &["the outcome is unknown: gave up"]);
    for put in unsent {
        assert!(put.wait().unwrap_err().to_string().starts_with("gave up"));
    }
    assert!(sim.elapsed() - start < secs(32));
    Ok(())
}

#[tickwire_sim::test(seeds = 5)]
fn a_call_that_is_made_late_in_an_outage_has_its_whole_timeout(sim: &Sim) -> Result<()> {
    let _redis = Redis::start(sim);
    let queue = open(URL)?;
    sim.kill("redis");
    let ends = [1, 1, 27].map(|pause| {
        thread::sleep(secs(pause));
        let (sim, start) = (*sim, sim.elapsed());
        let claim = (pause > 1).then(|| queue.claim(1, LONG).map(drop));
        let calls = claim.into_iter().chain([queue.put(task()).map(drop)]);
        let timed = calls.map(|call| call.map_result(move |end| Ok((end, sim.elapsed() - start))));
        timed.collect::<Vec<_>>()
    });
    for timed in ends.into_iter().flatten() {
        let (end, waited) = timed.wait()?;
        expect_error(end, &["gave up"]);
        assert!((secs(30)..secs(31)).contains(&waited), "{waited:?}");
    }
    Ok(())
}

#[tickwire_sim::test(seeds = 5)]
fn callers_who_were_answered_together_share_the_next_call(sim: &Sim) -> Result<()> {
    let redis = Redis::start(sim);
    let queue = open(URL)?;
    let three = "*2\r\n:-1\r\n$3\r\nyyy\r\n";
    redis.will_reply([YES, three, three, YES]);
    let first = queue.put(task());
    thread::sleep(ms(1));
    let others = [(); 2].map(|()| queue.put(task()));
    first.wait()?;
    queue.put(task()).wait()?;
    assert!(others.iter().all(|put| put.is_done()));
    let [.., last] = [(); 3].map(|()| queue.put(task()));
    last.wait()?;
    // Two of the three do not come back, and the one that does is not kept for long.
    let start = sim.elapsed();
    queue.put(task()).wait()?;
    assert!(sim.elapsed() - start < ms(5));
    let calls = redis.take_calls();
    assert!(calls.iter().map(|call| &call.steps[..5]).eq(["put 1", "put 3", "put 3", "put 1"]));
    Ok(())
}

#[tickwire_sim::test(seeds = 2)]
fn a_renewal_and_an_ack_overtake_a_backlog_of_puts(sim: &Sim) -> Result<()> {
    let redis = Redis::start(sim);
    let queue = open(URL)?;
    let verdicts = format!("$1000\r\n{}\r\n", "y".repeat(1000));
    let [puts, all] = ["*2\r\n:-1\r\n", "*4\r\n:-1\r\n$1\r\ny\r\n$1\r\ny\r\n"]
        .map(|head| format!("{head}{verdicts}"));
    redis.will_reply([TASK, &puts, &all, &puts, &puts].map(str::to_owned));
    let delivery = queue.claim(1, LONG).wait()?.remove(0);
    thread::sleep(ms(10));
    let flood = queue.put_all(vec![task(); 4000]);
    thread::sleep(ms(1));
    let (renewal, ack) = (delivery.renew(LONG), delivery.ack());
    renewal.wait().and(ack.wait())?;
    assert!(!flood.is_done());
    assert_eq!(flood.wait()?.len(), 4000);
    let calls = redis.take_calls();
    let firsts: Vec<_> = calls.iter().filter_map(|call| call.steps.split(' ').next()).collect();
    assert_eq!(firsts, ["claim", "put", "renew", "put", "put"]);
    Ok(())
}

#[tickwire_sim::test(seeds = 5)]
fn a_server_that_is_not_ready_is_asked_again_and_a_refusal_is_passed_on(sim: &Sim) -> Result<()> {
    let redis = Redis::start(sim);
    let queue = open(URL)?;
    redis.will_reply([
        "-LOADING wait\r\n",
        "-BUSY wait\r\n",
        "-READONLY replica\r\n",
        "-NOSCRIPT no\r\n",
        YES,
    ]);
    queue.put(task()).wait()?;
    let calls = redis.take_calls();
    let verbs: Vec<_> = calls.iter().map(|call| &*call.verb).collect();
    assert_eq!(verbs, ["EVALSHA", "EVALSHA", "EVALSHA", "EVALSHA", "EVAL"]);
    assert!(calls[1].at - calls[0].at >= ms(100));
    assert_eq!(redis.state().logins.len(), 2, "a replica is left");

    redis.will_reply(["-MISCONF no \x1b[2J disk\r\n", "-MOVED 1 other:6379\r\n"]);
    expect_error(queue.put(task()).wait(), &["Redis at redis:6379: MISCONF no \\x1b[2J disk"]);
    expect_error(queue.put(task()).wait(), &["redirects are not followed"]);
    Ok(())
}

#[tickwire_sim::test(seeds = 2)]
fn a_hostile_reply_acknowledges_nothing_and_costs_only_its_connection(sim: &Sim) -> Result<()> {
    let redis = Redis::start(sim);
    let queue = open(URL)?;
    let hostile = [
        "*1\r\n".repeat(10_000),
        "x".repeat(5000),
        "HTTP/1.1 400 Bad Request\r\n".into(),
        "$9223372036854775807\r\n".into(),
        "*4294967296\r\n".into(),
        ":99999999999999999999\r\n".into(),
        "+OK\r\n".into(),
        "*1\r\n:-1\r\n".into(),
        "*3\r\n:-1\r\n$1\r\ny\r\n:0\r\n".into(),
        // A task for a step that there is not.
        TASK.replace("\r\n:0\r\n", "\r\n:7\r\n"),
    ];
    for reply in hostile {
        redis.will_reply([&reply, YES].map(|reply| reply.to_owned()));
        queue.put(task()).wait()?;
        let modes: Vec<_> = redis.take_calls().into_iter().map(|call| call.mode).collect();
        assert_eq!(modes, ["first", "again"], "{reply:.40}");
    }
    for outcome in ["$0\r\n", "$1\r\n?", "$2\r\nyy"] {
        redis.will_reply([format!("*2\r\n:-1\r\n{outcome}\r\n")]);
        expect_error(queue.put(task()).wait(), &["does not fit the request"]);
    }
    // A sweep that never gets further.
    redis.will_reply(["*2\r\n:-1\r\n$7\r\n0 0 0 9\r\n"]);
    expect_error(queue.requeue_all().wait(), &["does not fit the request"]);
    // A reply that never ends, though the pongs that pass for its bytes keep coming.
    redis.will_reply(["*2\r\n:-1\r\n$100000\r\n", YES]);
    expect_error(queue.put(task()).wait(), &["the outcome is unknown", "timed out after 30s"]);
    queue.put(task()).wait()?;
    Ok(())
}

#[tickwire_sim::test(seeds = 5)]
fn a_consumer_sleeps_until_a_task_is_due_a_hint_comes_or_its_poll_is_up(sim: &Sim) -> Result<()> {
    let redis = Redis::start(sim);
    let queue = open(URL)?;
    redis.will_reply([-1, -1, -1, 3_000_000].map(nothing_until));
    redis.will_reply([TASK]);
    let claim = queue.claim(10, secs(30));
    thread::sleep(secs(7));
    let subscriber = redis.state().subscribers[0].clone();
    subscriber.send("*3\r\n$7\r\nmessage\r\n$16\r\ntickwire:{texts}\r\n$1\r\n0\r\n".into())?;
    assert_eq!(claim.wait()?[0].body(), "text");
    let calls = redis.take_calls();
    assert!(calls.iter().all(|call| call.steps == "claim 1 10 30000"));
    let tenths: Vec<_> =
        calls.iter().map(|call| (call.at - calls[0].at + ms(20)).as_millis() / 100).collect();
    assert_eq!(
        tenths,
        [0, 0, 50, 70, 100],
        "at once, on subscribing, the poll, the hint, when due"
    );
    Ok(())
}

#[tickwire_sim::test(seeds = 5)]
fn tasks_for_a_claim_that_was_cancelled_in_flight_are_released(sim: &Sim) -> Result<()> {
    let redis = Redis::start(sim);
    let queue = open(URL)?;
    redis.will_reply([TASK, YES]);
    let claim = queue.claim(1, LONG);
    thread::sleep(ms(1));
    assert!(claim.cancel());
    queue.store().close().wait()?;
    assert!(redis.take_calls()[1].steps.starts_with("release 1 a "));
    Ok(())
}

#[tickwire_sim::test(seeds = 5)]
fn a_close_does_not_wait_for_a_server_on_behalf_of_a_claim_and_leaves_no_socket(
    sim: &Sim,
) -> Result<()> {
    let redis = Redis::start(sim);
    let group = tickwire::EventLoopGroup::new(1)?;
    let descriptors = sim.stats("test").descriptors;
    let queue = tickwire_delay::Store::open(&group, URL).wait()?.queue("texts")?;
    redis.will_reply([-1, -1].map(nothing_until));
    let claim = queue.claim(1, LONG);
    thread::sleep(secs(1));
    sim.kill("redis");
    thread::sleep(secs(10));
    let start = sim.elapsed();
    queue.store().close().wait()?;
    assert_eq!(claim.wait().unwrap_err().kind(), ErrorKind::Closed);
    thread::sleep(ms(10));
    assert!(sim.elapsed() - start < ms(250));
    assert_eq!(sim.stats("test").descriptors, descriptors);
    Ok(())
}

#[tickwire_sim::test(seeds = 1)]
fn puts_beyond_the_limit_are_refused_and_a_lease_can_still_be_settled(sim: &Sim) -> Result<()> {
    let redis = Redis::start(sim);
    let queue = open(URL)?;
    redis.will_reply([TASK]);
    let delivery = queue.claim(1, LONG).wait()?.remove(0);
    sim.kill("redis");
    let flood = queue.put_all(vec![Task::new(Bytes::from(vec![0; MAX_BODY])); 300]);
    expect_error(queue.put(task()).wait(), &["256 MiB of calls are waiting", "Overloaded"]);
    assert!(!delivery.ack().is_done() && !flood.is_done());
    Ok(())
}

//! The service of the `http_server` example, with hyper's clients, under every kind of trouble.

use std::cell::RefCell;
use std::time::{Duration, SystemTime};

use tickwire::future::timeout;
use tickwire::{EventLoopGroup, Result, sometimes, thread};
use tickwire_http_tests::service::GREETING;
use tickwire_http_tests::{Client, Protocol, fetch, serve_example};
use tickwire_hyper::Connector;
use tickwire_sim::{Chaos, Family, Sim, Simulation};
use tickwire_suite::{ms, pattern, secs};

const CALM: Duration = secs(20);

/// Repeats a request until it is answered, and checks the answer.
async fn insist(sim: Sim, client: Client) {
    let body = pattern(1 << sim.random(0..18));
    let (path, body, expected) = match sim.random(0..3) {
        0 => ("/", None, GREETING.into()),
        1 => ("/sleep/700", None, "slept for 700 ms\n".into()),
        _ => ("/echo", Some(body.clone()), body),
    };
    loop {
        // Stalls and TCP's retransmissions outlast the calm by up to 130 s.
        assert!(sim.elapsed() < CALM + secs(240), "{path} has no answer long after the calm");
        let request = fetch(&client, &format!("http://server:8080{path}"), body.clone());
        match timeout(secs(45), request).await.flatten() {
            Ok(response) => {
                assert_eq!(response.status(), 200);
                return assert!(*response.body() == expected, "{path} has a wrong body");
            }
            Err(error) => {
                let is_cut_short = error.to_string().contains("error reading a body");
                sometimes!(is_cut_short, "a response is cut short");
                tickwire::future::sleep(ms(500)).await;
            }
        }
    }
}

fn visit(sim: Sim, protocol: Protocol) -> Result<()> {
    let group = EventLoopGroup::new(2)?;
    let client = protocol.client(Connector::new(&group));
    for _ in 0..3 {
        let requests = [(); 2].map(|()| group.next().spawn(insist(sim, client.clone())));
        group.next().all(requests).wait()?;
        thread::sleep(ms(sim.random(0..2000)));
    }
    Ok(())
}

fn service(sim: &Sim) -> Result<()> {
    sim.host("server", || {
        let group = EventLoopGroup::new(2)?;
        group.shutdown_on_signal()?;
        // A signal can come before the bind.
        serve_example(&group, "0.0.0.0:8080").map_or(Ok(()), |server| server.closed().wait())
    });
    let sim = *sim;
    let clients = [("http1", Protocol::Http1), ("http2", Protocol::Http2)]
        .map(|(name, protocol)| sim.client(name, move || visit(sim, protocol)));
    sim.chaos(
        Chaos::default().crash(["server"]).on(Family::Terminate, ["server"]).calm_after(CALM),
    );
    clients.into_iter().try_for_each(|client| client.wait())
}

#[tickwire_sim::test(seeds = 60)]
fn every_request_gets_its_right_answer_through_crashes_and_partitions(sim: &Sim) -> Result<()> {
    service(sim)
}

#[tickwire_sim::test(seeds = 20)]
fn hypers_client_can_be_killed_at_any_point(sim: &Sim) -> Result<()> {
    let sim = *sim;
    sim.host("server", || serve_example(&EventLoopGroup::new(1)?, "0.0.0.0:8080")?.closed().wait());
    sim.host("http1", move || visit(sim, Protocol::Http1));
    sim.host("http2", move || visit(sim, Protocol::Http2));
    sim.chaos(Chaos::none().crash(["http1", "http2"]).calm_after(secs(5)));
    thread::sleep(secs(5));
    sim.client("survivor", move || visit(sim, Protocol::Http2)).wait()
}

/// The first run of a process fills whatever lazy statics there are, and the order changes what each
/// run finds there.
#[test]
fn a_seed_has_the_same_digest_in_every_run() {
    let simulation = Simulation::new(service);
    let digest = |seed| {
        let run = simulation.run(seed);
        let digest = run.digest;
        run.unwrap();
        digest
    };
    let first: Vec<_> = (0..12).map(digest).collect();
    let mut again: Vec<_> = (0..12).rev().map(digest).collect();
    again.reverse();
    assert_eq!(first, again);
    assert!(first.windows(2).all(|pair| pair[0] != pair[1]));
}

/// hyper keeps its `Date` this way.
#[tickwire_sim::test(seeds = 50)]
fn no_thread_is_stalled_while_it_reads_stds_clock_with_a_thread_local_borrowed(
    sim: &Sim,
) -> Result<()> {
    thread_local!(static DATE: RefCell<SystemTime> = const { RefCell::new(SystemTime::UNIX_EPOCH) });
    let keep_date = || {
        for _ in 0..200 {
            DATE.with_borrow_mut(|date| *date = (0..5).map(|_| SystemTime::now()).max().unwrap());
            thread::sleep(ms(10));
        }
        Ok(())
    };
    let hosts = ["a", "b"].map(|name| sim.client(name, keep_date));
    sim.chaos(Chaos::none().with(Family::Stall).calm_after(secs(2)));
    hosts.into_iter().try_for_each(|host| host.wait())
}

#[tickwire_sim::test(seeds = 2)]
fn a_spin_on_stds_clock_still_ends() {
    let start = std::time::Instant::now();
    while start.elapsed() < ms(1) {}
}

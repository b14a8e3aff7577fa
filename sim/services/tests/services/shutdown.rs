//! How a server ends, and what its clients make of that.

use tickwire::{ErrorKind, Result, thread};
use tickwire_sim::Sim;
use tickwire_suite::{Logs, Peer, apply, eventually, ms, on_both, secs};
use tickwire_thrift::{Model, Server};

use crate::lab::*;
use crate::raw;

#[track_caller]
fn expect_farewell(peer: &Peer, reason: &str) -> Result<()> {
    let farewell = raw::receive(peer)?;
    assert_eq!(
        (farewell.name.as_str(), farewell.exception().message.as_str()),
        ("$closing", reason)
    );
    peer.expect_last("");
    Ok(())
}

#[apply(on_both)]
#[seeds(5)]
fn a_shutdown_answers_the_calls_in_progress_and_then_says_so() -> Result<()> {
    for (model, style) in arrangements() {
        let (server, probe) = serve(small(model), style)?;
        let peer = Peer::connect(server.local_addr())?;
        peer.send(raw::run(1, GATED))?;
        probe.await_starts(1);
        let terminated = server.shutdown();
        thread::sleep(ms(5));
        assert!(!terminated.is_done());
        probe.open();
        peer.expect(raw::ran(0, 1));
        expect_farewell(&peer, "the server is shutting down")?;
        drop(peer);
        terminated.wait()?;
        assert!(Peer::connect(server.local_addr()).is_err());
    }
    Ok(())
}

#[apply(on_both)]
fn connections_that_wait_for_a_thread_hear_that_their_calls_have_not_run() -> Result<()> {
    let (server, probe) = serve(small(Model::Simple), Style::Plain)?;
    let seated = Peer::connect(server.local_addr())?;
    seated.send(raw::run(1, 0))?;
    seated.expect(raw::ran(0, 1));
    let waiting = Peer::connect(server.local_addr())?;
    waiting.send(raw::run(2, 0))?;
    thread::sleep(ms(10));
    let terminated = server.shutdown();
    [seated, waiting]
        .into_iter()
        .try_for_each(|peer| expect_farewell(&peer, "the server is shutting down"))?;
    terminated.wait()?;
    assert_eq!(probe.started(), [1]);
    Ok(())
}

#[apply(on_both)]
#[seeds(4)]
fn every_pipelined_call_is_answered_or_known_not_to_have_run() -> Result<()> {
    for (model, style) in arrangements() {
        let (server, probe) = serve(small(model), style)?;
        let lab = lab(single().max_pipelined(200), server.local_addr())?;
        let replies: Vec<_> =
            (0..300).map(|n| lab.run(n, i32::from(n % 40 == 5)).start()).collect();
        probe.await_starts(6);
        server.shutdown().wait()?;
        let mut answered = Vec::new();
        for result in replies.into_iter().map(|reply| reply.wait()) {
            match result {
                Ok(token) => answered.push(token),
                error => drop(not_run(error)),
            }
        }
        assert_eq!(answered, probe.started(), "{model} {style:?}");
    }
    Ok(())
}

#[tickwire_sim::test(seeds = 5)]
fn a_shutdown_cuts_a_call_short_at_its_timeout(sim: &Sim) -> Result<()> {
    let (server, probe) = serve(small(Model::Nonblocking).shutdown_timeout(secs(2)), Style::Async)?;
    let reply = lab(single(), server.local_addr())?.run(1, 60_000).start();
    probe.await_starts(1);
    assert_eq!(server.shutdown().wait().unwrap_err().kind(), ErrorKind::TimedOut);
    failed(reply.wait());
    assert_eq!(sim.elapsed().as_secs(), 2);
    Ok(())
}

#[tickwire_sim::test(seeds = 10)]
fn a_signal_ends_a_server_once_its_calls_are_answered(sim: &Sim) -> Result<()> {
    sim.host("server", || {
        let server = Server::builder().service(Probe::default().processor(Style::Plain));
        let server = server.bind("0.0.0.0:9090")?;
        server.shutdown_on_signal()?;
        server.terminated().wait()
    });
    thread::sleep(secs(1));
    let reply = lab(single(), "server:9090")?.run(1, 3000).start();
    thread::sleep(secs(1));
    sim.terminate("server");
    assert_eq!(reply.wait(), Ok(1));
    sim.wait_for_exit("server");
    Ok(())
}

#[tickwire_sim::test(seeds = 3)]
fn dropping_a_server_and_a_client_ends_all_their_threads(sim: &Sim) -> Result<()> {
    for (model, style) in arrangements() {
        let (server, _) = serve(small(model), style)?;
        lab(single(), server.local_addr())?.run(1, 1).wait()?;
        drop(server);
        eventually("the threads have ended", || sim.stats("test").threads == 1);
        assert_eq!(sim.stats("test").descriptors, 0);
    }
    Ok(())
}

#[tickwire_sim::test(seeds = 20)]
fn a_call_that_crosses_the_close_of_an_idle_connection_is_made_again(sim: &Sim) -> Result<()> {
    let probe = Probe::default();
    let server =
        small(Model::Nonblocking).idle_timeout(ms(500)).service(probe.processor(Style::Async));
    let _server = server.bind("0.0.0.0:9090")?;
    let logs = Logs::capture();
    let caller = sim.client("caller", || {
        let lab = lab(single(), "test:9090")?;
        assert_eq!(lab.run(0, 2000).wait(), Ok(0), "a call in progress is no idleness");
        for token in 1..30 {
            thread::sleep(ms(475 + token as u64));
            assert_eq!(lab.run(token, 0).wait(), Ok(token));
        }
        Ok(())
    });
    caller.wait()?;
    assert_eq!(probe.started(), Vec::from_iter(0..30));
    assert_eq!(logs.containing("is set aside").len(), 0);
    Ok(())
}

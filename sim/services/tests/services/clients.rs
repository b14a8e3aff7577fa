//! Deadlines, pipelining, the pool, and what is tried again.

use std::collections::BTreeSet;
use std::io;

use tickwire::time::Backoff;
use tickwire::{ErrorKind, EventLoopGroup, Result, thread};
use tickwire_services::lab::LabClient;
use tickwire_sim::Sim;
use tickwire_suite::{LOOPBACK, PeerListener, apply, eventually, ms, on_both, secs};
use tickwire_thrift::{Client, Model};

use crate::lab::*;
use crate::raw::{self, EXCEPTION};

#[apply(on_both)]
fn calls_are_pipelined_up_to_a_limit_and_replies_may_come_in_any_order() -> Result<()> {
    let listener = PeerListener::bind(LOOPBACK)?;
    let lab = lab(single().max_pipelined(3), listener.address())?;
    let replies: Vec<_> = (0..4).map(|token| lab.run(token, 0).start()).collect();
    let peer = listener.accept()?;
    let mut calls = (0..3).map(|_| raw::receive(&peer)).collect::<Result<Vec<_>>>()?;
    thread::sleep(ms(10));
    peer.expect_silence();
    peer.send(raw::ran(calls[2].seqid, 2))?;
    calls.push(raw::receive(&peer)?);
    for token in [3, 0, 1] {
        assert_eq!(calls[token].body, raw::token(token as i64, 0));
        peer.send(raw::ran(calls[token].seqid, token as i64))?;
    }
    replies.into_iter().zip(0..).for_each(|(reply, token)| assert_eq!(reply.wait(), Ok(token)));
    Ok(())
}

#[apply(on_both)]
fn the_pool_grows_only_for_calls_that_overlap_and_never_past_its_cap() -> Result<()> {
    let (server, probe) = serve(small(Model::Nonblocking), Style::Async)?;
    let lab = lab(Client::builder().max_connections(3), server.local_addr())?;
    (0..5).for_each(|token| assert_eq!(lab.run(token, 0).wait(), Ok(token)));
    assert_eq!(server.connections(), 1);
    let replies: Vec<_> = (0..20).map(|token| lab.run(token, GATED).start()).collect();
    probe.await_starts(5 + 3);
    thread::sleep(ms(10));
    assert_eq!((server.connections(), probe.started().len()), (3, 5 + 3));
    probe.open();
    replies.into_iter().zip(0..).for_each(|(reply, token)| assert_eq!(reply.wait(), Ok(token)));
    Ok(())
}

#[apply(on_both)]
#[seeds(5)]
fn threads_that_share_a_client_each_get_their_own_answers() -> Result<()> {
    let (server, _) = serve(small(Model::ThreadedSelector), Style::Plain)?;
    let group = EventLoopGroup::new(2)?;
    let lab = lab(Client::builder().max_connections(2).group(&group), server.local_addr())?;
    let caller = |first: i64| {
        let lab = lab.clone();
        thread::spawn(move || {
            (first..first + 40).for_each(|n| assert_eq!(lab.run(n, 0).wait(), Ok(n)))
        })
    };
    [0, 100, 200, 300].map(caller).into_iter().for_each(|caller| caller.join().unwrap());
    Ok(())
}

#[tickwire_sim::test(seeds = 20)]
fn a_late_reply_reaches_nobody(sim: &Sim) -> Result<()> {
    let (server, _) = serve(small(Model::Nonblocking), Style::Async)?;
    let lab = lab(single(), server.local_addr())?;
    let (late, behind) = (lab.run(1, 2000).timeout(secs(1)).start(), lab.run(2, 0).start());
    let error = failed(late.wait());
    assert_eq!(error.kind(), ErrorKind::TimedOut);
    says(error, &format!("Lab.run: timed out after 1s waiting for {}", server.local_addr()));
    assert!((ms(1000)..ms(1010)).contains(&sim.elapsed()));
    assert_eq!((behind.wait(), lab.run(3, 0).wait()), (Ok(2), Ok(3)));
    Ok(())
}

#[tickwire_sim::test(seeds = 20)]
fn a_connection_with_a_call_past_its_deadline_is_replaced(sim: &Sim) -> Result<()> {
    let (server, _) = serve(small(Model::Nonblocking), Style::Async)?;
    let lab = lab(single().timeout(secs(1)), server.local_addr())?;
    failed(lab.run(1, 10_000).idempotent().wait());
    assert_eq!(lab.run(2, 0).wait(), Ok(2));
    assert_eq!(sim.elapsed().as_secs(), 1);
    Ok(())
}

#[tickwire_sim::test(seeds = 20)]
fn a_call_that_times_out_waiting_for_its_turn_is_never_sent() -> Result<()> {
    let (server, probe) = serve(small(Model::Nonblocking), Style::Async)?;
    let lab = lab(single().max_pipelined(1).max_calls(2), server.local_addr())?;
    let (first, second) = (lab.run(1, 2000).start(), lab.run(2, 0).timeout(secs(1)).start());
    says(not_run(lab.run(3, 0).wait()), "the client has 2 calls in progress (max_calls)");
    says(not_run(second.wait()), "(max_connections, max_pipelined)");
    says(not_run(lab.run(4, 0).timeout(secs(0)).wait()), "timed out");
    assert_eq!((first.wait(), lab.run(5, 0).wait()), (Ok(1), Ok(5)));
    assert_eq!(probe.started(), [1, 5]);
    Ok(())
}

#[apply(on_both)]
fn a_call_that_may_have_run_is_sent_again_only_if_it_is_idempotent() -> Result<()> {
    let listener = PeerListener::bind(LOOPBACK)?;
    let lab = lab(single(), listener.address())?;
    let (once, safe) = (lab.run(1, 0).start(), lab.run(2, 0).idempotent().start());
    let peer = listener.accept()?;
    raw::receive(&peer)?;
    raw::receive(&peer)?;
    drop(peer);
    says(failed(once.wait()), "has closed the connection");
    let peer = listener.accept()?;
    let again = raw::receive(&peer)?;
    assert_eq!(again.body, raw::token(2, 0));
    peer.send(raw::ran(again.seqid, 2))?;
    assert_eq!(safe.wait(), Ok(2));
    Ok(())
}

#[apply(on_both)]
fn an_idempotent_call_that_kills_its_servers_is_sent_three_times() -> Result<()> {
    let listener = PeerListener::bind(LOOPBACK)?;
    let lab = lab(single().retries(Backoff::constant(ms(1))), listener.address())?;
    let reply = lab.run(1, 0).idempotent().start();
    for _ in 0..3 {
        let peer = listener.accept()?;
        raw::receive(&peer)?;
        peer.reset()?;
    }
    assert_eq!(failed(reply.wait()).kind(), ErrorKind::Io(io::ErrorKind::ConnectionReset));
    Ok(())
}

#[tickwire_sim::test(seeds = 20)]
fn a_call_that_was_lost_once_may_have_run_whatever_comes_of_its_retries() -> Result<()> {
    let listener = PeerListener::bind(LOOPBACK)?;
    let reply = lab(single(), listener.address())?.run(1, 0).idempotent().start();
    let peer = listener.accept()?;
    raw::receive(&peer)?;
    drop((listener, peer));
    says(failed(reply.wait()), "Connection refused");
    Ok(())
}

#[tickwire_sim::test(seeds = 20)]
fn a_client_fails_fast_while_its_server_is_down_and_reconnects_when_it_is_back(
    sim: &Sim,
) -> Result<()> {
    sim.host("server", || {
        let server = small(Model::Nonblocking).service(Probe::default().processor(Style::Plain));
        server.bind("0.0.0.0:9090")?.terminated().wait()
    });
    thread::sleep(secs(1));
    let hasty = lab(single(), "server:9090")?;
    let patient = lab(single().retries(Backoff::constant(ms(100))), "server:9090")?;
    assert_eq!(hasty.run(1, 0).wait(), Ok(1));
    sim.kill("server");
    thread::sleep(secs(1));
    let (waiting, before) = (patient.run(2, 0).start(), sim.elapsed());
    says(
        not_run(hasty.run(3, 0).wait()),
        "Lab.run: cannot connect to server:9090: Connection refused",
    );
    assert!(sim.elapsed() - before < secs(1));
    let error = not_run(patient.run(4, 0).timeout(secs(3)).wait());
    assert_eq!(error.kind(), ErrorKind::TimedOut);
    says(error, "before that: cannot connect");
    sim.restart("server");
    assert_eq!((waiting.wait(), hasty.run(5, 0).wait()), (Ok(2), Ok(5)));
    Ok(())
}

#[tickwire_sim::test(seeds = 10)]
fn spare_connections_are_closed_once_they_have_idled() -> Result<()> {
    let (server, _) = serve(small(Model::Nonblocking), Style::Async)?;
    let lab = lab(Client::builder().idle_timeout(secs(5)), server.local_addr())?;
    [1, 2, 3]
        .map(|n| lab.run(n, 100).start())
        .into_iter()
        .try_for_each(|reply| reply.wait().map(drop))?;
    assert_eq!(server.connections(), 3);
    let mut used = BTreeSet::new();
    for _ in 0..7 {
        thread::sleep(secs(1));
        used.insert(lab.whereabouts().wait()?.remove(0));
    }
    assert_eq!((server.connections(), used.len()), (1, 1));
    thread::sleep(secs(6));
    assert_eq!(server.connections(), 0);
    Ok(())
}

#[apply(on_both)]
fn closing_a_client_finishes_its_calls_and_refuses_new_ones() -> Result<()> {
    let (server, probe) = serve(small(Model::Nonblocking), Style::Async)?;
    let client = single().max_pipelined(1).build(server.local_addr())?;
    let lab = LabClient::new(client.clone());
    let (sent, waiting) = (lab.run(1, GATED).start(), lab.run(2, 0).start());
    drop(lab.post(3, 0).start());
    let closed = client.close();
    says(not_run(lab.run(4, 0).wait()), "the client is closed");
    probe.open();
    closed.wait()?;
    assert_eq!((sent.wait(), waiting.wait()), (Ok(1), Ok(2)));
    eventually("the connection has closed", || server.connections() == 0);
    assert_eq!(probe.finished(), [1, 2, 3]);
    client.close().wait()
}

#[apply(on_both)]
fn a_shutdown_of_the_clients_group_waits_for_the_calls_in_flight() -> Result<()> {
    let (server, probe) = serve(small(Model::Nonblocking), Style::Async)?;
    let group = EventLoopGroup::new(2)?;
    let lab = lab(single().group(&group), server.local_addr())?;
    let reply = lab.run(1, GATED).start();
    probe.await_starts(1);
    let terminated = group.shutdown();
    assert_eq!(not_run(lab.run(2, 0).wait()).kind(), ErrorKind::Shutdown);
    thread::sleep(ms(5));
    probe.open();
    assert_eq!(reply.wait(), Ok(1));
    terminated.wait()
}

#[apply(on_both)]
fn an_answer_to_a_oneway_call_is_ignored() -> Result<()> {
    let listener = PeerListener::bind(LOOPBACK)?;
    let lab = lab(single(), listener.address())?;
    lab.post(1, 0).wait()?;
    let (reply, peer) = (lab.run(2, 0).start(), listener.accept()?);
    let (oneway, call) = (raw::receive(&peer)?, raw::receive(&peer)?);
    assert_eq!(oneway.kind, raw::ONEWAY);
    peer.send(
        [raw::framed(EXCEPTION, "post", oneway.seqid, &[0]), raw::ran(call.seqid, 2)].concat(),
    )?;
    assert_eq!(reply.wait(), Ok(2));
    Ok(())
}

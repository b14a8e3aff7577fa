//! Where each model runs a call, what waits for what, and the bounds on that.

use tickwire::{ChannelLimits, ErrorKind, Result, thread};
use tickwire_services::kv::{KvService, KvServiceClient, KvServiceProcessor};
use tickwire_services::lab::LabClient;
use tickwire_sim::Sim;
use tickwire_suite::{LOOPBACK, Peer, apply, eventually, ms, on_both, secs};
use tickwire_thrift::{Client, Model, Request, Server};

use crate::lab::*;
use crate::raw::{self, CALL};

#[apply(on_both)]
#[seeds(3)]
fn each_model_runs_the_handler_on_its_own_kind_of_thread() -> Result<()> {
    let thread_of = |server, style| -> Result<String> {
        let (server, _) = serve(server, style)?;
        Ok(lab(single(), server.local_addr())?.whereabouts().wait()?.remove(1))
    };
    for (model, style) in arrangements() {
        let has_workers = matches!(model, Model::HalfSyncHalfAsync | Model::ThreadedSelector);
        let expected = if has_workers { "thrift-worker-0" } else { "thrift-io-0" };
        assert_eq!(thread_of(small(model), style)?, expected, "{model} {style:?}");
    }
    assert_eq!(thread_of(Server::builder(), Style::Plain)?, "thrift-worker-0");
    assert_eq!(thread_of(Server::builder(), Style::Async)?, "thrift-io-0");
    assert_eq!(thread_of(Server::builder().workers(0), Style::Plain)?, "thrift-io-0");
    Ok(())
}

#[apply(on_both)]
fn a_handler_sees_its_callers_address() -> Result<()> {
    let (server, _) = serve(small(Model::ThreadedSelector), Style::Plain)?;
    let peer = Peer::connect(server.local_addr())?;
    peer.send(raw::framed(CALL, "whereabouts", 0, &[0]))?;
    says(raw::receive(&peer)?.body.escape_ascii(), &peer.stream().local_addr()?.to_string());
    Ok(())
}

#[apply(on_both)]
#[seeds(5)]
fn a_connection_waits_until_a_thread_is_free() -> Result<()> {
    for (model, threads) in [(Model::Simple, 1), (Model::ThreadPool, 2)] {
        let (server, probe) = serve(small(model), Style::Plain)?;
        let call = |token| -> Result<Peer> {
            let peer = Peer::connect(server.local_addr())?;
            peer.send(raw::run(token, 0)).map(|()| peer)
        };
        let mut seated = (0..threads).map(call).collect::<Result<Vec<_>>>()?;
        seated.iter().zip(0..).for_each(|(peer, token)| peer.expect(raw::ran(0, token)));
        for token in threads..threads + 3 {
            let waiting = call(token)?;
            thread::sleep(ms(10));
            assert_eq!(probe.started().len() as i64, token);
            seated.remove(0);
            waiting.expect(raw::ran(0, token));
            seated.push(waiting);
        }
    }
    Ok(())
}

#[apply(on_both)]
#[seeds(5)]
fn a_slow_call_holds_up_no_other_connection() -> Result<()> {
    let may_wait = |(model, style): &(Model, Style)| match model {
        Model::Simple => false,
        Model::Nonblocking => *style == Style::Async,
        _ => true,
    };
    for (model, style) in arrangements().filter(may_wait) {
        let (server, probe) = serve(small(model), style)?;
        let lab = lab(Client::builder().max_connections(2), server.local_addr())?;
        let slow = lab.run(0, GATED).start();
        probe.await_starts(1);
        // More than there are workers, so that none can go to the busy one by turn.
        (1..6).for_each(|token| assert_eq!(lab.run(token, 0).wait(), Ok(token)));
        assert!(!slow.is_done());
        probe.open();
        assert_eq!(slow.wait(), Ok(0));
    }
    Ok(())
}

struct Proxy(LabClient);

impl KvService for Proxy {
    fn get_value(&self, _: &Request, key: String) -> tickwire_thrift::Result<String> {
        self.0.spell(&key, None, "c", None).wait()
    }

    fn mget_values(&self, _: &Request, keys: Vec<String>) -> tickwire_thrift::Result<Vec<String>> {
        Ok(keys)
    }

    fn set_value(&self, _: &Request, _: String, _: String) -> tickwire_thrift::Result<bool> {
        Ok(false)
    }

    fn mset_values(
        &self,
        _: &Request,
        _: Vec<String>,
        _: Vec<String>,
    ) -> tickwire_thrift::Result<bool> {
        Ok(false)
    }
}

#[apply(on_both)]
#[seeds(5)]
fn a_plain_handler_can_wait_for_a_backend_in_every_model_but_the_nonblocking() -> Result<()> {
    let (backend, _) = serve(small(Model::Nonblocking), Style::Plain)?;
    for model in Model::ALL {
        let proxy = KvServiceProcessor::new(Proxy(lab(single(), backend.local_addr())?));
        let proxy = small(model).service(proxy).bind(LOOPBACK)?;
        let answer = KvServiceClient::new(Client::new(proxy.local_addr())?).get_value("a").wait();
        match model {
            Model::Nonblocking => says(application(answer), "KvService.getValue failed"),
            _ => assert_eq!(answer?, "a None c Some(4)"),
        }
    }
    Ok(())
}

#[apply(on_both)]
#[seeds(4)]
fn the_calls_of_a_connection_run_one_at_a_time_and_each_is_answered_at_once() -> Result<()> {
    for (model, style) in arrangements() {
        let (server, probe) = serve(small(model), style)?;
        let peer = Peer::connect(server.local_addr())?;
        let wait = |token| if token % 50 == 1 { 2 } else { 0 };
        peer.send((0..150).flat_map(|token| raw::run(token, wait(token))).collect::<Vec<_>>())?;
        peer.expect((0..150).flat_map(|token| raw::ran(0, token)).collect::<Vec<_>>());
        assert_eq!(probe.finished(), Vec::from_iter(0..150));
        if (model, style) != (Model::Nonblocking, Style::Plain) {
            peer.send([raw::run(1, 0), raw::run(2, GATED)].concat())?;
            peer.expect(raw::ran(0, 1));
            probe.open();
            peer.expect(raw::ran(0, 2));
        }
    }
    Ok(())
}

#[apply(on_both)]
fn concurrent_calls_are_answered_in_the_order_of_their_requests() -> Result<()> {
    for (model, style) in
        [(Model::HalfSyncHalfAsync, Style::Plain), (Model::Nonblocking, Style::Async)]
    {
        let (server, probe) = serve(small(model).concurrent_calls(3), style)?;
        let peer = Peer::connect(server.local_addr())?;
        peer.send([raw::run(0, GATED), raw::run(1, 1), raw::run(2, 0), raw::run(3, 0)].concat())?;
        eventually("the later calls have finished", || probe.finished().len() == 2);
        thread::sleep(ms(10));
        assert_eq!(probe.started().len(), 3);
        peer.expect_silence();
        probe.open();
        peer.expect((0..4).flat_map(|token| raw::ran(0, token)).collect::<Vec<_>>());
    }
    Ok(())
}

#[tickwire_sim::test(seeds = 3)]
fn a_server_stops_reading_while_a_connections_calls_wait() -> Result<()> {
    for (model, style) in
        [(Model::HalfSyncHalfAsync, Style::Plain), (Model::Nonblocking, Style::Async)]
    {
        let (server, probe) = serve(small(model).options(Peer::small_buffers()), style)?;
        let peer = Peer::connect_with(server.local_addr(), &Peer::small_buffers())?;
        peer.send(raw::run(0, GATED))?;
        let call = raw::run(1, 0);
        let taken = peer.send_until_stuck(&call.repeat(50_000))?;
        assert!(taken < 300_000, "the server took {taken} bytes");
        probe.open();
        peer.expect([raw::ran(0, 0), raw::ran(0, 1).repeat(taken / call.len())].concat());
    }
    Ok(())
}

#[tickwire_sim::test(seeds = 2)]
fn a_peer_that_does_not_read_has_no_more_replies_made() -> Result<()> {
    let fill =
        raw::framed(CALL, "fill", 0, &[&[8, 0, 1][..], &40_000_i32.to_be_bytes(), &[0]].concat());
    for (model, style) in arrangements() {
        let (server, probe) = serve(small(model).options(Peer::small_buffers()), style)?;
        let peer = Peer::connect_with(server.local_addr(), &Peer::small_buffers())?;
        peer.send(fill.repeat(30))?;
        thread::sleep(secs(1));
        assert!(probe.started().len() < 10, "{model} made {}", probe.started().len());
        (0..30).for_each(|_| assert_eq!(raw::receive(&peer).unwrap().body.len(), 40_008));
    }
    Ok(())
}

#[tickwire_sim::test(seeds = 3)]
fn replies_that_waited_for_a_slow_one_do_not_overflow_their_connection() -> Result<()> {
    let fill =
        raw::framed(CALL, "fill", 0, &[&[8, 0, 1][..], &90_000_i32.to_be_bytes(), &[0]].concat());
    let limits = ChannelLimits { max_pending: 100_000, ..ChannelLimits::default() };
    let server = small(Model::HalfSyncHalfAsync).concurrent_calls(8).channel_limits(limits);
    let (server, probe) = serve(server.options(Peer::small_buffers()), Style::Plain)?;
    let peer = Peer::connect_with(server.local_addr(), &Peer::small_buffers())?;
    peer.send([raw::run(0, GATED), fill.repeat(7)].concat())?;
    probe.await_starts(8);
    probe.open();
    peer.expect(raw::ran(0, 0));
    (0..7).for_each(|_| assert_eq!(raw::receive(&peer).unwrap().body.len(), 90_008));
    Ok(())
}

#[tickwire_sim::test(seeds = 3)]
fn oneway_calls_outlast_the_drain_timeout_after_their_caller_has_closed() -> Result<()> {
    let (server, probe) = serve(small(Model::HalfSyncHalfAsync), Style::Plain)?;
    let peer = Peer::connect(server.local_addr())?;
    let post = |token| raw::framed(raw::ONEWAY, "post", 0, &raw::token(token, 10_000));
    peer.send((0..5).flat_map(post).collect::<Vec<_>>())?;
    drop(peer);
    thread::sleep(secs(60));
    assert_eq!((probe.finished(), server.connections()), (Vec::from_iter(0..5), 0));
    Ok(())
}

#[apply(on_both)]
fn calls_beyond_the_servers_limit_are_refused_until_there_is_room() -> Result<()> {
    for (model, style) in
        [(Model::HalfSyncHalfAsync, Style::Plain), (Model::Nonblocking, Style::Async)]
    {
        let (server, probe) = serve(small(model).max_calls(1), style)?;
        let lab = lab(Client::builder(), server.local_addr())?;
        let slow = lab.run(0, GATED).start();
        probe.await_starts(1);
        says(application(lab.run(1, 0).wait()), "the server is busy with 1 calls (max_calls)");
        probe.open();
        assert_eq!((slow.wait(), lab.run(2, 1).wait()), (Ok(0), Ok(2)));
        assert_eq!(probe.started(), [0, 2]);
    }
    Ok(())
}

#[apply(on_both)]
fn an_async_handler_runs_to_its_end_when_its_caller_has_gone() -> Result<()> {
    let (server, probe) = serve(small(Model::Nonblocking), Style::Async)?;
    let peer = Peer::connect(server.local_addr())?;
    peer.send([raw::run(1, GATED), raw::run(2, 0)].concat())?;
    probe.await_starts(1);
    peer.reset()?;
    eventually("the connection has closed", || server.connections() == 0);
    probe.open();
    eventually("the call has finished", || probe.finished() == [1]);
    server.shutdown().wait()?;
    assert_eq!(probe.started(), [1]);
    Ok(())
}

#[tickwire_sim::test(seeds = 5)]
fn a_caller_that_loses_its_power_frees_its_thread(sim: &Sim) -> Result<()> {
    let _server = small(Model::Simple)
        .service(Probe::default().processor(Style::Plain))
        .bind("0.0.0.0:9090")?;
    sim.host("caller", || {
        let lab = lab(single().idle_timeout(secs(3600)), "test:9090")?;
        lab.run(1, 0).wait()?;
        thread::sleep(secs(3600));
        Ok(())
    });
    thread::sleep(secs(1));
    sim.power_cut("caller");
    assert_eq!(lab(single().timeout(secs(65)), "test:9090")?.run(2, 0).wait(), Ok(2));
    assert!(sim.elapsed() > secs(55));
    Ok(())
}

#[apply(on_both)]
#[seeds(1)]
fn settings_that_cannot_work_are_refused() -> Result<()> {
    let twice = Probe::default().processor(Style::Plain);
    let cases = [
        (
            small(Model::Simple).threads(2),
            "the simple model serves connections on 1 thread (threads)",
        ),
        (small(Model::ThreadPool).workers(1), "the thread-pool model has no workers (workers)"),
        (small(Model::ThreadPool).threads(0), "needs at least 1 thread"),
        (small(Model::HalfSyncHalfAsync).workers(0), "the hsha model needs at least 1 worker"),
        (small(Model::Simple).concurrent_calls(0), "concurrent_calls cannot be zero"),
        (small(Model::Simple).service(twice), "two services have the method run; multiplex them"),
    ];
    for (server, why) in cases {
        let error = serve(server, Style::Plain).map(drop).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidInput);
        says(error, why);
    }
    says(Server::builder().bind(LOOPBACK).unwrap_err(), "a server needs a service");
    says(Client::new("server").unwrap_err(), "it has no port");
    says(single().max_pipelined(0).build(LOOPBACK).unwrap_err(), "max_pipelined cannot be zero");
    Ok(())
}

//! Binding, accepting and connecting.

use std::io;
use std::net::SocketAddr;

use tickwire::net::{KeepAlive, SocketOptions};
use tickwire::{Client, Context, ErrorKind, EventLoopGroup, Handler, Result, Server, thread};
use tickwire_sim::Sim;
use tickwire_suite::*;

fn client(group: &EventLoopGroup) -> Client {
    Client::builder(group).pipeline(|p| p)
}

/// An address that refuses connections for as long as the returned ends of a connection keep it.
fn refusing() -> Result<(SocketAddr, [Peer; 2])> {
    let listener = PeerListener::bind(LOOPBACK)?;
    Ok((listener.address(), [Peer::connect(listener.address())?, listener.accept()?]))
}

#[apply(on_both)]
fn a_port_in_use_is_an_error_that_names_the_address() -> Result<()> {
    let (group, taken) = (EventLoopGroup::new(1)?, PeerListener::bind(LOOPBACK)?);
    let error = Server::builder(&group).pipeline(echo).bind(taken.address()).wait().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Io(io::ErrorKind::AddrInUse));
    assert!(error.to_string().starts_with(&format!("cannot bind {}: Address", taken.address())));
    Ok(())
}

#[apply(on_both)]
fn a_refused_connection_is_an_error_that_names_the_address() -> Result<()> {
    let (group, (address, _keep)) = (EventLoopGroup::new(1)?, refusing()?);
    let error = client(&group).connect(address).wait().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Io(io::ErrorKind::ConnectionRefused));
    assert!(
        error.to_string().starts_with(&format!("cannot connect to {address}: Connection refused"))
    );
    Ok(())
}

#[apply(on_both)]
fn text_that_is_no_address_fails_the_promise_and_says_why() -> Result<()> {
    let group = EventLoopGroup::new(1)?;
    let bind = Server::builder(&group).pipeline(echo).bind("7000").map(drop);
    for operation in [bind, client(&group).connect("7000").map(drop)] {
        assert!(
            operation.wait().unwrap_err().to_string().ends_with("it has no port; write HOST:PORT")
        );
    }
    Ok(())
}

#[apply(on_both)]
fn connect_takes_a_host_name_and_tries_each_address() -> Result<()> {
    let (group, listener) = (EventLoopGroup::new(1)?, PeerListener::bind(LOOPBACK)?);
    let by_name = client(&group).connect(("localhost", listener.address().port())).wait()?;
    let (refusing, _keep) = refusing()?;
    let by_list = client(&group).connect(vec![refusing, listener.address()]).wait()?;
    assert_eq!([by_name.peer_addr(), by_list.peer_addr()], [listener.address(); 2]);
    Ok(())
}

/// Starts an echo server on each of these hosts, at port 7000.
fn start_servers(sim: &Sim, hosts: &[&str]) {
    sim.exact(ms(0));
    for host in hosts {
        sim.host(host, || {
            let server = Server::builder(&EventLoopGroup::new(1)?).pipeline(echo);
            server.bind("0.0.0.0:7000").wait()?.closed().wait()
        });
    }
    thread::sleep(secs(1));
}

#[tickwire_sim::test(seeds = 3)]
fn a_slow_look_up_does_not_hold_the_loop_and_a_failed_one_names_the_host(sim: &Sim) -> Result<()> {
    start_servers(sim, &["server"]);
    let group = EventLoopGroup::new(1)?;
    sim.delay_lookups("test", secs(5));
    let connect = client(&group).connect("server:7000");
    group.next().schedule(secs(1), || ()).wait()?;
    assert_eq!(sim.elapsed(), secs(2));
    connect.wait()?;
    assert_eq!(sim.elapsed(), secs(6));
    let error = client(&group).connect("nowhere:7000").wait().unwrap_err();
    assert!(
        error
            .to_string()
            .starts_with(r#"cannot connect to nowhere:7000: cannot look up "nowhere""#)
    );
    Ok(())
}

#[tickwire_sim::test(seeds = 3)]
fn an_address_that_does_not_answer_gets_only_its_share_of_the_time(sim: &Sim) -> Result<()> {
    start_servers(sim, &["dead", "alive"]);
    sim.power_cut("dead");
    sim.set_records("service", ["dead", "alive"].map(|host| sim.address(host)));
    let group = EventLoopGroup::new(1)?;
    let channel = client(&group).connect("service:7000").wait()?;
    assert_eq!((channel.peer_addr().ip(), sim.elapsed()), (sim.address("alive"), secs(1 + 15)));
    Ok(())
}

#[tickwire_sim::test(seeds = 3)]
fn a_connect_times_out_after_thirty_seconds_look_up_included(sim: &Sim) -> Result<()> {
    start_servers(sim, &["server"]);
    sim.partition("test", "server");
    let group = EventLoopGroup::new(1)?;
    let idle = sim.stats("test").descriptors;
    for look_up in [0, 20, 40] {
        sim.delay_lookups("test", secs(look_up));
        let (start, error) =
            (sim.elapsed(), client(&group).connect("server:7000").wait().unwrap_err());
        assert_eq!(
            error.to_string(),
            "cannot connect to server:7000: timed out after 30s (connect_timeout)"
        );
        assert_eq!((sim.elapsed() - start, sim.stats("test").descriptors), (secs(30), idle));
    }
    Ok(())
}

#[tickwire_sim::test(seeds = 3)]
fn a_cancelled_connect_closes_its_socket_and_never_arrives(sim: &Sim) -> Result<()> {
    start_servers(sim, &["server"]);
    let group = EventLoopGroup::new(1)?;
    let idle = sim.stats("test").descriptors;
    for look_up in [0, 5] {
        sim.partition("test", "server");
        sim.delay_lookups("test", secs(look_up));
        let connect = client(&group).connect("server:7000");
        thread::sleep(secs(2));
        assert!(connect.cancel());
        sim.heal("test", "server");
        thread::sleep(secs(200));
        assert_eq!((sim.stats("test").descriptors, sim.stats("server").accepts), (idle, 0));
    }
    Ok(())
}

#[apply(on_both)]
#[seeds(100)]
fn a_cancel_that_races_with_a_connect_leaves_a_channel_or_nothing() -> Result<()> {
    let (group, seen) = (EventLoopGroup::new(1)?, Transcript::new());
    let (listener, theirs) = (PeerListener::bind(LOOPBACK)?, seen.clone());
    let client = Client::builder(&group).pipeline(move |p| p.handler(Recorder::new(&theirs)));
    let connect = client.connect(listener.address());
    thread::yield_now();
    let cancelled = connect.cancel();
    assert_eq!(connect.wait().is_err(), cancelled);
    group.shutdown().wait()?;
    assert_eq!(seen.drain().is_empty(), cancelled);
    Ok(())
}

#[apply(on_both)]
fn the_promise_of_a_connect_succeeds_before_active_fires() -> Result<()> {
    struct Check(Transcript<tickwire::Promise<tickwire::Channel>>, Transcript<bool>);
    impl Handler for Check {
        type In = tickwire::bytes::Bytes;
        type Out = tickwire::bytes::Bytes;

        fn active(&mut self, _: &mut Context<Self>) -> Result<()> {
            self.1.push(self.0.next().is_success());
            Ok(())
        }
    }
    let (group, listener) = (EventLoopGroup::new(1)?, PeerListener::bind(LOOPBACK)?);
    let (promise, succeeded) = (Transcript::default(), Transcript::default());
    let theirs = (promise.clone(), succeeded.clone());
    let client = Client::builder(&group)
        .pipeline(move |p| p.handler(Check(theirs.0.clone(), theirs.1.clone())));
    promise.push(client.connect(listener.address()));
    succeeded.expect([true]);
    Ok(())
}

#[apply(on_both)]
#[seeds(1)]
fn options_are_in_force_on_a_connection_and_on_a_listeners_children() -> Result<()> {
    let options = SocketOptions {
        no_delay: false,
        keep_alive: Some(KeepAlive { idle: secs(20), interval: secs(3), probes: 4 }),
        send_buffer: Some(20_000),
        receive_buffer: Some(30_000),
        linger: Some(secs(0)),
        user_timeout: cfg!(target_os = "linux").then_some(secs(9)),
        ..SocketOptions::default()
    };
    let in_force = |options: &SocketOptions| -> Result<_> {
        let listener = PeerListener::bind_with(LOOPBACK, options)?;
        let ends = [Peer::connect_with(listener.address(), options)?, listener.accept()?];
        Ok(ends.map(|end| end.stream().options().unwrap()))
    };
    let essence = |o: &SocketOptions| (o.no_delay, o.keep_alive, o.linger, o.user_timeout);
    for end in in_force(&options)? {
        assert_eq!(essence(&end), essence(&options));
        assert_eq!((end.send_buffer, end.receive_buffer), (Some(40_000), Some(60_000)));
    }
    for end in in_force(&SocketOptions::default())? {
        assert_eq!(essence(&end), (true, None, None, None));
    }
    Ok(())
}

#[apply(on_both)]
fn a_port_is_shared_only_with_reuse_port_and_rebound_only_with_reuse_address() -> Result<()> {
    let group = EventLoopGroup::new(1)?;
    let bind = |options, address: &str| {
        Server::builder(&group).options(options).pipeline(echo).bind(address).wait()
    };
    let sharing = SocketOptions { reuse_port: true, ..SocketOptions::default() };
    let first = bind(sharing.clone(), LOOPBACK)?;
    let address = first.local_addr().to_string();
    assert!(bind(SocketOptions::default(), &address).is_err());
    bind(sharing, &address)?;

    let server = bind(SocketOptions::default(), LOOPBACK)?;
    let (address, survivor) = (server.local_addr().to_string(), served(&server)?);
    server.close().wait()?;
    assert!(
        bind(SocketOptions { reuse_address: false, ..SocketOptions::default() }, &address).is_err()
    );
    served(&bind(SocketOptions::default(), &address)?)?;
    survivor.send("still open")?;
    survivor.expect("still open");
    Ok(())
}

#[tickwire_sim::test(seeds = 3)]
fn keep_alive_and_the_user_timeout_notice_a_peer_that_has_vanished(sim: &Sim) -> Result<()> {
    start_servers(sim, &["server"]);
    let group = EventLoopGroup::new(1)?;
    let connect = |options| {
        Client::builder(&group).options(options).pipeline(|p| p).connect("server:7000").wait()
    };
    let keep_alive = Some(KeepAlive { idle: secs(20), interval: secs(3), probes: 4 });
    let probing = connect(SocketOptions { keep_alive, ..SocketOptions::default() })?;
    let sending =
        connect(SocketOptions { user_timeout: Some(secs(9)), ..SocketOptions::default() })?;
    let oblivious = connect(SocketOptions::default())?;
    sim.power_cut("server");
    sending.send("x".into())?;
    for (channel, after) in [(sending, 9), (probing, 20 + 4 * 3)] {
        assert_eq!(
            channel.closed().wait().unwrap_err().kind(),
            ErrorKind::Io(io::ErrorKind::TimedOut)
        );
        assert_eq!(sim.elapsed().as_secs(), 1 + after);
    }
    assert!(oblivious.is_open());
    Ok(())
}

#[tickwire_sim::test(seeds = 3)]
fn connections_past_the_backlog_wait_until_the_server_accepts(sim: &Sim) -> Result<()> {
    let (boss, group) =
        (EventLoopGroup::builder().name("boss").threads(1).build()?, EventLoopGroup::new(1)?);
    let options = SocketOptions { backlog: 2, ..SocketOptions::default() };
    let server = Server::builder(&boss).options(options).pipeline(echo).bind(LOOPBACK).wait()?;
    sim.stall("test", "boss-0", ms(2500));
    let connects = [(); 5].map(|()| client(&group).connect(server.local_addr()));
    thread::sleep(secs(2));
    // Linux queues one more than the backlog.
    assert_eq!(connects.iter().filter(|connect| connect.is_done()).count(), 3);
    group.next().all(connects).wait().map(drop)
}

#[apply(on_both)]
fn ipv6_works_and_a_dual_stack_listener_takes_ipv4_too() -> Result<()> {
    if PeerListener::bind("[::1]:0").is_err() && !tickwire::platform::is_entered() {
        println!("skipped: this system has no IPv6 loopback");
        return Ok(());
    }
    let group = EventLoopGroup::new(1)?;
    let bootstrap = Server::builder(&group).pipeline(echo);
    let server = bootstrap.bind("[::1]:0").wait()?;
    served(&server)?;
    assert!(client(&group).connect(server.local_addr()).wait()?.local_addr().is_ipv6());
    // A real wildcard would listen beyond loopback.
    if tickwire::platform::is_entered() {
        let port = bootstrap.bind("[::]:0").wait()?.local_addr().port();
        let peer = Peer::connect(("127.0.0.1", port))?;
        peer.send("v4")?;
        peer.expect("v4");
        let options = SocketOptions { only_v6: true, ..SocketOptions::default() };
        let only_v6 =
            Server::builder(&group).options(options).pipeline(echo).bind("[::]:0").wait()?;
        let refusal = client(&group).connect(("127.0.0.1", only_v6.local_addr().port())).wait();
        assert_eq!(refusal.unwrap_err().kind(), ErrorKind::Io(io::ErrorKind::ConnectionRefused));
    }
    Ok(())
}

#[tickwire_sim::test(seeds = 20, step_limit = 200_000)]
fn out_of_descriptors_a_listener_stays_open_does_not_spin_and_accepts_later(
    sim: &Sim,
) -> Result<()> {
    let logs = Logs::capture();
    start_servers(sim, &["server"]);
    sim.set_descriptor_limit("server", sim.stats("server").descriptors + 1);
    let [first, second] = [(); 2].map(|()| Peer::connect("server:7000").unwrap());
    second.send("waiting")?;
    let before = sim.stats("server").polls;
    thread::sleep(secs(25));
    second.expect_silence();
    assert!(sim.stats("server").polls - before <= 25 * 20 + 10, "it retries every 50 ms");
    assert_eq!(
        logs.containing("cannot accept, and will keep trying: Too many open files").len(),
        3
    );
    first.send("served")?;
    first.expect("served");
    let freed = (drop(first), sim.elapsed()).1;
    second.expect("waiting");
    assert!(sim.elapsed() - freed <= ms(51));
    Ok(())
}

#[apply(on_both)]
fn a_server_can_cap_its_connections() -> Result<()> {
    let (logs, group) = (Logs::capture(), EventLoopGroup::new(2)?);
    let server = Server::builder(&group).max_connections(2).pipeline(echo).bind(LOOPBACK).wait()?;
    let (first, _second) = (served(&server)?, served(&server)?);
    let refused = Peer::connect(server.local_addr()).and_then(|peer| peer.receive(1));
    assert_eq!(refused.unwrap_err().kind(), ErrorKind::Io(io::ErrorKind::ConnectionReset));
    logs.wait_for("refuses connections beyond 2 (max_connections)");
    drop(first);
    eventually("there is room", || server.connections() == 1);
    served(&server).map(drop)
}

#[apply(on_both)]
#[seeds(3)]
fn a_burst_of_connections_beyond_one_turns_budget_is_accepted_with_no_new_edge() -> Result<()> {
    let group = EventLoopGroup::new(1)?;
    let server = echo_server(&group)?;
    let gate = Gate::holding(group.next());
    let _peers =
        (0..100).map(|_| Peer::connect(server.local_addr())).collect::<Result<Vec<_>>>()?;
    gate.open();
    eventually("all are accepted", || server.connections() == 100);
    Ok(())
}

#[apply(on_both)]
#[seeds(3)]
fn one_busy_connection_cannot_starve_the_others_on_its_loop() -> Result<()> {
    let (group, reading) = (EventLoopGroup::new(1)?, Gate::new());
    reading.open();
    let theirs = reading.clone();
    let slow = Server::builder(&group).pipeline(move |p| {
        let reading = theirs.clone();
        p.on_read(move |_, _| {
            // Slower than the flood, so that its socket never runs dry.
            reading.pass();
            thread::sleep(ms(2));
            Ok(())
        })
    });
    let (slow, quiet) = (slow.bind(LOOPBACK).wait()?, echo_server(&group)?);
    let (flooder, (stop, stopped)) =
        (Peer::connect(slow.local_addr())?, tickwire::sync::mpsc::channel());
    let flood = thread::spawn(move || {
        let mut rounds = 0..1000;
        while stopped.try_recv().is_err() {
            rounds.next().expect("the other connections were starved");
            flooder.send(pattern(1 << 20))?;
        }
        flooder.reset()
    });
    reading.await_arrivals(5);
    (0..3).try_for_each(|_| served(&quiet).map(drop))?;
    stop.send(()).unwrap();
    flood.join().unwrap()
}

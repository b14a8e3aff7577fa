//! Stories of clients that log and reconnect. Their timelines are snapshots under `snapshots/`.

use std::net::{Ipv4Addr, SocketAddr};

use tickwire::codec::{Lines, Utf8Stream};
use tickwire::handlers::{Heartbeat, Logging};
use tickwire::sync::Arc;
use tickwire::sync::atomic::{AtomicBool, Ordering};
use tickwire::time::Backoff;
use tickwire::{
    Channel, Client, ConnectionState, EventLoopGroup, ReconnectingClient, Result, Server,
    ServerBootstrap, thread,
};
use tickwire_sim::Sim;
use tickwire_suite::*;

#[apply(scenario)]
fn a_logged_client_that_writes_and_flushes_later(timeline: &Timeline) -> Result<()> {
    let (logs, server, group) =
        (Logs::capture(), PeerListener::bind(LOOPBACK)?, EventLoopGroup::new(1)?);
    let client = Client::builder(&group).pipeline(|p| p.handler(Logging::hex()).codec(Utf8Stream));
    let (prefix, mut shown) = (format!(" to {}: ", server.address()), 0);
    let mut show_log = |channel: &Channel<String>| {
        settle(channel).unwrap();
        for record in &logs.containing(&prefix)[shown..] {
            record
                .replace(&prefix, ": ")
                .lines()
                .for_each(|line| timeline.note(format_args!("  {line}")));
            shown += 1;
        }
    };
    for way in ["waiting", "listener"] {
        timeline.note(format_args!("the client connects by {way}, and writes"));
        let connect = client.connect(server.address());
        let write = move |channel: Result<Channel<String>>| {
            let channel = channel?;
            channel.write(format!("hello by {way}")).map(|()| channel)
        };
        let channel = if way == "waiting" {
            write(connect.wait())?
        } else {
            let written = Transcript::default();
            let theirs = written.clone();
            connect.listen(move |channel| theirs.push(write(channel)));
            written.next()?
        };
        show_log(&channel);
        let peer = server.accept()?;
        thread::sleep(timeline.seconds(1.0));
        peer.expect_silence();
        timeline.note("nothing has arrived; the client flushes");
        channel.flush();
        show_log(&channel);
        let arrived = peer.receive("hello by ".len() + way.len())?;
        timeline.note(format_args!("the server gets \"{}\", and closes", arrived.escape_ascii()));
        drop(peer);
        channel.closed().wait()?;
        show_log(&channel);
    }
    Ok(())
}

/// Answers each ping for as long as it is `powered`.
fn ponger(group: &EventLoopGroup, powered: Arc<AtomicBool>) -> ServerBootstrap {
    Server::builder(group).pipeline(move |p| {
        let powered = powered.clone();
        p.codec(Lines::new(64)).on_read(move |ctx, _| {
            if powered.load(Ordering::SeqCst) {
                ctx.send("PONG".into());
            }
            Ok(())
        })
    })
}

/// A server that can lose power. On mio it stops listening and answering, and shares the client's
/// loop, so that a loaded machine holds up both or neither.
#[derive(Clone)]
enum Plant {
    Simulated(Sim),
    Real { bootstrap: ServerBootstrap, first: Server, powered: Arc<AtomicBool> },
}

impl Plant {
    fn start(sim: Option<Sim>, group: &EventLoopGroup) -> Result<Self> {
        let powered = Arc::new(AtomicBool::new(true));
        if let Some(sim) = sim {
            sim.set_latency(ms(0)..=ms(0));
            sim.host("server", move || {
                let server = ponger(&EventLoopGroup::new(1)?, powered.clone());
                server.bind("0.0.0.0:7000").wait()?.closed().wait()
            });
            thread::sleep(ms(1));
            return Ok(Self::Simulated(sim));
        }
        // A loopback address of this process's own, so that no other test takes the port meanwhile.
        let own = Ipv4Addr::from_bits(0x7f80_0000 | std::process::id());
        let bootstrap = ponger(group, powered.clone());
        Ok(Self::Real { first: bootstrap.bind((own, 0)).wait()?, bootstrap, powered })
    }

    fn address(&self) -> SocketAddr {
        match self {
            Self::Simulated(sim) => (sim.address("server"), 7000).into(),
            Self::Real { first, .. } => first.local_addr(),
        }
    }

    fn cut_power(&self) {
        match self {
            Self::Simulated(sim) => sim.power_cut("server"),
            Self::Real { first, powered, .. } => {
                // A connection that is still in the backlog would be reset, not left in silence.
                eventually("it accepts", || first.connections() > 0 || first.closed().is_done());
                first.close().wait().unwrap();
                powered.store(false, Ordering::SeqCst);
            }
        }
    }

    fn restart(&self) {
        match self {
            Self::Simulated(sim) => sim.restart("server"),
            Self::Real { bootstrap, first, powered } => {
                powered.store(true, Ordering::SeqCst);
                drop(bootstrap.bind(first.local_addr()));
            }
        }
    }
}

#[apply(scenario)]
fn a_reconnecting_client_and_a_power_cut(timeline: &Timeline) -> Result<()> {
    /// What fits into two minutes. On mio, where a refusal takes no time, the count ends the outage.
    const FAILED_ATTEMPTS: usize = 23;
    let group = EventLoopGroup::new(1)?;
    let (plant, second) = (Plant::start(timeline.sim(), &group)?, timeline.seconds(1.0));
    let connect_timeout = if timeline.sim().is_some() { second } else { PATIENCE };
    let client = Client::builder(&group).connect_timeout(connect_timeout).pipeline(move |p| {
        p.codec(Lines::new(64))
            .handler(Heartbeat::new("PING".into(), "PONG".into()).timeout(3 * second))
    });
    let (states, mut failures) = (Transcript::default(), 0);
    let (theirs, their_plant) = (states.clone(), plant.clone());
    let _client = ReconnectingClient::builder(&client, plant.address())
        .backoff(Backoff::linear(second / 2, 5 * second))
        .stable_after(5 * second)
        .on_change(move |state| match state {
            ConnectionState::Connected(_) => theirs.note("the client is connected"),
            ConnectionState::Waiting { cause, delay } => {
                let what = match cause.to_string().ends_with("(Heartbeat)") {
                    true => "the heartbeat times out".into(),
                    false => format!("attempt {failures} fails"),
                };
                theirs.note(format_args!("{what}; next in {} s", delay.div_duration_f64(second)));
                if failures == FAILED_ATTEMPTS && matches!(their_plant, Plant::Real { .. }) {
                    their_plant.restart();
                }
                failures += 1;
            }
            _ => {}
        })
        .start()?;

    timeline.note(states.next());
    timeline.note("the server loses power");
    plant.cut_power();
    (0..=FAILED_ATTEMPTS).for_each(|_| timeline.note(states.next()));
    if let Some(sim) = timeline.sim() {
        thread::sleep(secs(120) - sim.elapsed());
        plant.restart();
    }
    timeline.note("the server returns");
    timeline.note(states.next());
    thread::sleep(timeline.seconds(10.5));
    timeline.note("the server loses power again");
    plant.cut_power();
    timeline.note(states.next());
    Ok(())
}

//! The peer vanishes with no reset, and a client with no heartbeat waits far past its deadline.
//! Reported in redis/lettuce#2082.

use tickwire::codec::Lines;
use tickwire::handlers::Heartbeat;
use tickwire::sync::Arc;
use tickwire::sync::atomic::{AtomicU64, Ordering::SeqCst};
use tickwire::{
    Client, Context, EventLoopGroup, Handler, ReconnectingClient, Result, Server, thread,
};
use tickwire_sim::{Chaos, Sim};

use crate::scenery::{LISTEN, SERVER, secs};

pub(super) const SYMPTOM: &str = "the subscriber hears nothing, long after the server is back";

struct Publisher;

impl Handler for Publisher {
    type In = String;
    type Out = String;

    fn active(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        ctx.schedule_with_fixed_delay(secs(1), secs(2), |_, ctx| {
            ctx.send("news".into());
            Ok(())
        });
        Ok(())
    }

    fn read(&mut self, ctx: &mut Context<Self>, _ping: String) -> Result<()> {
        ctx.send("PONG".into());
        Ok(())
    }
}

fn publish() -> Result<()> {
    let group = EventLoopGroup::new(1)?;
    let server = Server::builder(&group).pipeline(|p| p.codec(Lines::new(64)).handler(Publisher));
    server.bind(LISTEN).wait()?.closed().wait()
}

fn subscribe(heard: Arc<AtomicU64>, fixed: bool) -> Result<()> {
    let client = Client::builder(&EventLoopGroup::new(1)?).pipeline(move |p| {
        let (mut p, heard) = (p.codec(Lines::new(64)), heard.clone());
        if fixed {
            p = p.handler(Heartbeat::new("PING".into(), "PONG".into()));
        }
        p.on_read(move |_, _news| {
            heard.fetch_add(1, SeqCst);
            Ok(())
        })
    });
    let subscription = ReconnectingClient::builder(&client, SERVER).start()?;
    subscription.closed().wait()
}

pub(super) fn run(sim: &Sim, fixed: bool) -> Result<()> {
    let heard = Arc::new(AtomicU64::new(0));
    let theirs = heard.clone();
    sim.host("server", publish);
    sim.host("app", move || subscribe(theirs.clone(), fixed));
    sim.chaos(Chaos::default().crash(["server"]));
    thread::sleep(secs(60));
    sim.calm();
    // Enough for a stall, a heartbeat's timeout, a connect's and a backoff, one after another.
    thread::sleep(secs(120));
    let before = heard.load(SeqCst);
    thread::sleep(secs(10));
    assert!(heard.load(SeqCst) > before, "{SYMPTOM}");
    Ok(())
}

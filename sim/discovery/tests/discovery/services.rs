//! Thrift servers that publish themselves, and a client that follows them.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use tickwire::sync::Mutex;
use tickwire::sync::atomic::{AtomicBool, Ordering};
use tickwire::thread::JoinHandle;
use tickwire::{EventLoopGroup, Result, signal, thread};
use tickwire_discovery_tests::{Follower, Proxy};
use tickwire_services::kv::{KvService, KvServiceClient, KvServiceProcessor};
use tickwire_sim::Sim;
use tickwire_suite::{
    LOOPBACK, PATIENCE, Timeline, apply, eventually, ms, on_both, scenario, secs,
};
use tickwire_thrift::{Client, Model, Request, Server};
use tickwire_zookeeper::stand_in::{Ensemble, StandIn};
use tickwire_zookeeper::{Publication, SessionId, ZooKeeper};

use crate::world::{self, CONNECT, KEEPERS, PATH};

/// A store in which every key holds the server's name.
struct Named(String);

impl KvService for Named {
    fn get_value(&self, _: &Request, _: String) -> tickwire_thrift::Result<String> {
        Ok(self.0.clone())
    }

    fn mget_values(&self, _: &Request, keys: Vec<String>) -> tickwire_thrift::Result<Vec<String>> {
        Ok(vec![self.0.clone(); keys.len()])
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

struct Kv {
    publication: Publication,
    server: Server,
    zookeeper: ZooKeeper,
}

impl Kv {
    fn start(
        name: &str,
        model: Model,
        address: &str,
        ensemble: &str,
        linger: Duration,
    ) -> Result<Self> {
        let service = KvServiceProcessor::new(Named(name.into()));
        let server = Server::builder().model(model).service(service).bind(address)?;
        let zookeeper = ZooKeeper::builder(ensemble).start(&EventLoopGroup::new(1)?)?;
        let publication = zookeeper.publish(PATH, server.local_addr()).linger(linger).start()?;
        publication.published(PATIENCE).wait()?;
        Ok(Self { publication, server, zookeeper })
    }

    fn stop(self) -> Result<()> {
        self.publication.withdraw().wait()?;
        self.server.shutdown().wait()
    }

    /// The `main` of a simulated host.
    fn serve(name: &str, model: Model, ensemble: &str) -> Result<()> {
        let kv = Self::start(name, model, "0.0.0.0:9090", ensemble, secs(1))?;
        signal::termination(kv.server.event_loop())?.wait()?;
        kv.stop()
    }
}

fn client(ensemble: &str) -> Result<(KvServiceClient, Follower)> {
    let group = EventLoopGroup::new(1)?;
    let members = ZooKeeper::builder(ensemble).start(&group)?.members(PATH);
    let client = KvServiceClient::new(Client::builder().build_balanced(&members)?);
    Ok((client, Follower::start(members, &group)?))
}

fn await_members(follower: &Follower, count: usize) {
    eventually("the list is complete", || follower.latest().is_some_and(|it| it.len() == count));
}

/// Two published servers, of which the second can die.
enum Pair {
    Simulated(Sim),
    /// The second stops with its way to ZooKeeper cut, so that it can say no goodbye.
    Real {
        servers: Vec<Kv>,
        session: SessionId,
        proxy: Proxy,
        _keeper: StandIn,
    },
}

impl Pair {
    fn start(sim: Option<Sim>, ensemble: &Ensemble) -> Result<Self> {
        if let Some(sim) = sim {
            sim.set_latency(ms(0)..=ms(0));
            let ensemble = ensemble.clone();
            sim.host("zk", move || ensemble.run(0));
            thread::sleep(ms(1));
            for name in ["kv1", "kv2"] {
                sim.host(name, move || Kv::serve(name, Model::default(), "zk"));
            }
            return Ok(Self::Simulated(sim));
        }
        let _keeper = ensemble.start(0)?;
        let proxy = Proxy::start(_keeper.local_addr())?;
        let start = |name, via: SocketAddr| {
            Kv::start(name, Model::default(), LOOPBACK, &via.to_string(), ms(0))
        };
        let servers = vec![start("kv1", _keeper.local_addr())?, start("kv2", proxy.address())?];
        let session = servers[1].zookeeper.connected(PATIENCE).wait()?.id;
        Ok(Self::Real { servers, session, proxy, _keeper })
    }

    fn kill_the_second(&self) -> Result<()> {
        match self {
            Self::Simulated(sim) => sim.kill("kv2"),
            Self::Real { servers, proxy, .. } => {
                proxy.block();
                servers[1].server.shutdown().wait()?;
            }
        }
        Ok(())
    }

    /// A timeout that was scaled down would end sound sessions on a loaded machine.
    fn hasten_its_expiry(&self, ensemble: &Ensemble) {
        if let Self::Real { session, .. } = self {
            ensemble.expire(*session);
        }
    }
}

#[apply(scenario)]
fn two_servers_in_zookeeper_and_one_that_dies(timeline: &Timeline) -> Result<()> {
    let ensemble = Ensemble::new(timeline.sim().map_or(LOOPBACK, |_| "zk"))?.tick(ms(200));
    let pair = Pair::start(timeline.sim(), &ensemble)?;
    let (kv, follower) = client(&ensemble.connect_string())?;
    let call_ten_times = || -> Result<()> {
        let mut names = Vec::new();
        for _ in 0..10 {
            names.push(kv.get_value("name").idempotent().wait()?);
        }
        let [first, second] =
            ["kv1", "kv2"].map(|name| names.iter().filter(|it| *it == name).count());
        let listed = follower.latest().unwrap_or_default().len();
        timeline.note(format_args!(
            "{listed} listed; of 10 calls, kv1 answers {first} and kv2 {second}"
        ));
        Ok(())
    };
    await_members(&follower, 2);
    timeline.note("kv1 and kv2 have registered, and the client has subscribed");
    thread::sleep(timeline.seconds(1.0));
    call_ten_times()?;
    pair.kill_the_second()?;
    timeline.note("kv2 dies");
    thread::sleep(timeline.seconds(1.0));
    call_ten_times()?;

    pair.hasten_its_expiry(&ensemble);
    while ensemble.children(PATH).len() > 1 {
        thread::sleep(ms(5));
    }
    await_members(&follower, 1);
    timeline.note("kv2's session expires");
    call_ten_times()
}

/// Threads that call without a pause. None of the calls may be repeated, so each must succeed.
struct Load {
    answerers: Arc<Mutex<BTreeSet<String>>>,
    is_over: Arc<AtomicBool>,
    callers: Vec<JoinHandle<()>>,
}

impl Load {
    fn start(kv: &KvServiceClient) -> Self {
        let (answerers, is_over) = <(Arc<Mutex<BTreeSet<_>>>, Arc<AtomicBool>)>::default();
        let caller = |_| {
            let (kv, answerers, is_over) = (kv.clone(), answerers.clone(), is_over.clone());
            thread::spawn(move || {
                while !is_over.load(Ordering::SeqCst) {
                    let name = kv.get_value("name").wait().expect("no call fails");
                    answerers.lock().insert(name);
                    // Simulated loopback takes no time.
                    thread::sleep(ms(1));
                }
            })
        };
        Self { callers: (0..3).map(caller).collect(), answerers, is_over }
    }

    fn await_answer_from(&self, name: &str) {
        eventually(&format!("{name} answers"), || self.answerers.lock().contains(name));
    }

    fn finish(self) {
        self.is_over.store(true, Ordering::SeqCst);
        self.callers.into_iter().for_each(|caller| caller.join().unwrap());
    }
}

const FLEET: [(&str, Model); 3] = [
    ("kv1", Model::ThreadedSelector),
    ("kv2", Model::HalfSyncHalfAsync),
    ("kv3", Model::ThreadPool),
];

#[tickwire_sim::test(seeds = 5)]
fn a_rolling_restart_of_three_hosts_under_load_fails_no_call(sim: &Sim) -> Result<()> {
    world::ensemble(sim)?;
    let sim = *sim;
    for (host, model) in FLEET {
        sim.host(host, move || {
            Kv::serve(&format!("{host} {}", sim.stats(host).starts), model, CONNECT)
        });
    }
    let (kv, follower) = client(CONNECT)?;
    await_members(&follower, 3);
    let load = Load::start(&kv);
    for (host, _) in FLEET {
        load.await_answer_from(&format!("{host} 1"));
        thread::sleep(ms(sim.random(200..400)));
        sim.terminate(host);
        sim.wait_for_exit(host);
        sim.restart(host);
        load.await_answer_from(&format!("{host} 2"));
    }

    KEEPERS.iter().for_each(|host| sim.kill(host));
    follower.complaint();
    load.answerers.lock().clear();
    FLEET.iter().for_each(|(host, _)| load.await_answer_from(&format!("{host} 2")));
    load.finish();
    Ok(())
}

#[apply(on_both)]
#[seeds(2)]
fn a_rolling_restart_of_three_servers_under_load_fails_no_call() -> Result<()> {
    let ensemble = Ensemble::new(LOOPBACK)?;
    let (_keeper, connect) = (ensemble.start(0)?, ensemble.connect_string());
    let start = |name: String, model| Kv::start(&name, model, LOOPBACK, &connect, ms(100));
    let old = FLEET.map(|(name, model)| start(format!("old {name}"), model));
    let (load, mut new) = (Load::start(&client(&connect)?.0), Vec::new());
    for (old, (name, model)) in old.into_iter().zip(FLEET) {
        load.await_answer_from(&format!("old {name}"));
        old?.stop()?;
        new.push(start(format!("new {name}"), model)?);
        load.await_answer_from(&format!("new {name}"));
    }
    load.finish();
    Ok(())
}

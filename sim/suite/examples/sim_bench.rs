//! Times the simulator on one workload, and prints a line of JSON.
//!
//! ```sh
//! cargo run --release --example sim_bench -- pingpong --seed 7
//! ```
//!
//! Every host runs a real event loop. One-way latency is uniform from 1 to 10 ms, and the rest is
//! as in any test: the seed also draws preemption, splitting and buffer sizes.

use std::net::Ipv4Addr;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use clap::{Parser, ValueEnum};
use tickwire::bytes::Bytes;
use tickwire::sync::Arc;
use tickwire::sync::atomic::{AtomicU64, Ordering::Relaxed};
use tickwire::sync::mpsc::{self, Sender};
use tickwire::{
    Channel, Client, Context, Error, EventLoopGroup, Handler, Promise, Result, Server, future,
    thread,
};
use tickwire_sim::{Failure, Sim, Simulation};

#[derive(Parser)]
#[command(about = "Times the simulator on one workload")]
struct Args {
    workload: Workload,
    /// The seed, or the first of a sweep
    #[arg(long, default_value_t = 1)]
    seed: u64,
}

#[derive(Clone, Copy, ValueEnum)]
enum Workload {
    /// 8 clients make 20,000 round trips of 64 B each. Counts round trips
    Pingpong,
    /// 50 hosts send each other 32 B every 100 ms, 200 times. Counts messages
    Mesh,
    /// 2,000 seeds, in each of which the server of 2 clients is restarted. Counts seeds
    Sweep,
    /// 2 clients make a round trip every 30 s for an hour. Counts simulated seconds
    Idle,
    /// 256 MiB on one connection, in writes of 16 KiB. Counts MiB
    Bulk,
}

/// The units of work done, and the digest.
type Outcome = Result<(u64, u64), Box<Failure>>;

const PORT: u16 = 7000;
const ANY: (Ipv4Addr, u16) = (Ipv4Addr::UNSPECIFIED, PORT);

fn main() -> ExitCode {
    let Args { workload, seed } = Args::parse();
    let start = Instant::now();
    let outcome = match workload {
        Workload::Pingpong => once(seed, pingpong),
        Workload::Mesh => once(seed, mesh),
        Workload::Sweep => sweep(seed),
        Workload::Idle => once(seed, idle),
        Workload::Bulk => once(seed, bulk),
    };
    match outcome {
        Ok((units, digest)) => {
            let rate = units as f64 / start.elapsed().as_secs_f64();
            println!(r#"{{"units":{units},"units_per_s":{rate:.1},"digest":"{digest:016x}"}}"#);
            ExitCode::SUCCESS
        }
        Err(failure) => {
            eprintln!("{failure}");
            ExitCode::FAILURE
        }
    }
}

fn simulation(workload: fn(&Sim) -> Result<u64>) -> Simulation<u64> {
    Simulation::new(move |sim| {
        sim.set_latency(ms(1)..=ms(10));
        workload(sim)
    })
}

fn once(seed: u64, workload: fn(&Sim) -> Result<u64>) -> Outcome {
    let run = simulation(workload).run(seed);
    Ok((run.result?, run.digest))
}

fn pingpong(sim: &Sim) -> Result<u64> {
    sim.host("server", echo_server);
    let clients: Vec<_> = (0..8).map(|index| pinger(sim, index, 20_000, Duration::ZERO)).collect();
    clients.into_iter().map(|client| Ok(client.wait()?.trips)).sum()
}

fn idle(sim: &Sim) -> Result<u64> {
    const PERIOD: u64 = 30;
    sim.host("server", echo_server);
    for client in [0, 1].map(|index| pinger(sim, index, 120, Duration::from_secs(PERIOD))) {
        assert_eq!(client.wait()?.trips * PERIOD, 3600);
    }
    assert!(sim.elapsed().as_secs() >= 3600);
    Ok(3600)
}

fn sweep(first: u64) -> Outcome {
    const SEEDS: u64 = 2000;
    let simulation = simulation(|sim| {
        sim.host("server", echo_server);
        let clients = [0, 1].map(|index| pinger(sim, index, 20, Duration::ZERO));
        thread::sleep(ms(110));
        sim.kill("server");
        thread::sleep(ms(100));
        sim.restart("server");
        clients.into_iter().map(|client| Ok(client.wait()?.retries)).sum()
    });
    let (mut retries, mut digest) = (0, 0u64);
    for seed in (0..SEEDS).map(|index| first.wrapping_add(index)) {
        let run = simulation.run(seed);
        retries += run.result?;
        digest = digest.rotate_left(1) ^ run.digest;
    }
    assert!(retries >= SEEDS, "the outage did not interrupt the clients");
    Ok((SEEDS, digest))
}

fn echo_server() -> Result<()> {
    let group = EventLoopGroup::new(1)?;
    let server = Server::builder(&group).pipeline(|p| p.handler(Echo)).bind(ANY).wait()?;
    server.closed().wait()
}

struct Echo;

impl Handler for Echo {
    type In = Bytes;
    type Out = Bytes;

    fn read(&mut self, ctx: &mut Context<Self>, bytes: Bytes) -> Result<()> {
        ctx.send(bytes);
        Ok(())
    }
}

struct Tally {
    trips: u64,
    retries: u64,
}

/// A client that makes `trips` round trips, each after `pause`. It retries after 500 ms.
fn pinger(sim: &Sim, index: u8, trips: u64, pause: Duration) -> tickwire_sim::ClientHandle<Tally> {
    let server = (sim.address("server"), PORT);
    sim.client(&format!("client{index}"), move || {
        let group = EventLoopGroup::new(1)?;
        let done = Arc::new(AtomicU64::new(0));
        let total = done.clone();
        let client = Client::builder(&group).pipeline(move |p| {
            let trip = total.load(Relaxed);
            p.handler(Ping { trip, trips, pause, received: 0, total: total.clone() })
        });
        let mut retries = 0;
        loop {
            let _ = client.connect(server).wait().and_then(|channel| channel.closed().wait());
            if done.load(Relaxed) == trips {
                return Ok(Tally { trips, retries });
            }
            retries += 1;
            thread::sleep(ms(500));
        }
    })
}

struct Ping {
    trip: u64,
    trips: u64,
    pause: Duration,
    received: usize,
    total: Arc<AtomicU64>,
}

impl Ping {
    const SIZE: usize = 64;

    fn next(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        if self.trip == self.trips {
            ctx.close();
        } else if self.pause.is_zero() {
            self.ask(ctx)?;
        } else {
            ctx.schedule(self.pause, Self::ask);
        }
        Ok(())
    }

    fn ask(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        ctx.send(filled(self.trip, Self::SIZE));
        Ok(())
    }
}

impl Handler for Ping {
    type In = Bytes;
    type Out = Bytes;

    fn active(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        self.next(ctx)
    }

    fn read(&mut self, ctx: &mut Context<Self>, reply: Bytes) -> Result<()> {
        assert_eq!(reply, filled(self.trip, reply.len()));
        self.received += reply.len();
        if self.received < Self::SIZE {
            return Ok(());
        }
        assert_eq!(self.received, Self::SIZE);
        (self.received, self.trip) = (0, self.trip + 1);
        self.next(ctx)
    }

    fn inactive(&mut self, _: &mut Context<Self>) -> Result<()> {
        self.total.store(self.trip, Relaxed);
        Ok(())
    }
}

const MESH_HOSTS: usize = 50;
const ROUNDS: u64 = 200;
const MESSAGE: usize = 32;

fn mesh(sim: &Sim) -> Result<u64> {
    let name = |index| format!("host{index}");
    let sim = *sim;
    let host = |me| {
        sim.client(&name(me), move || {
            let group = EventLoopGroup::new(1)?;
            let (report, reports) = mpsc::channel();
            let hear = move || Hear { received: 0, report: report.clone() };
            Server::builder(&group).pipeline(move |p| p.handler(hear())).bind(ANY).wait()?;
            let client = Client::builder(&group).pipeline(|p| p);
            let mut channels = Vec::new();
            for peer in (0..MESH_HOSTS).filter(|peer| *peer != me) {
                channels.push(client.connect((sim.address(&name(peer)), PORT)).wait()?);
            }
            let talk = group.next().spawn(async move {
                for round in 0..ROUNDS {
                    channels.iter().try_for_each(|channel| channel.send(filled(round, MESSAGE)))?;
                    future::sleep(ms(100)).await;
                }
                Ok::<_, Error>(channels.iter().map(Channel::close).collect::<Vec<_>>())
            });
            talk.wait()??.into_iter().try_for_each(Promise::wait)?;
            Ok(reports.iter().take(MESH_HOSTS - 1).sum::<u64>() / MESSAGE as u64)
        })
    };
    let hosts: Vec<_> = (0..MESH_HOSTS).map(host).collect();
    let messages = hosts.into_iter().map(|host| host.wait()).sum::<Result<u64>>()?;
    assert_eq!(messages, (MESH_HOSTS * (MESH_HOSTS - 1)) as u64 * ROUNDS);
    Ok(messages)
}

struct Hear {
    received: usize,
    report: Sender<u64>,
}

impl Handler for Hear {
    type In = Bytes;
    type Out = Bytes;

    fn read(&mut self, _: &mut Context<Self>, bytes: Bytes) -> Result<()> {
        let mut rest = &bytes[..];
        while !rest.is_empty() {
            let part = rest.len().min(MESSAGE - self.received % MESSAGE);
            assert_eq!(rest[..part], filled((self.received / MESSAGE) as u64, part));
            (rest, self.received) = (&rest[part..], self.received + part);
        }
        Ok(())
    }

    fn inactive(&mut self, _: &mut Context<Self>) -> Result<()> {
        self.report.send(self.received as u64).map_err(Error::other)
    }
}

const BULK: usize = 256 << 20;

fn bulk(sim: &Sim) -> Result<u64> {
    let reader = sim.client("reader", || {
        let group = EventLoopGroup::new(1)?;
        let (report, reports) = mpsc::channel();
        let sink = move || Sink { received: 0, report: report.clone() };
        Server::builder(&group).pipeline(move |p| p.handler(sink())).bind(ANY).wait()?;
        reports.recv().map_err(Error::other)
    });
    let address = (sim.address("reader"), PORT);
    let writer = sim.client("writer", move || {
        let group = EventLoopGroup::new(1)?;
        let chunk: Bytes = (0..16 << 10).map(|offset: u32| offset as u8).collect();
        let pump = move || Pump { chunk: chunk.clone(), written: 0 };
        let client = Client::builder(&group).pipeline(move |p| p.handler(pump()));
        client.connect(address).wait()?.closed().wait()
    });
    writer.wait()?;
    let received = reader.wait()?;
    assert_eq!(received, BULK);
    Ok(received as u64 >> 20)
}

/// Writes for as long as the channel is writable.
struct Pump {
    chunk: Bytes,
    written: usize,
}

impl Handler for Pump {
    type In = Bytes;
    type Out = Bytes;

    fn active(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        while ctx.is_writable() {
            ctx.send(self.chunk.clone());
            self.written += self.chunk.len();
            if self.written == BULK {
                ctx.close();
            }
        }
        Ok(())
    }

    fn writability_changed(&mut self, ctx: &mut Context<Self>, _: bool) -> Result<()> {
        self.active(ctx)
    }
}

struct Sink {
    received: usize,
    report: Sender<usize>,
}

impl Handler for Sink {
    type In = Bytes;
    type Out = Bytes;

    fn read(&mut self, _: &mut Context<Self>, bytes: Bytes) -> Result<()> {
        // Comparing every byte would cost as much as the transfer.
        let last = bytes.len() - 1;
        assert_eq!((bytes[0], bytes[last]), (self.received as u8, (self.received + last) as u8));
        self.received += bytes.len();
        Ok(())
    }

    fn inactive(&mut self, _: &mut Context<Self>) -> Result<()> {
        self.report.send(self.received).map_err(Error::other)
    }
}

/// Up to 64 bytes, each the low byte of `value`.
fn filled(value: u64, length: usize) -> Bytes {
    static ROWS: [[u8; 64]; 256] = {
        let mut rows = [[0; 64]; 256];
        let mut row = 0;
        while row < 256 {
            rows[row] = [row as u8; 64];
            row += 1;
        }
        rows
    };
    Bytes::from_static(&ROWS[value as u8 as usize][..length])
}

fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

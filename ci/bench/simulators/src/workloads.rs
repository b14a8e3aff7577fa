//! The five workloads of the `sim_bench` example, written once for both peers.
//!
//! Each binary mounts this module and supplies its simulator's sockets, clock and `World`. A `World` runs until
//! every client has returned, and panics if one fails, so a printed result means that all the work was done.

use std::{
    io,
    net::{IpAddr, Ipv4Addr, SocketAddr},
    ops::Range,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::Duration,
};

use clap::{Parser, ValueEnum};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::{Instant, TcpListener, TcpStream, WRITE_PACE, World, sleep, spawn};

pub const LATENCY: Range<Duration> = Duration::from_millis(1)..Duration::from_millis(10);
pub const TIME_LIMIT: Duration = Duration::from_secs(2 * 3600);
const PORT: u16 = 7000;
const SERVER: u8 = 0;

/// Neither peer has a trace, so the digest covers only how long each client took in simulated time.
static DIGEST: AtomicU64 = AtomicU64::new(0);

#[derive(Parser)]
struct Args {
    workload: Workload,
    #[arg(long, default_value_t = 1)]
    seed: u64,
}

#[derive(Clone, Copy, ValueEnum)]
enum Workload {
    Pingpong,
    Mesh,
    Sweep,
    Idle,
    Bulk,
}

pub fn main() {
    let Args { workload, seed } = Args::parse();
    let start = std::time::Instant::now();
    let units = match workload {
        Workload::Pingpong => pingpong(seed),
        Workload::Mesh => mesh(seed),
        Workload::Sweep => sweep(seed),
        Workload::Idle => idle(seed),
        Workload::Bulk => bulk(seed),
    };
    let rate = units as f64 / start.elapsed().as_secs_f64();
    println!(
        r#"{{"units":{units},"units_per_s":{rate:.1},"digest":"{:016x}"}}"#,
        DIGEST.load(Relaxed)
    );
}

pub fn ip(host: u8) -> IpAddr {
    Ipv4Addr::new(10, 0, 0, host + 1).into()
}

/// Counts round trips.
fn pingpong(seed: u64) -> u64 {
    const CLIENTS: u8 = 8;
    const TRIPS: u64 = 20_000;
    let world = echo_world(seed, CLIENTS, || async {
        let mut stream = connect(SERVER).await?;
        for trip in 0..TRIPS {
            round_trip(&mut stream, trip).await?;
        }
        Ok(())
    });
    world.run(None);
    u64::from(CLIENTS) * TRIPS
}

/// Counts seeds.
fn sweep(first_seed: u64) -> u64 {
    const SEEDS: u64 = 2_000;
    const TRIPS: u64 = 20;
    const OUTAGE: Range<Duration> = Duration::from_millis(110)..Duration::from_millis(210);
    static RETRIES: AtomicU64 = AtomicU64::new(0);

    async fn attempt(done: &mut u64) -> io::Result<()> {
        let mut stream = connect(SERVER).await?;
        while *done < TRIPS {
            round_trip(&mut stream, *done).await?;
            *done += 1;
        }
        Ok(())
    }

    async fn client() -> io::Result<()> {
        let mut done = 0;
        while attempt(&mut done).await.is_err() {
            RETRIES.fetch_add(1, Relaxed);
            sleep(Duration::from_millis(500)).await;
        }
        Ok(())
    }

    for seed in (0..SEEDS).map(|index| first_seed.wrapping_add(index)) {
        std::thread::spawn(move || echo_world(seed, 2, client).run(Some(OUTAGE)))
            .join()
            .expect("a seed failed");
    }
    assert!(RETRIES.load(Relaxed) >= SEEDS, "the outage did not interrupt the clients");
    SEEDS
}

/// Counts simulated seconds.
fn idle(seed: u64) -> u64 {
    const SECONDS: u64 = 3600;
    const PERIOD: u64 = 30;
    let world = echo_world(seed, 2, || async {
        let mut stream = connect(SERVER).await?;
        for trip in 0..SECONDS / PERIOD {
            sleep(Duration::from_secs(PERIOD)).await;
            round_trip(&mut stream, trip).await?;
        }
        Ok(())
    });
    world.run(None);
    SECONDS
}

/// Counts messages.
fn mesh(seed: u64) -> u64 {
    const HOSTS: u8 = 50;
    const ROUNDS: u8 = 200;

    async fn talk(me: u8) -> io::Result<()> {
        let mut streams = Vec::new();
        for peer in (0..HOSTS).filter(|&peer| peer != me) {
            streams.push(connect(peer).await?);
        }
        for round in 0..ROUNDS {
            for stream in &mut streams {
                send(stream, &[round; 32]).await?;
            }
            sleep(Duration::from_millis(100)).await;
        }
        Ok(())
    }

    async fn hear(mut stream: TcpStream) -> io::Result<()> {
        let mut message = [0; 32];
        for round in 0..ROUNDS {
            stream.read_exact(&mut message).await?;
            assert_eq!(message, [round; 32]);
        }
        Ok(())
    }

    async fn host(me: u8) -> io::Result<()> {
        let listener = listen().await?;
        let mut tasks = vec![spawn(after_listeners(talk(me)))];
        for _ in 1..HOSTS {
            tasks.push(spawn(hear(listener.accept().await?.0)));
        }
        for task in tasks {
            task.await??;
        }
        Ok(())
    }

    let mut world = World::new(seed);
    for me in 0..HOSTS {
        world.client(me, host(me));
    }
    world.run(None);
    u64::from(HOSTS) * u64::from(HOSTS - 1) * u64::from(ROUNDS)
}

/// Counts MiB.
fn bulk(seed: u64) -> u64 {
    const TOTAL: usize = 256 << 20;
    const WRITE: usize = 16 << 10;
    /// Writes between flushes: the fastest for madsim of 1, 4 and 16.
    const BURST: usize = 16;

    async fn writer() -> io::Result<()> {
        let mut stream = connect(SERVER).await?;
        let chunk: Vec<u8> = (0..WRITE).map(|offset| offset as u8).collect();
        for _ in 0..TOTAL / WRITE / BURST {
            for _ in 0..BURST {
                stream.write_all(&chunk).await?;
            }
            stream.flush().await?;
            if let Some(pace) = WRITE_PACE {
                sleep(pace).await;
            }
        }
        Ok(())
    }

    async fn reader() -> io::Result<()> {
        let (mut stream, _) = listen().await?.accept().await?;
        let mut buffer = vec![0; 64 << 10];
        let mut received = 0;
        while let count @ 1.. = stream.read(&mut buffer).await? {
            // Comparing every byte would cost as much as the transfer.
            assert_eq!(
                (buffer[0], buffer[count - 1]),
                (received as u8, (received + count - 1) as u8)
            );
            received += count;
        }
        assert_eq!(received, TOTAL);
        Ok(())
    }

    let mut world = World::new(seed);
    world.client(SERVER, reader());
    world.client(1, after_listeners(writer()));
    world.run(None);
    TOTAL as u64 >> 20
}

fn echo_world<F>(seed: u64, clients: u8, client: fn() -> F) -> World
where
    F: Future<Output = io::Result<()>> + Send + 'static,
{
    let mut world = World::new(seed);
    world.server(SERVER, echo_server);
    for host in 1..=clients {
        world.client(host, after_listeners(client()));
    }
    world
}

async fn echo_server() -> io::Result<()> {
    let listener = listen().await?;
    loop {
        let (mut stream, _) = listener.accept().await?;
        spawn(async move {
            let mut buffer = [0; 64];
            while let count @ 1.. = stream.read(&mut buffer).await? {
                send(&mut stream, &buffer[..count]).await?;
            }
            io::Result::Ok(())
        });
    }
}

/// Starts a client once every host has had time to bind, and adds its running time to the digest.
async fn after_listeners(client: impl Future<Output = io::Result<()>>) -> io::Result<()> {
    sleep(Duration::from_millis(2)).await;
    let start = Instant::now();
    client.await?;
    DIGEST.store(
        DIGEST.load(Relaxed).wrapping_mul(31).wrapping_add(start.elapsed().as_nanos() as u64),
        Relaxed,
    );
    Ok(())
}

async fn round_trip(stream: &mut TcpStream, trip: u64) -> io::Result<()> {
    let request = [trip as u8; 64];
    let mut reply = [0; 64];
    send(stream, &request).await?;
    stream.read_exact(&mut reply).await?;
    assert_eq!(reply, request);
    Ok(())
}

async fn send(stream: &mut TcpStream, bytes: &[u8]) -> io::Result<()> {
    stream.write_all(bytes).await?;
    // madsim sends nothing until a flush.
    stream.flush().await
}

fn listen() -> impl Future<Output = io::Result<TcpListener>> {
    TcpListener::bind(SocketAddr::new(Ipv4Addr::UNSPECIFIED.into(), PORT))
}

fn connect(host: u8) -> impl Future<Output = io::Result<TcpStream>> {
    TcpStream::connect(SocketAddr::new(ip(host), PORT))
}

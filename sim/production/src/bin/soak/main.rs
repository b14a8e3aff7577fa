//! The soak: thousands of connections on loopback, good and bad, for minutes.
//!
//! The server is a process of its own, so that its memory and descriptors can be watched. It needs
//! Linux's `/proc`.

mod callers;
mod crowd;
mod protocol;
mod server;
mod stallers;
mod tally;
mod usage;

use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use crowd::Crowd;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use server::ServerProcess;
use tickwire::time::Instant;
use tickwire::{Error, Result, thread};
use usage::Usage;

/// How long anything may take that should be quick, on a machine however busy.
const PATIENCE: Duration = Duration::from_secs(30);

/// Descriptors beyond one for each connection: the process's own, and connections that overlap.
const SPARE_DESCRIPTORS: u64 = 500;

/// Holds connections with churn, slow readers, stalled TLS handshakes and resets. It fails if a
/// reply is wrong or lost, memory or descriptors grow, or a well-behaved client is not served.
#[derive(Parser)]
struct Args {
    /// How long to hold them, once all are there
    #[arg(default_value_t = 600, value_parser = clap::value_parser!(u64).range(3..=86_400))]
    seconds: u64,
    /// How many to hold
    #[arg(long, default_value_t = 9000, value_parser = clap::value_parser!(u64).range(100..=25_000))]
    connections: u64,
    /// Hold fewer if the limit on descriptors is too low for that
    #[arg(long)]
    or_fewer: bool,
    /// The percentage of them that use TLS
    #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u64).range(1..=100))]
    tls_percent: u64,
    /// Be the server
    #[arg(long, hide = true)]
    serve: bool,
}

/// The load. A short soak has shorter pauses, so that everything still happens in it.
#[derive(Clone, Copy)]
struct Plan {
    length: Duration,
    connections: u64,
    tls_percent: u64,
}

impl Plan {
    /// At any moment, some places are between one connection and the next.
    fn fewest_held(&self) -> u64 {
        self.connections * 9 / 10
    }

    fn ramp(&self) -> Duration {
        (self.length / 2).min(Duration::from_secs(45))
    }

    /// The mean time between a well-behaved client's requests.
    fn think_time(&self) -> Duration {
        (self.length * 3).min(Duration::from_secs(10))
    }

    /// The mean life of a connection that is replaced.
    fn lifetime(&self) -> Duration {
        (self.length * 20).min(Duration::from_secs(90))
    }

    /// The mean life of a connection that ends in a reset.
    fn time_to_reset(&self) -> Duration {
        (self.length * 5).min(Duration::from_secs(20))
    }

    fn stall_timeout(&self) -> Duration {
        (self.length * 2 / 3).min(Duration::from_secs(10))
    }
}

fn run(args: &Args) -> Result<()> {
    let limit = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: limit, maximum: limit }).map_err(Error::other)?;
    let room = limit.unwrap_or(u64::MAX).saturating_sub(SPARE_DESCRIPTORS);
    if room < if args.or_fewer { 100 } else { args.connections } {
        let message = format!("the limit on descriptors (ulimit -Hn) leaves room for only {room}");
        return Err(Error::other(message));
    }
    let (length, connections) = (Duration::from_secs(args.seconds), args.connections.min(room));
    let plan = Plan { length, connections, tls_percent: args.tls_percent };
    if args.serve { server::serve(plan) } else { soak(plan) }
}

fn soak(plan: Plan) -> Result<()> {
    let server = ServerProcess::start(plan)?;
    let idle = Usage::of(server.id())?;
    let crowd = Crowd::gather(plan, server.doors())?;
    let tally = crowd.tally();
    wait_until(plan.ramp() + 4 * PATIENCE, "all clients to connect", || {
        tally.check()?;
        // A connect succeeds before the server has accepted it.
        Ok(crowd.has_gathered() && Usage::of(server.id())?.descriptors >= plan.fewest_held())
    })?;

    println!("seconds  descriptors  server MiB  clients MiB  replies");
    let (start, count) = (Instant::now(), plan.length.as_secs().clamp(6, 60) as u32);
    let (mut samples, mut last_reply) = (Vec::new(), (tally.prompt_replies(), start));
    for number in 1..=count {
        thread::sleep((start + plan.length * number / count) - Instant::now());
        tally.check()?;
        let (server, clients) = (Usage::of(server.id())?, Usage::of(std::process::id())?);
        let (seconds, replies) = (start.elapsed().as_secs_f64(), tally.prompt_replies());
        let Usage { descriptors, mebibytes, .. } = server;
        println!(
            "{seconds:7.1}  {descriptors:11}  {mebibytes:10.1}  {:11.1}  {replies:7}",
            clients.mebibytes
        );
        if replies > last_reply.0 {
            last_reply = (replies, Instant::now());
        } else if last_reply.1.elapsed() > PATIENCE {
            return Err(Error::other("well-behaved clients are no longer served"));
        }
        samples.push([server, clients]);
    }

    crowd.dismiss();
    wait_until(2 * PATIENCE, "all clients to finish", || tally.check().map(|()| crowd.has_left()))?;
    wait_until(PATIENCE, "the server to close its connections", || {
        Ok(Usage::of(server.id())?.descriptors == idle.descriptors)
    })?;
    server.stop()?;
    print!("{tally}");
    for (side, name) in ["server", "clients"].into_iter().enumerate() {
        let samples: Vec<_> = samples.iter().map(|both| both[side]).collect();
        let verdict = usage::judge(&samples, plan).map_err(|error| error.context(name))?;
        println!("{name}: {verdict}");
    }
    tally.check_complete()
}

fn wait_until(limit: Duration, what: &str, mut is_so: impl FnMut() -> Result<bool>) -> Result<()> {
    let start = Instant::now();
    while !is_so()? {
        if start.elapsed() > limit {
            return Err(Error::other(format!("waited {limit:?} in vain for {what}")));
        }
        thread::sleep(Duration::from_millis(50));
    }
    Ok(())
}

fn main() -> ExitCode {
    match run(&Args::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("soak: {error}");
            ExitCode::FAILURE
        }
    }
}

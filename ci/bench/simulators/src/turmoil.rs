//! The simulator workloads on turmoil.

mod workloads;

use std::{io, net::IpAddr, ops::Range, time::Duration};

use tokio::{
    spawn,
    time::{Instant, sleep},
};
use turmoil::net::{TcpListener, TcpStream};

const WRITE_PACE: Option<Duration> = None;

/// turmoil draws latencies only from a clipped exponential curve. This one has the uniform range's mean.
const LATENCY_CURVE: f64 = 1.4;

struct World {
    sim: turmoil::Sim<'static>,
    server: Option<IpAddr>,
}

impl World {
    fn new(seed: u64) -> Self {
        let sim = turmoil::Builder::new()
            .rng_seed(seed)
            .simulation_duration(workloads::TIME_LIMIT)
            .min_message_latency(workloads::LATENCY.start)
            .max_message_latency(workloads::LATENCY.end)
            .build();
        sim.set_message_latency_curve(LATENCY_CURVE);
        Self { sim, server: None }
    }

    fn server<F: Future<Output = io::Result<()>> + 'static>(&mut self, host: u8, main: fn() -> F) {
        self.server = Some(workloads::ip(host));
        self.sim.host(workloads::ip(host), move || async move { Ok(main().await?) });
    }

    fn client(&mut self, host: u8, main: impl Future<Output = io::Result<()>> + 'static) {
        self.sim.client(workloads::ip(host), async move { Ok(main.await?) });
    }

    fn run(mut self, server_outage: Option<Range<Duration>>) {
        if let Some(outage) = server_outage {
            let server = self.server.expect("an outage needs a server");
            self.step_until(outage.start);
            self.sim.crash(server);
            self.step_until(outage.end);
            self.sim.bounce(server);
        }
        self.sim.run().expect("a host failed");
    }

    fn step_until(&mut self, time: Duration) {
        while self.sim.elapsed() < time {
            self.sim.step().expect("a host failed");
        }
    }
}

fn main() {
    workloads::main();
}

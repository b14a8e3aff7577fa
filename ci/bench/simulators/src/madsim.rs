//! The simulator workloads on madsim.

mod workloads;

use std::{io, ops::Range, time::Duration};

use madsim::{
    net::{TcpListener, TcpStream},
    runtime::{NodeHandle, Runtime},
    task::{JoinHandle, spawn},
    time::{Instant, sleep},
};

/// madsim has no backpressure, so an unpaced writer would hold the whole transfer in memory, out of cache.
/// This pause lets each burst arrive before the next is written.
const WRITE_PACE: Option<Duration> = Some(Duration::from_millis(11));

struct World {
    runtime: Runtime,
    server: Option<NodeHandle>,
    clients: Vec<JoinHandle<io::Result<()>>>,
}

impl World {
    fn new(seed: u64) -> Self {
        let mut config = madsim::Config::default();
        config.net.send_latency = workloads::LATENCY;
        let mut runtime = Runtime::with_seed_and_config(seed, config);
        runtime.set_time_limit(workloads::TIME_LIMIT);
        Self { runtime, server: None, clients: Vec::new() }
    }

    fn server<F: Future<Output = io::Result<()>> + 'static>(&mut self, host: u8, main: fn() -> F) {
        let node = self.runtime.create_node().ip(workloads::ip(host));
        self.server = Some(
            node.init(move || async move { main().await.expect("the server failed") }).build(),
        );
    }

    fn client(&mut self, host: u8, main: impl Future<Output = io::Result<()>> + Send + 'static) {
        self.clients.push(self.runtime.create_node().ip(workloads::ip(host)).build().spawn(main));
    }

    fn run(self, server_outage: Option<Range<Duration>>) {
        let handle = self.runtime.handle().clone();
        self.runtime.block_on(async move {
            if let Some(outage) = server_outage {
                let server = self.server.expect("an outage needs a server").id();
                sleep(outage.start).await;
                handle.kill(server);
                sleep(outage.end - outage.start).await;
                handle.restart(server);
            }
            for client in self.clients {
                client.await.expect("a client was killed").expect("a client failed");
            }
        });
    }
}

fn main() {
    workloads::main();
}

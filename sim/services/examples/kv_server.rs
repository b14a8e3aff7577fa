//! Serves `idl/kv.thrift` from memory. The handler is in `src/store.rs`.
//!
//! ```sh
//! cargo run --release --example kv_server -- 127.0.0.1:9090 --model hsha
//! cargo run --release --example kv_client -- 127.0.0.1:9090 set 张三 hello
//! cargo run --release --example kv_server -- 0.0.0.0:0 --zookeeper zk1,zk2,zk3 --path /services/kv
//! ```

mod registry;

use std::num::NonZeroUsize;
use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use tickwire::{ErrorKind, Result, signal};
use tickwire_services::Store;
use tickwire_services::kv::KvServiceProcessor;
use tickwire_thrift::wire::Protocol;
use tickwire_thrift::{Model, Server, ServerBuilder, Transport};
use tickwire_zookeeper::{Format, Publication};

/// A Thrift key-value server. A missing key reads as the empty string. On SIGTERM or Ctrl-C it
/// leaves ZooKeeper, answers the calls that it has read, and exits.
#[derive(Parser)]
struct Args {
    /// Where to listen, as HOST:PORT. Port 0 takes any free port
    address: String,
    /// simple, thread-pool, nonblocking, hsha or threaded-selector
    #[arg(long, default_value_t)]
    model: Model,
    /// binary or compact
    #[arg(long, default_value_t)]
    protocol: Protocol,
    /// framed or buffered
    #[arg(long, default_value_t)]
    transport: Transport,
    /// The size of the thread pool, of hsha's worker pool, or of the selector's I/O loops. The
    /// simple and nonblocking models always have one thread
    #[arg(long)]
    threads: Option<NonZeroUsize>,
    #[command(flatten)]
    ensemble: registry::Flags,
    /// The format to publish in: curator or serverset
    #[arg(long, default_value_t, requires = "zookeeper", help_heading = "ZooKeeper")]
    registry: Format,
    /// The name or IP address to publish, if others reach this host by another than its own
    #[arg(long, value_name = "HOST", requires = "zookeeper", help_heading = "ZooKeeper")]
    advertise: Option<String>,
}

fn arrange(server: ServerBuilder, model: Model, threads: Option<usize>) -> ServerBuilder {
    // The store never blocks, so the selector's loops can run it themselves.
    let server = if model == Model::ThreadedSelector { server.workers(0) } else { server };
    match (model, threads) {
        (Model::ThreadPool | Model::ThreadedSelector, Some(threads)) => server.threads(threads),
        (Model::HalfSyncHalfAsync, Some(threads)) => server.workers(threads),
        _ => server,
    }
    .model(model)
}

/// A refusal is an error. An ensemble that is down is no reason not to serve, and is tried again.
fn await_first_attempts(publication: &Publication) -> Result<()> {
    match publication.published(Duration::from_secs(3)).wait() {
        Err(error) if error.kind() == ErrorKind::TimedOut => eprintln!("kv_server: {error}"),
        outcome => drop(outcome?),
    }
    Ok(())
}

fn serve(args: Args) -> Result<()> {
    let server = arrange(Server::builder(), args.model, args.threads.map(NonZeroUsize::get))
        .protocol(args.protocol)
        .transport(args.transport)
        .service(KvServiceProcessor::new(Store::default()))
        .bind(args.address)?;
    let termination = signal::termination(server.event_loop())?;
    let publication = args.ensemble.start()?.map(|(zookeeper, path)| {
        let builder = zookeeper.publish(&path, server.local_addr()).format(args.registry);
        args.advertise.iter().fold(builder, |builder, host| builder.host(host)).start()
    });
    let publication = publication.transpose()?;
    publication.iter().try_for_each(await_first_attempts)?;
    println!("listening on {}", server.local_addr());

    termination.wait()?;
    if let Some(publication) = &publication {
        // A failure is logged, and the node then goes with its session.
        let _ = publication.withdraw().wait();
    }
    server.shutdown().wait()
}

fn main() -> ExitCode {
    tracing_subscriber::fmt()
        .with_writer(std::io::stderr)
        .with_max_level(tracing::Level::WARN)
        .init();
    match serve(Args::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("kv_server: {error}");
            ExitCode::FAILURE
        }
    }
}

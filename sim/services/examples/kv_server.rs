//! Serves `idl/kv.thrift` from memory. The handler is in `src/store.rs`.
//!
//! ```sh
//! cargo run --release --example kv_server -- 127.0.0.1:9090 --model hsha
//! cargo run --release --example kv_client -- 127.0.0.1:9090 set 张三 hello
//! ```

use std::num::NonZeroUsize;
use std::process::ExitCode;

use clap::Parser;
use tickwire::Result;
use tickwire_services::Store;
use tickwire_services::kv::KvServiceProcessor;
use tickwire_thrift::wire::Protocol;
use tickwire_thrift::{Model, Server, ServerBuilder, Transport};

/// A Thrift key-value server. A missing key reads as the empty string. On SIGTERM or Ctrl-C it
/// answers the calls that it has read, and exits.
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

fn serve(args: Args) -> Result<()> {
    let server = arrange(Server::builder(), args.model, args.threads.map(NonZeroUsize::get))
        .protocol(args.protocol)
        .transport(args.transport)
        .service(KvServiceProcessor::new(Store::default()))
        .bind(args.address)?;
    server.shutdown_on_signal()?;
    println!("listening on {}", server.local_addr());
    server.terminated().wait()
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

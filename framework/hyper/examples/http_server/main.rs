//! An axum service on Tickwire's event loops, with the default settings.
//!
//! ```sh
//! cargo run --release --example http_server -- 127.0.0.1:8080
//! curl http://127.0.0.1:8080/
//! ```

pub mod service;

use std::num::NonZeroUsize;
use std::process::ExitCode;

use clap::Parser;
use tickwire::{EventLoopGroup, Result, thread};
use tickwire_hyper::TowerToHyperService;

/// Answers GET /, POST /echo and GET /sleep/MILLISECONDS, over HTTP/1 and HTTP/2. On SIGTERM or
/// Ctrl-C it stops accepting, answers the requests that it has, and exits.
#[derive(Parser)]
struct Args {
    /// Where to listen, as HOST:PORT. Port 0 takes any free port
    address: String,
    /// The number of event loops
    #[arg(long, default_value_t = thread::available_parallelism())]
    threads: NonZeroUsize,
}

fn serve(args: Args) -> Result<()> {
    let workers = EventLoopGroup::new(args.threads.get())?;
    workers.shutdown_on_signal()?;
    let service = TowerToHyperService::new(service::routes());
    let server = tickwire_hyper::serve(&workers, args.address, service).wait()?;
    println!("listening on {}", server.local_addr());
    // Dropping the group waits for its connections. One that outstays the timeout is logged.
    server.closed().wait()
}

fn main() -> ExitCode {
    tracing_subscriber::fmt()
        .with_writer(std::io::stderr)
        .with_max_level(tracing::Level::WARN)
        .init();
    match serve(Args::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("http_server: {error}");
            ExitCode::FAILURE
        }
    }
}

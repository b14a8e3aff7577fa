//! An echo server, with the stock codecs and the default settings.
//!
//! ```sh
//! cargo run --release --example echo -- 127.0.0.1:7000 --mode lines
//! nc 127.0.0.1 7000
//!
//! cargo run --release --example echo -- 127.0.0.1:7443 --cert cert.pem --key key.pem
//! openssl s_client -connect 127.0.0.1:7443
//! ```
//!
//! TLS needs the feature `tls`, which the workspace turns on. With `-p tickwire`, add
//! `--features tls`.

use std::marker::PhantomData;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, ValueEnum};
use tickwire::codec::{LengthField, Lines};
use tickwire::{Context, EventLoopGroup, Handler, Pipeline, Result, Server, thread};

/// Sends back what it receives. On SIGTERM or Ctrl-C it stops accepting, delivers what it owes,
/// and exits.
#[derive(Parser)]
struct Args {
    /// Where to listen, as HOST:PORT. Port 0 takes any free port
    address: String,
    /// What it echoes
    #[arg(long, value_enum, default_value_t = Mode::Bytes)]
    mode: Mode,
    /// The number of event loops
    #[arg(long, default_value_t = thread::available_parallelism())]
    threads: NonZeroUsize,
    /// Serve TLS, with the certificate chain in this PEM file
    #[arg(long, value_name = "FILE", requires = "key")]
    cert: Option<PathBuf>,
    /// The PEM file with the certificate's private key
    #[arg(long, value_name = "FILE", requires = "cert")]
    key: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Mode {
    /// Bytes, as they come
    Bytes,
    /// Frames of up to 16 MiB, each after its length as 4 big-endian bytes
    Frames,
    /// Lines of UTF-8 text, of up to 8,192 bytes
    Lines,
}

struct Echo<T>(PhantomData<T>);

impl<T: 'static> Handler for Echo<T> {
    type In = T;
    type Out = T;

    fn read(&mut self, ctx: &mut Context<Self>, message: T) -> Result<()> {
        ctx.send(message);
        Ok(())
    }
}

/// Adds what comes between the socket and the codec.
type Transport = Box<dyn Fn(Pipeline) -> Pipeline + Send + Sync>;

fn transport(args: &Args) -> Result<Transport> {
    match args.cert.as_ref().zip(args.key.as_ref()) {
        None => Ok(Box::new(|p| p)),
        #[cfg(feature = "tls")]
        Some((cert, key)) => {
            use tickwire::tls::{Identity, ServerTls};
            let tls = ServerTls::new(Identity::from_pem_files(cert, key)?)?;
            Ok(Box::new(move |p| p.tls(&tls)))
        }
        #[cfg(not(feature = "tls"))]
        Some(_) => Err(tickwire::Error::other("--cert needs a build with `--features tls`")),
    }
}

fn serve(args: Args) -> Result<()> {
    let transport = transport(&args)?;
    let workers = EventLoopGroup::new(args.threads.get())?;
    workers.shutdown_on_signal()?;
    let server = Server::builder(&workers);
    let server = match args.mode {
        Mode::Bytes => server.pipeline(move |p| transport(p).handler(Echo(PhantomData))),
        Mode::Frames => server.pipeline(move |p| {
            transport(p).codec(LengthField::new(16 << 20)).handler(Echo(PhantomData))
        }),
        Mode::Lines => server
            .pipeline(move |p| transport(p).codec(Lines::new(8192)).handler(Echo(PhantomData))),
    };
    let server = server.bind(args.address).wait()?;
    println!("listening on {}", server.local_addr());
    // Dropping the group waits for its channels. A peer that outstays the timeout is logged.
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
            eprintln!("echo: {error}");
            ExitCode::FAILURE
        }
    }
}

//! Sends its input over TLS, and prints what comes back.
//!
//! ```sh
//! printf 'HEAD / HTTP/1.0\r\n\r\n' | cargo run --example tls_client -- localhost:7443 --ca ca.pem
//! ```

use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use tickwire::tls::{ClientTls, Identity, Roots, Session};
use tickwire::{Client, EventLoopGroup, Result};

/// Sends its input over TLS, and prints what comes back until the server closes.
#[derive(Parser)]
struct Args {
    /// The server, as HOST:PORT
    address: String,
    /// Trust the roots in this PEM file, and not the system's
    #[arg(long, value_name = "FILE")]
    ca: Option<PathBuf>,
    /// A PEM file with a client certificate
    #[arg(long, value_name = "FILE", requires = "key")]
    cert: Option<PathBuf>,
    /// The PEM file with its private key
    #[arg(long, value_name = "FILE", requires = "cert")]
    key: Option<PathBuf>,
    /// An application protocol to offer
    #[arg(long, value_name = "NAME")]
    alpn: Vec<String>,
}

fn run(args: Args) -> Result<()> {
    let mut tls = ClientTls::builder().alpn(args.alpn);
    if let Some(file) = args.ca {
        tls = tls.roots(Roots::from_pem_file(file)?);
    }
    if let Some((cert, key)) = args.cert.zip(args.key) {
        tls = tls.identity(Identity::from_pem_files(cert, key)?);
    }
    let (tls, group) = (tls.build()?, EventLoopGroup::new(1)?);
    let client = Client::builder(&group)
        .pipeline(move |p| p.tls(&tls).on_read(|_, bytes| Ok(io::stdout().write_all(&bytes)?)));
    let channel = client.connect(args.address).wait()?;
    eprintln!("{:?}", channel.attribute::<Session>().expect("the connect included the handshake"));

    let mut chunk = vec![0; 16 << 10];
    while let count @ 1.. = io::stdin().read(&mut chunk)? {
        channel.writable().wait()?;
        channel.send(chunk[..count].to_vec().into())?;
    }
    channel.shutdown_output();
    channel.closed().wait()
}

fn main() -> ExitCode {
    match run(Args::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("tls_client: {error}");
            ExitCode::FAILURE
        }
    }
}

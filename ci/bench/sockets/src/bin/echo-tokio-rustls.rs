//! A TLS echo server on tokio's single-threaded runtime, one task for each connection.

use std::{error::Error, io, net::SocketAddr, path::PathBuf, sync::Arc};

use clap::Parser;
use rustls::{
    ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use sockets::READ_SIZE;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader},
    net::TcpListener,
};
use tokio_rustls::TlsAcceptor;

#[derive(Parser)]
struct Args {
    address: SocketAddr,
    #[arg(long)]
    cert: PathBuf,
    #[arg(long)]
    key: PathBuf,
    /// Read the socket 64 KiB at a time. rustls alone asks for 4 KiB.
    #[arg(long)]
    buffered: bool,
}

#[allow(deprecated, reason = "rustls prefers another provider to ring")]
fn main() -> Result<(), Box<dyn Error>> {
    let Args { address, cert, key, buffered } = Args::parse();
    let chain = CertificateDer::pem_file_iter(cert)?.collect::<Result<_, _>>()?;
    let config = ServerConfig::builder()
        .with_no_client_auth()
        .with_single_cert(chain, PrivateKeyDer::from_pem_file(key)?)?;
    let acceptor = TlsAcceptor::from(Arc::new(config));
    tokio::runtime::Builder::new_current_thread().enable_io().build()?.block_on(async {
        let listener = TcpListener::from_std(sockets::listen(address)?)?;
        loop {
            let (stream, _) = listener.accept().await?;
            stream.set_nodelay(true)?;
            match buffered {
                true => tokio::spawn(echo(
                    acceptor.clone(),
                    BufReader::with_capacity(READ_SIZE, stream),
                )),
                false => tokio::spawn(echo(acceptor.clone(), stream)),
            };
        }
    })
}

async fn echo(
    acceptor: TlsAcceptor,
    stream: impl AsyncRead + AsyncWrite + Unpin,
) -> io::Result<()> {
    let mut stream = acceptor.accept(stream).await?;
    let mut buffer = Vec::with_capacity(READ_SIZE);
    while stream.read_buf(&mut buffer).await? > 0 {
        stream.write_all(&buffer).await?;
        stream.flush().await?;
        buffer.clear();
    }
    stream.shutdown().await
}

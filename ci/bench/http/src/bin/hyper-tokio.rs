//! hyper on one tokio thread, with the protocols, upgrades and header timeout that ours has.

use std::{io, net::SocketAddr, sync::Arc};

use clap::Parser;
use hyper::service::service_fn;
use hyper_util::{
    rt::{TokioExecutor, TokioIo, TokioTimer},
    server::conn::auto,
};
use tokio::{net::TcpListener, runtime::Builder};

#[derive(Parser)]
struct Args {
    address: SocketAddr,
    /// Use the runtime of `#[tokio::main]` with one worker, and not the single-threaded one.
    #[arg(long)]
    multi_thread: bool,
}

fn main() -> io::Result<()> {
    let Args { address, multi_thread } = Args::parse();
    let mut runtime =
        if multi_thread { Builder::new_multi_thread() } else { Builder::new_current_thread() };
    let mut hyper = auto::Builder::new(TokioExecutor::new());
    hyper.http1().timer(TokioTimer::new());
    let hyper = Arc::new(hyper);
    runtime.worker_threads(1).enable_all().build()?.block_on(async {
        let listener = TcpListener::bind(address).await?;
        println!("listening on {}", listener.local_addr()?);
        loop {
            let ((stream, _), hyper) = (listener.accept().await?, hyper.clone());
            stream.set_nodelay(true)?;
            tokio::spawn(async move {
                let service = service_fn(http_servers::answer);
                hyper.serve_connection_with_upgrades(TokioIo::new(stream), service).await
            });
        }
    })
}

//! hyper on one event loop, with the default settings.

use clap::Parser;
use hyper::service::service_fn;
use tickwire::{EventLoopGroup, Result};

#[derive(Parser)]
struct Args {
    address: String,
}

fn main() -> Result<()> {
    let (group, service) = (EventLoopGroup::new(1)?, service_fn(http_servers::answer));
    let server = tickwire_hyper::serve(&group, Args::parse().address, service).wait()?;
    println!("listening on {}", server.local_addr());
    server.closed().wait()
}

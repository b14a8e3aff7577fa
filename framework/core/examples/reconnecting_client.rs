//! A subscriber that outlives its server. Stop, freeze or restart the server, and watch.
//!
//! ```sh
//! cargo run --example push_server -- 127.0.0.1:7000
//! cargo run --example reconnecting_client -- 127.0.0.1:7000 --name ann
//! ```

use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use tickwire::codec::Lines;
use tickwire::handlers::Heartbeat;
use tickwire::{Client, Context, EventLoopGroup, Handler, ReconnectingClient, Result};

/// Logs in to a push server and prints what it pushes, connecting again whenever the server goes
/// away or is silent for 3 s. It prints each change of state, and ends on SIGTERM or Ctrl-C.
#[derive(Parser)]
struct Args {
    /// The server, as HOST:PORT
    address: String,
    /// The user to log in as
    #[arg(long, default_value = "guest")]
    name: String,
}

struct Subscriber {
    name: String,
}

impl Handler for Subscriber {
    type In = String;
    type Out = String;

    // Nothing is replayed, so each connection logs in for itself.
    fn active(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        ctx.send(self.name.clone());
        Ok(())
    }

    fn read(&mut self, _: &mut Context<Self>, line: String) -> Result<()> {
        println!("received {line:?}");
        Ok(())
    }
}

fn run(Args { address, name }: Args) -> Result<()> {
    let group = EventLoopGroup::new(1)?;
    group.shutdown_on_signal()?;
    let client =
        Client::builder(&group).connect_timeout(Duration::from_secs(1)).pipeline(move |p| {
            p.codec(Lines::new(8192))
                .handler(
                    Heartbeat::new("PING".into(), "PONG".into()).timeout(Duration::from_secs(3)),
                )
                .handler(Subscriber { name: name.clone() })
        });
    let subscription = ReconnectingClient::builder(&client, address)
        .on_change(|state| println!("{state}"))
        .start()?;
    subscription.closed().wait()
}

fn main() -> ExitCode {
    match run(Args::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("reconnecting_client: {error}");
            ExitCode::FAILURE
        }
    }
}

//! Follows a service in ZooKeeper.
//!
//! ```sh
//! cargo run --example members -- zk1,zk2,zk3 /services/kv
//! ```

use std::io::{self, Write};
use std::process::ExitCode;

use clap::Parser;
use tickwire::discovery::{Source, Update};
use tickwire::{EventLoopGroup, Result};
use tickwire_zookeeper::ZooKeeper;

/// Prints a service's members, and again after each change, until SIGTERM or Ctrl-C.
#[derive(Parser)]
struct Args {
    /// The ensemble, as HOST:PORT,HOST:PORT/CHROOT
    hosts: String,
    /// The node whose children are the members
    path: String,
}

fn follow(args: &Args) -> Result<()> {
    let group = EventLoopGroup::new(1)?;
    group.shutdown_on_signal()?;
    let (members, theirs) =
        (ZooKeeper::builder(&args.hosts).start(&group)?.members(&args.path), group.clone());
    // The client logs its own troubles.
    let print = move |update| {
        if let Update::Members(members) = update {
            let members: Vec<_> = members.iter().map(ToString::to_string).collect();
            if writeln!(io::stdout(), "[{}]", members.join(" ")).is_err() {
                theirs.shutdown();
            }
        }
    };
    let _following = members.follow(group.next(), Box::new(print))?;
    group.terminated().wait()
}

fn main() -> ExitCode {
    tracing_subscriber::fmt().with_writer(io::stderr).init();
    match follow(&Args::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("members: {error}");
            ExitCode::FAILURE
        }
    }
}

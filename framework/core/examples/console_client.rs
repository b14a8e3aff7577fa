//! A console: a thread sends the lines that you type, and a close listener shuts the group down.
//!
//! ```sh
//! cargo run --example echo -- 127.0.0.1:7000 --mode lines
//! cargo run --example console_client -- 127.0.0.1:7000 --hex
//! ```

use std::io::Write;
use std::process::ExitCode;

use clap::Parser;
use tickwire::codec::Lines;
use tickwire::handlers::Logging;
use tickwire::sync::mpsc;
use tickwire::{Channel, Client, EventLoopGroup, Result, thread};
use tracing::Level;

/// Sends each line of its input to a server, and prints each line that comes back. It answers PING
/// with PONG. `q` closes the connection; at the end of input it waits for the server to close.
#[derive(Parser)]
struct Args {
    /// The server, as HOST:PORT
    address: String,
    /// Log every event, with hex dumps, to standard error
    #[arg(long)]
    hex: bool,
}

fn type_into(channel: &Channel<String>) -> Result<()> {
    for line in std::io::stdin().lines() {
        let line = line?;
        if line == "q" {
            channel.close();
            return Ok(());
        }
        // Piped input can come faster than the server reads.
        if channel.writable().wait().and_then(|()| channel.send(line)).is_err() {
            return Ok(());
        }
    }
    channel.shutdown_output();
    Ok(())
}

fn run(args: Args) -> Result<()> {
    let group = EventLoopGroup::new(1)?;
    let client = Client::builder(&group).pipeline(|p| {
        p.handler(Logging::hex()).codec(Lines::new(8192)).on_read(|ctx, line| {
            if line != "PING" {
                writeln!(std::io::stdout(), "{}", printable(&line))?;
            } else if ctx.is_writable() {
                ctx.send("PONG".into());
            }
            Ok(())
        })
    });
    let channel = client.connect(args.address).wait()?;
    let (closed, stopper) = (channel.closed(), group.clone());
    closed.listen(move |_| drop(stopper.shutdown()));
    let (report, bad_input) = mpsc::channel();
    thread::spawn(move || {
        if let Err(error) = type_into(&channel) {
            let _ = report.send(error.context("cannot read input"));
            channel.close();
        }
    });
    group.terminated().wait()?;
    bad_input.try_recv().map_or_else(|_| closed.wait(), Err)
}

/// Keeps a server's control characters from steering the terminal.
fn printable(line: &str) -> String {
    line.replace(|character: char| character.is_control() && character != '\t', "\u{fffd}")
}

fn main() -> ExitCode {
    let args = Args::parse();
    let level = if args.hex { Level::DEBUG } else { Level::ERROR };
    tracing_subscriber::fmt().with_writer(std::io::stderr).with_max_level(level).init();
    match run(args) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("console_client: {error}");
            ExitCode::FAILURE
        }
    }
}

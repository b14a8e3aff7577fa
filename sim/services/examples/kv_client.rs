//! Calls the `kv_server` example, or any other server of `idl/kv.thrift`.
//!
//! ```sh
//! cargo run --release --example kv_client -- 127.0.0.1:9090 set 张三 hello
//! cargo run --release --example kv_client -- 127.0.0.1:9090 get 张三
//! cargo run --release --example kv_client -- --zookeeper zk1,zk2,zk3 --path /services/kv get 张三
//! ```

mod registry;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use tickwire::{Error, Result};
use tickwire_services::kv::KvServiceClient;
use tickwire_thrift::wire::Protocol;
use tickwire_thrift::{Client, Transport};

/// Calls a Thrift key-value server. With no command, it shows each of the four methods.
#[derive(Parser)]
struct Args {
    /// The server, as HOST:PORT
    #[arg(required_unless_present = "zookeeper", conflicts_with = "zookeeper")]
    address: Option<String>,
    /// binary or compact
    #[arg(long, global = true, default_value_t)]
    protocol: Protocol,
    /// framed or buffered
    #[arg(long, global = true, default_value_t)]
    transport: Transport,
    #[command(flatten)]
    ensemble: registry::Flags,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Prints the value of a key
    Get { key: String },
    /// Prints the value of each key, one a line
    Mget { keys: Vec<String> },
    /// Stores a value
    Set { key: String, value: String },
    /// Stores several: KEY VALUE KEY VALUE ...
    Mset { pairs: Vec<String> },
}

/// The lines to print.
fn call(kv: &KvServiceClient, command: Option<Command>) -> Result<Vec<String>> {
    Ok(match command {
        // A read is safe to repeat, so it outlives a lost connection.
        Some(Command::Get { key }) => vec![kv.get_value(&key).idempotent().wait()?],
        Some(Command::Mget { keys }) => kv.mget_values(&keys).idempotent().wait()?,
        Some(Command::Set { key, value }) => vec![kv.set_value(&key, &value).wait()?.to_string()],
        Some(Command::Mset { pairs }) => {
            let (pairs, []) = pairs.as_chunks() else {
                return Err(Error::other("mset needs a value for each key"));
            };
            let (keys, values): (Vec<_>, Vec<_>) =
                pairs.iter().cloned().map(|[k, v]| (k, v)).unzip();
            vec![kv.mset_values(&keys, &values).wait()?.to_string()]
        }
        None => {
            let (keys, values) = (["a", "b"].map(String::from), ["1", "2"].map(String::from));
            vec![
                format!("setValue(张三, hello) = {}", kv.set_value("张三", "hello").wait()?),
                format!("getValue(张三) = {}", kv.get_value("张三").wait()?),
                format!("msetValues([a, b], [1, 2]) = {}", kv.mset_values(&keys, &values).wait()?),
                format!("mgetValues([a, b]) = [{}]", kv.mget_values(&keys).wait()?.join(", ")),
            ]
        }
    })
}

fn run(args: Args) -> Result<()> {
    let client = Client::builder().protocol(args.protocol).transport(args.transport);
    let kv = KvServiceClient::new(match args.ensemble.start()? {
        Some((zookeeper, path)) => client.build_balanced(zookeeper.members(&path))?,
        None => client.build(args.address.unwrap_or_default())?,
    });
    Ok(call(&kv, args.command)?.iter().try_for_each(|line| writeln!(io::stdout(), "{line}"))?)
}

fn main() -> ExitCode {
    match run(Args::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("kv_client: {error}");
            ExitCode::FAILURE
        }
    }
}

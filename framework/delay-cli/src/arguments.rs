//! The command line.

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::time::{Duration, SystemTime};

use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{Args, CommandFactory, Parser, Subcommand, ValueEnum};
use tickwire_delay::Due;

use crate::lines::{parse_delay, parse_time};

/// Delayed tasks that survive a crash: in a directory, on Redis or on RabbitMQ.
#[derive(Parser)]
#[command(name = "tickwire-delay", version)]
struct Arguments {
    /// A directory, or a redis:// or amqp:// URL. The variable keeps a password out of `ps`
    #[arg(long, global = true, env = "TICKWIRE_DELAY_STORE", hide_env_values = true)]
    store: Option<OsString>,

    /// The queue's name
    #[arg(long, global = true, value_name = "NAME")]
    queue: Option<String>,

    #[command(subcommand)]
    command: Command,
}

pub(crate) struct Invocation {
    pub(crate) store: OsString,
    pub(crate) queue: String,
    pub(crate) command: Command,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Read tasks as JSON lines, and print each id once its task is durable
    ///
    /// A line is like {"id":"a1","delay":"3s","body":"text"}. In place of "delay" it can have "at",
    /// an RFC 3339 time; with neither, the task is due now. Without "id", one is made up. The first
    /// bad line ends the command, and the lines before it stay put.
    Put {
        /// The most tasks that are sent and not yet durable
        #[arg(long, value_name = "N", default_value = "1000")]
        in_flight: NonZeroUsize,
    },
    /// Print tasks as JSON lines when they are due, and ack each once it is written out
    Take(Take),
    /// Print tasks as JSON lines, and leave them as they are
    List {
        /// Only those in this state
        #[arg(long)]
        state: Option<State>,
        /// At most this many
        #[arg(long, value_name = "N")]
        limit: Option<usize>,
    },
    /// Print the counts of tasks as JSON
    Stats,
    /// Remove pending tasks, and print their ids
    Cancel {
        /// The tasks' ids
        #[arg(required = true, value_name = "ID")]
        ids: Vec<String>,
    },
    /// Give pending tasks a new due time, and print their ids
    Reschedule {
        /// The tasks' ids
        #[arg(required = true, value_name = "ID")]
        ids: Vec<String>,
        #[command(flatten)]
        when: When,
    },
    /// Make dead tasks due now, and print how many
    Requeue(Dead),
    /// Delete dead tasks, and print how many
    Discard(Dead),
}

#[derive(Args)]
pub(crate) struct Take {
    /// Exit after this many tasks
    #[arg(long, value_name = "N")]
    pub(crate) count: Option<usize>,
    /// Exit after this long without a task, as in 500ms or 2m
    #[arg(long, value_name = "DURATION", value_parser = parse_delay)]
    pub(crate) idle: Option<Duration>,
    /// How long others must wait for the tasks in hand, if this command is killed
    #[arg(long, value_name = "DURATION", value_parser = parse_delay, default_value = "30s")]
    pub(crate) lease: Duration,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum State {
    Waiting,
    Leased,
    Dead,
}

#[derive(Args)]
#[group(required = true, multiple = false)]
pub(crate) struct When {
    /// This long from now, as in 90s or "1h 30m"
    #[arg(long, value_name = "DURATION", value_parser = parse_delay)]
    delay: Option<Duration>,
    /// At this RFC 3339 time, as in 2030-01-31T08:00:00Z
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    at: Option<SystemTime>,
}

#[derive(Args)]
#[group(required = true, multiple = false)]
pub(crate) struct Dead {
    /// The tasks' ids
    #[arg(value_name = "ID")]
    pub(crate) ids: Vec<String>,
    /// Every dead task of the queue
    #[arg(long)]
    pub(crate) all: bool,
}

impl Invocation {
    /// Exits with the usage if the command line is wrong.
    pub(crate) fn parse() -> Self {
        let Arguments { store, queue, command } =
            Arguments::try_parse().unwrap_or_else(|error| without_urls(error).exit());
        // clap cannot require an option that may stand on either side of the subcommand.
        let missing = |option: &str| -> ! {
            let message = format!("{option} is required");
            Arguments::command().error(ErrorKind::MissingRequiredArgument, message).exit()
        };
        let store = store.unwrap_or_else(|| missing("--store <STORE>"));
        Self { store, queue: queue.unwrap_or_else(|| missing("--queue <NAME>")), command }
    }
}

impl When {
    pub(crate) fn due(&self) -> Due {
        self.at.map(Due::At).or(self.delay.map(Due::After)).unwrap_or(Due::NOW)
    }
}

/// clap repeats an argument that is out of place, and a URL can hold a password.
fn without_urls(mut error: clap::Error) -> clap::Error {
    let is_secret = |value: &ContextValue| value.to_string().contains("://");
    let secrets: Vec<_> = error.context().filter(|it| is_secret(it.1)).map(|it| it.0).collect();
    for kind in secrets {
        match kind {
            ContextKind::Suggested => error.remove(kind),
            _ => error
                .insert(kind, ContextValue::String("(a URL, which belongs after --store)".into())),
        };
    }
    error
}

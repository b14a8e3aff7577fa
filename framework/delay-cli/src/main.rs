//! The `tickwire-delay` command.

mod arguments;
mod lines;
mod operate;
mod output;
mod put;
mod take;

use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use tickwire::{Error, EventLoopGroup, Result, fs};
use tickwire_delay::Store;

use crate::arguments::{Command, Invocation};
use crate::output::Output;

fn main() -> ExitCode {
    let invocation = Invocation::parse();
    let logs = tracing_subscriber::fmt().with_writer(io::stderr).log_internal_errors(false);
    logs.with_max_level(tracing::Level::WARN).with_target(false).without_time().init();
    match run(invocation) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            remark(error);
            ExitCode::FAILURE
        }
    }
}

fn run(Invocation { store, queue, command }: Invocation) -> Result<()> {
    let mut output = Output::new()?;
    let may_create = matches!(command, Command::Put { .. } | Command::Take(_));
    if let Some(dir) = Store::directory(&store).filter(|_| !may_create) {
        check_exists(dir)?;
    }
    let group = EventLoopGroup::new(1)?;
    let store = Store::open(&group, store).wait()?;
    let outcome = store.queue(&queue).and_then(|queue| match command {
        Command::Put { in_flight } => put::run(&queue, in_flight.get(), &mut output),
        Command::Take(settings) => take::run(&queue, &settings, group.next(), &mut output),
        Command::List { state, limit } => operate::list(&queue, state, limit, &mut output),
        Command::Stats => operate::stats(&queue, &mut output),
        Command::Cancel { ids } => operate::cancel(&queue, &ids, &mut output),
        Command::Reschedule { ids, when } => {
            operate::reschedule(&queue, &ids, when.due(), &mut output)
        }
        Command::Requeue(which) => operate::requeue(&queue, &which, &mut output),
        Command::Discard(which) => operate::discard(&queue, &which, &mut output),
    });
    outcome.and(store.close().wait())
}

/// Or a mistyped path would pass for a store with no tasks.
fn check_exists(dir: &Path) -> Result<()> {
    match fs::exists(dir)? {
        true => Ok(()),
        false => Err(Error::other(format!("there is no store in {dir:?}; `put` makes one"))),
    }
}

/// Unlike `eprintln!`, it does not panic if nobody listens.
fn remark(text: impl std::fmt::Display) {
    let _ = io::stderr().write_all(format!("tickwire-delay: {text}\n").as_bytes());
}

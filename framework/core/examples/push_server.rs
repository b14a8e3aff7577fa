//! A push service: it keeps channels by user, and a business thread writes to them.
//!
//! ```sh
//! cargo run --example push_server -- 127.0.0.1:7000     # then type `ann hello`, or `* hello`
//! cargo run --example console_client -- 127.0.0.1:7000  # then type `ann`
//! ```

use std::collections::BTreeMap;
use std::process::ExitCode;

use clap::Parser;
use tickwire::codec::Lines;
use tickwire::handlers::Heartbeat;
use tickwire::sync::{Arc, Mutex};
use tickwire::{
    Channel, ChannelGroup, Context, Error, EventLoopGroup, Handler, Result, Server, thread,
};

/// Pushes lines to users. A client's first line is its user's name, and it must answer PING with
/// PONG. On the server's input, `NAME TEXT` pushes to one user, and `* TEXT` to all.
#[derive(Parser)]
struct Args {
    /// Where to listen, as HOST:PORT. Port 0 takes any free port
    address: String,
}

#[derive(Clone)]
struct Users {
    by_name: Arc<Mutex<BTreeMap<String, Channel<String>>>>,
    everyone: ChannelGroup<String>,
}

impl Users {
    /// Carries out one line of input, and says how many users it was sent to.
    fn push(&self, command: &str) -> Result<usize> {
        match command.split_once(' ').ok_or(Error::other("write NAME TEXT, or * TEXT"))? {
            ("*", text) => Ok(self.everyone.broadcast(text.into()).succeeded),
            (name, text) => match self.by_name.lock().get(name) {
                Some(channel) => channel.send(text.into()).map(|()| 1),
                None => Err(Error::other(format!("{name:?} is not connected"))),
            },
        }
    }
}

struct Login {
    users: Users,
    name: Option<String>,
}

impl Handler for Login {
    type In = String;
    type Out = String;

    fn read(&mut self, ctx: &mut Context<Self>, line: String) -> Result<()> {
        if self.name.is_some() {
            ctx.send("this server only pushes".into());
        } else if line.is_empty() || !line.chars().all(char::is_alphanumeric) {
            ctx.send("a name is one word of letters and digits".into());
        } else {
            // The earlier connection may be dead without anyone knowing yet, so the new one wins.
            if let Some(earlier) = self.users.by_name.lock().insert(line.clone(), ctx.channel()) {
                earlier.close();
            }
            self.users.everyone.add(ctx.channel());
            ctx.send(format!("welcome, {line}"));
            self.name = Some(line);
        }
        Ok(())
    }

    fn inactive(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        let mut by_name = self.users.by_name.lock();
        if let Some(name) = &self.name
            && by_name.get(name).is_some_and(|channel| channel.id() == ctx.id())
        {
            by_name.remove(name);
        }
        Ok(())
    }
}

fn serve(args: Args) -> Result<()> {
    let workers = EventLoopGroup::builder().build()?;
    workers.shutdown_on_signal()?;
    let users = Users { by_name: Arc::default(), everyone: ChannelGroup::new(workers.next()) };
    let directory = users.clone();
    let server = Server::builder(&workers).pipeline(move |p| {
        p.codec(Lines::new(8192))
            .handler(Heartbeat::new("PING".into(), "PONG".into()))
            .handler(Login { users: directory.clone(), name: None })
    });
    let server = server.bind(args.address).wait()?;
    println!("listening on {}", server.local_addr());
    thread::spawn(move || {
        for command in std::io::stdin().lines() {
            let Ok(command) = command.inspect_err(|e| eprintln!("cannot read input: {e}")) else {
                return;
            };
            match users.push(&command) {
                Ok(count) => println!("pushed to {count}"),
                Err(error) => eprintln!("cannot push: {error}"),
            }
        }
    });
    server.closed().wait()
}

fn main() -> ExitCode {
    tracing_subscriber::fmt().with_writer(std::io::stderr).init();
    match serve(Args::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("push_server: {error}");
            ExitCode::FAILURE
        }
    }
}

//! Lines over channels: a server that closes idle connections, and calls to it.

use std::time::Duration;

use tickwire::codec::Lines;
use tickwire::sync::mpsc::{self, RecvTimeoutError};
use tickwire::{
    Channel, Client, Context, Error, ErrorKind, EventLoopGroup, Handler, Promise, Result, Server,
};

use super::{LISTEN, secs};

/// How long the server keeps a connection after an answer.
const KEEP_ALIVE: Duration = secs(5);

/// Answers each line with itself.
pub(crate) fn echo() -> Result<()> {
    let group = EventLoopGroup::new(1)?;
    let server = Server::builder(&group).pipeline(|p| p.codec(Lines::new(64)).handler(Echo(None)));
    server.bind(LISTEN).wait()?.closed().wait()
}

struct Echo(Option<Promise<()>>);

impl Handler for Echo {
    type In = String;
    type Out = String;

    fn read(&mut self, ctx: &mut Context<Self>, line: String) -> Result<()> {
        ctx.send(line);
        let idle = ctx.schedule_timeout(KEEP_ALIVE, |_, ctx| {
            ctx.close();
            Ok(())
        });
        if let Some(earlier) = self.0.replace(idle) {
            earlier.cancel();
        }
        Ok(())
    }
}

/// A client whose channels suit [`call`].
pub(crate) fn client() -> Result<Client<String>> {
    let client = Client::builder(&EventLoopGroup::new(1)?);
    Ok(client.pipeline(|p| p.codec(Lines::new(64)).handler(Answers)))
}

/// Sends a request, and gives the next line that comes back.
pub(crate) fn call(channel: &Channel<String>, request: &str, patience: Duration) -> Result<String> {
    let (caller, answers) = mpsc::channel();
    channel.set_attribute(Caller(caller));
    channel.send(request.into())?;
    answers.recv_timeout(patience).map_err(|error| match error {
        RecvTimeoutError::Timeout => Error::new(ErrorKind::TimedOut, "no answer came in time"),
        RecvTimeoutError::Disconnected => {
            let closed = || Error::new(ErrorKind::Closed, "the server closed the connection");
            channel.closed().wait().err().unwrap_or_else(closed)
        }
    })
}

struct Caller(mpsc::Sender<String>);

struct Answers;

impl Handler for Answers {
    type In = String;
    type Out = String;

    fn read(&mut self, ctx: &mut Context<Self>, answer: String) -> Result<()> {
        if let Some(Caller(caller)) = ctx.remove_attribute() {
            // The caller may have given up.
            let _ = caller.send(answer);
        }
        Ok(())
    }

    fn inactive(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        ctx.remove_attribute::<Caller>();
        Ok(())
    }
}

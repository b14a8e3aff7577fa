//! A connection to Redis: its pipeline, and the login that checks the server.

use std::collections::VecDeque;
use std::time::Duration;

use tickwire::bytes::Bytes;
use tickwire::codec::Converter;
use tickwire::handlers::{Beat, Heartbeat};
use tickwire::{
    Channel, Completer, Context, Error, ErrorKind, Handler, Message, Pipeline, Promise, Receipt,
    Result,
};

use super::resp::{Reply, Resp, Words};
use crate::remote::Secret;

/// A command, and who waits for its reply.
pub(super) struct Request {
    command: Bytes,
    reply: Option<Completer<Reply>>,
}

/// What a connection begins with.
pub(super) struct Login {
    pub(super) user: Option<String>,
    pub(super) password: Option<Secret>,
    pub(super) database: u32,
    pub(super) checks_durability: bool,
}

/// Hands the codec a request's bytes.
struct Commands;

/// Pairs replies with requests, which are answered in order. It forwards published messages.
#[derive(Default)]
struct Replies {
    awaited: VecDeque<Option<Completer<Reply>>>,
    failure: Option<Error>,
}

/// The pipeline of a connection that gives up on a server after `patience` of silence. What reaches
/// its top is the messages of its subscriptions.
pub(super) fn stages(pipeline: Pipeline<'_>, patience: Duration) -> Pipeline<'_, Reply, Request> {
    // Above the pairing, since a busy server answers a ping with an error.
    let ping = || Request { command: Words::of(["PING"]).command(), reply: None };
    let heartbeat = Heartbeat::custom(ping, Beat::Other).timeout(patience);
    pipeline.codec(Resp::default()).convert(Commands).handler(Replies::default()).handler(heartbeat)
}

/// Sends `command`, and promises its reply, which can be an error.
pub(super) fn request(channel: &Channel<Request>, command: &Words) -> Promise<Reply> {
    let (completer, reply) = channel.event_loop().promise();
    match channel.send(Request { command: command.command(), reply: Some(completer) }) {
        Ok(()) => reply,
        Err(error) => channel.event_loop().completed(Err(error)),
    }
}

/// A server's words, fit for an error or a log.
pub(super) fn printable(text: &[u8]) -> String {
    text[..text.len().min(300)].escape_ascii().to_string().replace("\\'", "'")
}

pub(super) fn unexpected() -> Error {
    Error::new(ErrorKind::CorruptFrame, "the server's reply does not fit the request")
}

impl Login {
    pub(super) async fn run(&self, channel: &Channel<Request>) -> Result<()> {
        self.authenticate(channel).await?;
        // This also shows whether a password is missing.
        let greeting = match self.database {
            0 => Words::of(["PING"]),
            database => Words::of(["SELECT", &database.to_string()]),
        };
        match request(channel, &greeting).await? {
            Reply::Status(_) => {}
            Reply::Error(text) if text.starts_with(b"NOAUTH") => {
                return Err(Error::other("it needs a password, as in redis://:PASSWORD@HOST"));
            }
            // It is loading, busy or short of disk, or this user may not ping. Calls deal with that.
            Reply::Error(text) if self.database == 0 && !text.starts_with(b"DENIED") => {}
            Reply::Error(text) => return Err(Error::other(printable(&text))),
            _ => return Err(unexpected()),
        }
        if let Reply::Bulk(info) = request(channel, &Words::of(["INFO", "replication"])).await?
            && String::from_utf8_lossy(&info).lines().any(|line| line == "role:slave")
        {
            return Err(Error::other("it is a replica; give the primary's address"));
        }
        match self.checks_durability {
            true => check_durability(channel).await,
            false => Ok(()),
        }
    }

    async fn authenticate(&self, channel: &Channel<Request>) -> Result<()> {
        if self.user.is_none() && self.password.is_none() {
            return Ok(());
        }
        let mut auth = Words::of(["AUTH"].into_iter().chain(self.user.as_deref()));
        auth.word(self.password.as_ref().map_or(&[][..], |password| &password.0));
        // The reply is never quoted: that to an unknown command repeats its arguments.
        match request(channel, &auth).await? {
            Reply::Status(_) => Ok(()),
            Reply::Error(text) if printable(&text).contains("without any password") => {
                Err(Error::other("the URL has a password, and the server has none"))
            }
            Reply::Error(text) if text.starts_with(b"ERR max number of clients") => {
                Err(Error::other("it has too many clients (maxclients)"))
            }
            Reply::Error(_) => Err(Error::other("authentication failed: wrong user or password")),
            _ => Err(unexpected()),
        }
    }
}

/// Fails unless the server stores each write before it replies, and never evicts a task.
async fn check_durability(channel: &Channel<Request>) -> Result<()> {
    let refuse = |fault: String| {
        Error::other(format!(
            "{fault}. To accept the loss of tasks, add ?durability=unchecked to the URL"
        ))
    };
    let setting = async |name: &str| {
        let why = match request(channel, &Words::of(["CONFIG", "GET", name])).await? {
            Reply::Array(pair) => match &pair[..] {
                [_, Reply::Bulk(value)] => return Ok(printable(value)),
                _ => format!("it has no setting {name}"),
            },
            Reply::Error(text) => printable(&text),
            _ => return Err(unexpected()),
        };
        Err(refuse(format!("it will not say whether it is durable ({})", why.trim())))
    };
    let needed =
        [("appendonly", "yes"), ("appendfsync", "always"), ("no-appendfsync-on-rewrite", "no")];
    for (name, safe) in needed {
        let value = setting(name).await?;
        if value != safe {
            return Err(refuse(format!(
                "it is not durable: {name} is {value}, and must be {safe}"
            )));
        }
    }
    let policy = setting("maxmemory-policy").await?;
    if policy.starts_with("allkeys") && setting("maxmemory").await? != "0" {
        let fault =
            format!("it can evict tasks: maxmemory-policy is {policy}, and should be noeviction");
        return Err(refuse(fault));
    }
    Ok(())
}

impl Message for Request {
    fn size(&self) -> usize {
        self.command.len()
    }
}

impl Converter for Commands {
    type WireIn = Reply;
    type WireOut = Bytes;
    type In = Reply;
    type Out = Request;

    fn decode(&mut self, reply: Reply) -> Result<Reply> {
        Ok(reply)
    }

    fn encode(&mut self, request: Request) -> Result<Bytes> {
        Ok(request.command)
    }
}

impl Handler for Replies {
    type In = Reply;
    type Out = Request;

    fn write(
        &mut self,
        ctx: &mut Context<Self>,
        mut request: Request,
        receipt: Receipt,
    ) -> Result<()> {
        self.awaited.push_back(request.reply.take());
        ctx.write_with(request, receipt);
        Ok(())
    }

    fn read(&mut self, ctx: &mut Context<Self>, reply: Reply) -> Result<()> {
        if let Reply::Array(items) = &reply
            && let [Reply::Bulk(kind), _, _] = &items[..]
            && kind == "message"
        {
            ctx.forward(reply);
            return Ok(());
        }
        match (self.awaited.pop_front(), reply) {
            (Some(awaited), reply) => _ = awaited.map(|awaited| awaited.succeed(reply)),
            // As a server does that has too many clients.
            (None, Reply::Error(text)) => return Err(Error::other(printable(&text))),
            (None, _) => return Err(unexpected()),
        }
        Ok(())
    }

    fn error(&mut self, ctx: &mut Context<Self>, error: Error) -> Result<()> {
        if self.failure.is_none() {
            self.failure = Some(error.clone());
            ctx.abort_with(error);
        }
        Ok(())
    }

    fn inactive(&mut self, _: &mut Context<Self>) -> Result<()> {
        let closed = || Error::new(ErrorKind::Closed, "the connection was closed");
        let failure = self.failure.take().unwrap_or_else(closed);
        self.awaited.drain(..).flatten().for_each(|awaited| _ = awaited.fail(failure.clone()));
        Ok(())
    }
}

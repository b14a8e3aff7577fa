//! Servers and clients of lines over TLS, and two pipelines joined by hand.

use std::net::SocketAddr;

use tickwire::bytes::Bytes;
use tickwire::codec::Lines;
use tickwire::testing::TestChannel;
use tickwire::tls::{ClientTls, ServerTls, Session};
use tickwire::{
    Channel, Client, Context, Error, ErrorKind, EventLoopGroup, Handler, Pipeline, Result, Server,
    TlsFailure,
};
use tickwire_suite::{LOOPBACK, Transcript, echo};

/// Keeps the errors that pass it, and the session that it finds on turning active.
#[derive(Clone, Default)]
pub(crate) struct Witness {
    pub(crate) errors: Transcript<Error>,
    pub(crate) sessions: Transcript<Session>,
}

impl Handler for Witness {
    type In = Bytes;
    type Out = Bytes;

    fn active(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        ctx.attribute().into_iter().for_each(|session| self.sessions.push(session));
        Ok(())
    }

    fn error(&mut self, _: &mut Context<Self>, error: Error) -> Result<()> {
        self.errors.push(error.clone());
        Err(error)
    }
}

/// An echo server of lines, with a witness on each side of its TLS stage.
pub(crate) struct Rig {
    pub(crate) group: EventLoopGroup,
    pub(crate) address: SocketAddr,
    pub(crate) below: Witness,
    pub(crate) above: Witness,
    /// The lines that its clients read.
    pub(crate) replies: Transcript,
}

impl Rig {
    pub(crate) fn new(tls: &ServerTls) -> Result<Self> {
        let (group, tls) = (EventLoopGroup::new(2)?, tls.clone());
        let (below, above) = <(Witness, Witness)>::default();
        let witnesses = (below.clone(), above.clone());
        let server = Server::builder(&group).pipeline(move |p| {
            let (below, above) = witnesses.clone();
            echo(p.handler(below).tls(&tls).handler(above).codec(lines()))
        });
        let address = server.bind(LOOPBACK).wait()?.local_addr();
        Ok(Self { group, address, below, above, replies: Transcript::new() })
    }

    pub(crate) fn client(&self, tls: &ClientTls) -> Client<String> {
        let (tls, replies) = (tls.clone(), self.replies.clone());
        Client::builder(&self.group).pipeline(move |p| noting(p.tls(&tls).codec(lines()), &replies))
    }

    pub(crate) fn connect(&self, tls: &ClientTls) -> Result<Channel<String>> {
        self.client(tls).connect(self.address).wait()
    }

    /// Connects, and has a line echoed. Gives the client's and the server's view of the session.
    pub(crate) fn visit(&self, tls: &ClientTls) -> Result<(Session, Session)> {
        let channel = self.connect(tls)?;
        self.expect_echo(&channel)?;
        channel.close().wait()?;
        Ok((channel.attribute().unwrap(), self.above.sessions.next()))
    }

    pub(crate) fn expect_echo(&self, channel: &Channel<String>) -> Result<()> {
        channel.send("hello".into())?;
        self.replies.expect(["hello"]);
        Ok(())
    }
}

pub(crate) fn lines() -> Lines {
    Lines::new(1 << 20)
}

pub(crate) fn noting<'a>(p: Pipeline<'a, String>, seen: &Transcript) -> Pipeline<'a, String> {
    let seen = seen.clone();
    p.on_read(move |_, line| {
        seen.note(line);
        Ok(())
    })
}

#[track_caller]
pub(crate) fn expect_failure(error: &Error, failure: TlsFailure, words: &str) {
    assert_eq!(error.kind(), ErrorKind::Tls(failure), "{error}");
    assert!(error.to_string().contains(words), "{error}");
}

pub(crate) type End = TestChannel<Bytes, Bytes, String, String>;

/// Carries bytes both ways until neither end has more to say.
pub(crate) fn converse(client: &mut End, server: &mut End) {
    while carry(client, server) + carry(server, client) > 0 {}
}

/// Carries what `from` has sent as one read, and says how many bytes that was.
pub(crate) fn carry(from: &mut End, to: &mut End) -> usize {
    let bytes = from.take_sent().concat();
    let count = bytes.len();
    if count > 0 {
        to.receive(bytes.into());
    }
    count
}

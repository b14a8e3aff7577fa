//! TLS 1.3 and 1.2 as a pipeline stage, on `rustls`. It needs the feature `tls`.
//!
//! A [`ServerTls`] or a [`ClientTls`] holds the settings, and [`Pipeline::tls`] adds the stage.
//!
//! ```no_run
//! use tickwire::codec::Lines;
//! use tickwire::tls::{ClientTls, Identity, ServerTls};
//! use tickwire::{Client, EventLoopGroup, Server};
//!
//! let group = EventLoopGroup::new(1)?;
//! let tls = ServerTls::new(Identity::from_pem_files("cert.pem", "key.pem")?)?;
//! let server = Server::builder(&group).pipeline(move |p| p.tls(&tls).codec(Lines::new(8192)));
//! server.bind("0.0.0.0:7443").wait()?;
//!
//! let tls = ClientTls::new()?; // trusts the system's roots
//! let client = Client::builder(&group).pipeline(move |p| p.tls(&tls).codec(Lines::new(8192)));
//! client.connect("example.org:7443").wait()?.send("hello".into())?;
//! # Ok::<(), tickwire::Error>(())
//! ```

mod certificates;
mod client;
mod engine;
mod failure;
mod server;
mod session;
mod settings;
mod stage;
mod tunnel;

pub use certificates::{Identity, Roots};
pub use client::{ClientTls, ClientTlsBuilder};
pub use rustls;
pub use server::{ServerTls, ServerTlsBuilder};
pub use session::Session;
use stage::TlsStage;

use crate::pipeline::Command;
use crate::{Context, Error, ErrorKind, Handler, Pipeline};

/// Which end of the handshake a stage plays. A `&ServerTls` or a `&ClientTls` converts to it.
#[derive(Clone, Debug)]
pub enum Side {
    /// It waits for a client's hello.
    Server(ServerTls),
    /// It says hello.
    Client(ClientTls),
}

impl From<&ServerTls> for Side {
    fn from(tls: &ServerTls) -> Self {
        Self::Server(tls.clone())
    }
}

impl From<&ClientTls> for Side {
    fn from(tls: &ClientTls) -> Self {
        Self::Client(tls.clone())
    }
}

impl Pipeline<'_> {
    /// Adds a stage that encrypts what goes down and decrypts what comes up.
    ///
    /// The stages above are added and turn active once the handshake has succeeded, and a connect
    /// succeeds just before that. So they never meet a peer that has not been verified. If the
    /// handshake fails they hear nothing: the error fails the connect, or is logged by a server,
    /// and handlers below this stage see it too.
    ///
    /// A close sends `close_notify`, and the peer's is the end of input. The stage cannot be
    /// offloaded or removed. Added by an [`Edit`](crate::Edit), it starts at once, under stages
    /// that are already active.
    pub fn tls(self, side: impl Into<Side>) -> Self {
        self.stage(|core, id| TlsStage::at_once(core, id, side.into()))
    }

    /// Adds a stage that passes plain text until a handler above calls [`Context::start_tls`].
    pub fn tls_on_request(self, side: impl Into<Side>) -> Self {
        self.stage(|_, id| TlsStage::on_request(id, side.into()))
    }
}

impl<H: Handler> Context<'_, H> {
    /// Starts the handshake of the [`tls_on_request`](Pipeline::tls_on_request) stage below. Call
    /// it in the `read` of the command or reply that agrees on TLS, or pause reading there.
    ///
    /// What was written before is sent as plain text. What is written after waits for the
    /// handshake, and is protected. So is every message read after: if the decoders hold plain text
    /// that followed the command, the channel fails. Success is a [`Session`] user event, and a
    /// failure goes to the error callbacks and closes the channel.
    ///
    /// From an offloaded handler, or one above offloaded stages, it fails the channel, since plain
    /// text may be on its way between the loops.
    pub fn start_tls(&mut self) {
        self.command(Command::StartTls);
    }
}

fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidInput, message)
}

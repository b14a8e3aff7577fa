//! One `rustls` connection: bytes in, and bytes out.
//!
//! It uses the unbuffered interface, so that records are decrypted where they arrived, and an idle
//! connection holds no buffer.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::{Buf, Bytes, BytesMut};
use rustls::client::{ClientConnectionData, UnbufferedClientConnection};
use rustls::pki_types::ServerName;
use rustls::server::{
    ClientHello, ResolvesServerCert, ServerConnectionData, UnbufferedServerConnection,
};
use rustls::sign::CertifiedKey;
use rustls::unbuffered::{
    ConnectionState, EncodeError, EncodeTlsData, EncryptError, UnbufferedStatus,
};
use rustls::{CommonState, ContentType, ServerConfig};

use super::failure::{self, explain};
use super::{Session, Side};
use crate::codec::Output;
use crate::{Error, ErrorKind, Result, TlsFailure};

/// The most plain text in one record.
pub(super) const RECORD: usize = 16 << 10;

/// The most that a record adds to its plain text, with the stock cipher suites.
const OVERHEAD: usize = 29;

/// A handshake message has at most 64 KiB, but could be spread thinly over many more of records.
const MAX_UNFINISHED: usize = 128 << 10;

pub(super) struct Engine {
    connection: Connection,
    /// Part of a record, or of a handshake message. Whole ones are never left here.
    input: BytesMut,
    server_name: Option<Arc<OnceLock<String>>>,
    has_received: bool,
    peer_has_closed: bool,
}

enum Connection {
    Server(UnbufferedServerConnection),
    Client(UnbufferedClientConnection),
}

/// What came of some input. After a failure, `reply` has the alert that tells the peer.
#[derive(Default)]
pub(super) struct Yield {
    pub(super) plain: BytesMut,
    pub(super) reply: Output,
}

/// What to encrypt.
#[derive(Clone, Copy)]
pub(super) enum Content<'a> {
    Data(&'a [u8]),
    CloseNotify,
}

impl Engine {
    /// Also gives the time that the handshake may take. `dialed` is the name of a client's peer.
    pub(super) fn new(
        side: &Side,
        dialed: impl FnOnce() -> Result<ServerName<'static>>,
    ) -> Result<(Self, Duration)> {
        let name = Arc::new(OnceLock::new());
        let (connection, timeout) = match side {
            Side::Server(tls) => {
                let settings = tls.0.get();
                let mut config = ServerConfig::clone(&settings.config);
                config.cert_resolver = Arc::new(NoteName(config.cert_resolver, name.clone()));
                let connection = UnbufferedServerConnection::new(Arc::new(config));
                (connection.map(Connection::Server), settings.handshake_timeout)
            }
            Side::Client(tls) => {
                let settings = tls.0.get();
                let server = settings.server_name.map_or_else(dialed, Ok)?;
                if let ServerName::DnsName(host) = &server {
                    name.get_or_init(|| host.as_ref().into());
                }
                let connection = UnbufferedClientConnection::new(settings.config, server);
                (connection.map(Connection::Client), settings.handshake_timeout)
            }
        };
        let engine = Self {
            connection: connection.map_err(|cause| super::invalid(cause.to_string()))?,
            input: BytesMut::new(),
            server_name: Some(name),
            has_received: false,
            peer_has_closed: false,
        };
        Ok((engine, timeout))
    }

    /// Processes every whole record. With no bytes, it gives a client's hello.
    pub(super) fn receive(&mut self, bytes: Bytes, made: &mut Yield) -> Result<()> {
        if self.peer_has_closed {
            return Ok(());
        }
        // rustls waits for a whole header, which a short line of text would never fill.
        if let Some(first) = bytes.first()
            && !std::mem::replace(&mut self.has_received, true)
            && !matches!(ContentType::from(*first), ContentType::Handshake | ContentType::Alert)
        {
            return Err(failure::plain_text(&bytes));
        }
        if self.input.is_empty() {
            self.input = bytes.into();
        } else {
            self.input.extend_from_slice(&bytes);
        }
        let arrived = self.input.len();
        self.peer_has_closed = match &mut self.connection {
            Connection::Server(server) => digest(server, &mut self.input, made),
            Connection::Client(client) => digest(client, &mut self.input, made),
        }?;
        // Queues weigh a message by its length, and the peer chooses how much of a record is padding.
        if made.plain.capacity() > 4 * (made.plain.len() + OVERHEAD) {
            made.plain = BytesMut::from(&made.plain[..]);
        }
        // A few bytes must not keep the whole of the buffer that they arrived in.
        if self.input.is_empty() || self.peer_has_closed {
            self.input = BytesMut::new();
        } else if self.input.len() > MAX_UNFINISHED {
            let message = format!("a TLS handshake message takes over {MAX_UNFINISHED} bytes");
            return Err(failure::error(TlsFailure::Corrupt, message));
        } else if self.input.len() < arrived / 2 {
            self.input = BytesMut::from(&self.input[..]);
        }
        Ok(())
    }

    pub(super) fn encrypt(&mut self, content: Content<'_>, output: &mut Output) -> Result<()> {
        match &mut self.connection {
            Connection::Server(server) => encrypt(server, &mut self.input, content, output),
            Connection::Client(client) => encrypt(client, &mut self.input, content, output),
        }
    }

    /// The session, the first time that this is called after the handshake.
    pub(super) fn take_session(&mut self) -> Option<Session> {
        let state: &CommonState = match &self.connection {
            Connection::Server(server) => server,
            Connection::Client(client) => client,
        };
        let name = self.server_name.take_if(|_| !state.is_handshaking())?;
        Some(Session::new(state, name.get().cloned()))
    }

    pub(super) fn peer_has_closed(&self) -> bool {
        self.peer_has_closed
    }

    pub(super) fn unfinished_bytes(&self) -> usize {
        self.input.len()
    }
}

/// The two kinds of connection have this method, but no trait for it.
trait Records {
    type Data;

    fn process<'c, 'i>(&'c mut self, input: &'i mut [u8]) -> UnbufferedStatus<'c, 'i, Self::Data>;

    fn state(&self) -> &CommonState;
}

macro_rules! records {
    ($($connection:ty => $data:ty),*) => {$(
        impl Records for $connection {
            type Data = $data;

            fn process<'c, 'i>(&'c mut self, input: &'i mut [u8]) -> UnbufferedStatus<'c, 'i, $data> {
                self.process_tls_records(input)
            }

            fn state(&self) -> &CommonState {
                self
            }
        }
    )*};
}

records! {
    UnbufferedServerConnection => ServerConnectionData,
    UnbufferedClientConnection => ClientConnectionData
}

/// True if the peer's `close_notify` was among the records.
fn digest(connection: &mut impl Records, input: &mut BytesMut, made: &mut Yield) -> Result<bool> {
    loop {
        let unread = input.len();
        let UnbufferedStatus { mut discard, state } = connection.process(input);
        let mut end = None;
        match state {
            Ok(ConnectionState::ReadTraffic(mut traffic)) => {
                made.plain.reserve(unread);
                while let Some(record) = traffic.next_record() {
                    let record = record.map_err(explain)?;
                    made.plain.extend_from_slice(record.payload);
                    discard += record.discard;
                }
            }
            Ok(ConnectionState::EncodeTlsData(record)) => encode(record, &mut made.reply),
            Ok(ConnectionState::TransmitTlsData(records)) => records.done(),
            Ok(ConnectionState::PeerClosed | ConnectionState::Closed) => end = Some(Ok(true)),
            Ok(ConnectionState::WriteTraffic(_) | ConnectionState::BlockedHandshake) => {
                end = Some(Ok(false));
            }
            // It could be a replay, and the stages above would not know.
            Ok(_) => return Err(super::invalid("early data (0-RTT) is not supported")),
            Err(cause) => end = Some(Err(explain(cause))),
        }
        input.advance(discard);
        match end {
            None => {}
            Some(Ok(closed)) => return Ok(closed),
            Some(Err(error)) => {
                // Only while the alert is queued: a further call would read the bad input again.
                while connection.state().wants_write()
                    && let Ok(ConnectionState::EncodeTlsData(alert)) =
                        connection.process(input).state
                {
                    encode(alert, &mut made.reply);
                }
                return Err(error);
            }
        }
    }
}

fn encode<Data>(mut record: EncodeTlsData<'_, Data>, output: &mut Output) {
    if let Err(EncodeError::InsufficientSize(needed)) = record.encode(&mut []) {
        output.fill(needed.required_size, |room| record.encode(room)).expect("it has its room");
    }
}

fn encrypt(
    connection: &mut impl Records,
    input: &mut BytesMut,
    content: Content<'_>,
    output: &mut Output,
) -> Result<()> {
    let spent = || Error::new(ErrorKind::Closed, "the TLS session can send no more");
    let ConnectionState::WriteTraffic(mut traffic) =
        connection.process(input).state.map_err(explain)?
    else {
        return Err(spent());
    };
    let mut size = match content {
        Content::Data(plain) => plain.len() + plain.len().div_ceil(RECORD) * OVERHEAD,
        Content::CloseNotify => 2 + OVERHEAD,
    };
    loop {
        let outcome = output.fill(size, |room| match content {
            Content::Data(plain) => traffic.encrypt(plain, room),
            Content::CloseNotify => traffic.queue_close_notify(room),
        });
        match outcome {
            Ok(()) => return Ok(()),
            // An update of the keys goes ahead of the data.
            Err(EncryptError::InsufficientSize(needed)) => size = needed.required_size,
            Err(EncryptError::EncryptExhausted) => return Err(spent()),
        }
    }
}

/// An unbuffered server does not say what name it was asked for, so its resolver notes that.
#[derive(Debug)]
struct NoteName(Arc<dyn ResolvesServerCert>, Arc<OnceLock<String>>);

impl ResolvesServerCert for NoteName {
    fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        if let Some(name) = hello.server_name() {
            self.1.get_or_init(|| name.into());
        }
        self.0.resolve(hello)
    }

    fn only_raw_public_keys(&self) -> bool {
        self.0.only_raw_public_keys()
    }
}

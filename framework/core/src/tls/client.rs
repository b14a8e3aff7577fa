//! A client's settings.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use rustls::ClientConfig;
use rustls::client::Resumption;
use rustls::pki_types::ServerName;
use rustls::sign::SingleCertAndKey;

use super::settings::{self, Current, HANDSHAKE_TIMEOUT, Settings, WallClock};
use super::{Identity, Roots, invalid};
use crate::{Error, Result};

/// How many sessions can be resumed, of all servers together.
const SESSIONS: usize = 256;

/// The TLS settings of a client. Clones share them, and a cache of sessions to resume.
///
/// The server's certificate must come from a trusted root, and be valid for the host name that the
/// connect was given, or for the IP address if it was given none. The members of a
/// [`HostName`](crate::discovery::HostName) keep its name.
#[derive(Clone)]
pub struct ClientTls(pub(super) Arc<Current<ClientConfig>>);

/// The settings of a [`ClientTls`].
#[derive(Clone, Debug)]
#[must_use]
pub struct ClientTlsBuilder {
    roots: Option<Roots>,
    identity: Option<Identity>,
    protocols: Vec<Vec<u8>>,
    server_name: Option<String>,
    handshake_timeout: Duration,
}

impl ClientTls {
    /// A client that trusts [the system's roots](Roots::system). It blocks to read them.
    pub fn new() -> Result<Self> {
        Self::builder().build()
    }

    /// A client with other settings.
    pub fn builder() -> ClientTlsBuilder {
        ClientTlsBuilder {
            roots: None,
            identity: None,
            protocols: Vec::new(),
            server_name: None,
            handshake_timeout: HANDSHAKE_TIMEOUT,
        }
    }

    /// Uses `config` as it is, for what the builder lacks: revocation lists, pinning, a key log.
    /// Its cache of sessions is its own, so a simulation must make it inside the run.
    pub fn from_rustls(
        config: ClientConfig,
        server_name: Option<ServerName<'static>>,
        handshake_timeout: Duration,
    ) -> Self {
        let settings = Settings { config: Arc::new(config), handshake_timeout, server_name };
        Self(Current::new(settings, ClientConfig::clone))
    }

    /// Gives every clone the certificate, roots and other settings of `newer`, from any thread.
    /// Open connections go on as they are, and earlier sessions are not resumed.
    pub fn replace(&self, newer: &Self) {
        self.0.replace(&newer.0);
    }
}

impl ClientTlsBuilder {
    /// Trusts `roots` alone, and not the system's.
    pub fn roots(self, roots: Roots) -> Self {
        Self { roots: Some(roots), ..self }
    }

    /// The certificate to show to a server that asks for one.
    pub fn identity(self, identity: Identity) -> Self {
        Self { identity: Some(identity), ..self }
    }

    /// The application protocols to offer, best first.
    pub fn alpn(self, protocols: impl IntoIterator<Item = impl Into<Vec<u8>>>) -> Self {
        Self { protocols: protocols.into_iter().map(Into::into).collect(), ..self }
    }

    /// The name to ask for and verify, whatever address is connected to. Servers that are found by
    /// their IP addresses usually need it.
    pub fn server_name(self, name: impl Into<String>) -> Self {
        Self { server_name: Some(name.into()), ..self }
    }

    /// How long the whole of a handshake may take. 10 s by default. It also counts towards the
    /// [`connect_timeout`](crate::ClientBuilder::connect_timeout).
    pub fn handshake_timeout(self, handshake_timeout: Duration) -> Self {
        Self { handshake_timeout, ..self }
    }

    /// Fails if a setting is not valid. With no [`roots`](Self::roots), it blocks to read the
    /// system's.
    pub fn build(self) -> Result<ClientTls> {
        let Self { roots, identity, protocols, server_name, handshake_timeout } = self;
        settings::check(&protocols, handshake_timeout)?;
        let server_name = server_name.as_deref().map(parse_name).transpose()?;
        let provider = settings::provider(settings::CLIENT_GROUPS);
        let config = ClientConfig::builder_with_details(provider, Arc::new(WallClock))
            .with_safe_default_protocol_versions()
            .map_err(Error::other)?
            .with_root_certificates(roots.map_or_else(Roots::system, Ok)?.0);
        let mut config = match identity {
            Some(Identity(ours)) => {
                config.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(ours)))
            }
            None => config.with_no_client_auth(),
        };
        config.alpn_protocols = protocols;
        let settings = Settings { config: Arc::new(config), handshake_timeout, server_name };
        Ok(ClientTls(Current::new(settings, |config| {
            let mut config = config.clone();
            config.resumption = Resumption::in_memory_sessions(SESSIONS);
            config
        })))
    }
}

pub(super) fn parse_name(name: &str) -> Result<ServerName<'static>> {
    ServerName::try_from(name.to_owned())
        .map_err(|_| invalid(format!("{name:?} is not a host name or an IP address (server_name)")))
}

impl fmt::Debug for ClientTls {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClientTls").finish_non_exhaustive()
    }
}

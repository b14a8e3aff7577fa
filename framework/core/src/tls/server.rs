//! A server's settings, and its choice among certificates.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use rustls::ServerConfig;
use rustls::server::{
    ClientHello, ResolvesServerCert, ServerSessionMemoryCache, WebPkiClientVerifier,
};
use rustls::sign::CertifiedKey;

use super::certificates::dns_names;
use super::settings::{self, Current, HANDSHAKE_TIMEOUT, Settings, WallClock};
use super::{Identity, Roots};
use crate::{Error, Result};

/// How many sessions can be resumed. The oldest is forgotten first.
const SESSIONS: usize = 4096;

/// The TLS settings of a server. Clones share them, and a cache of sessions to resume.
#[derive(Clone)]
pub struct ServerTls(pub(super) Arc<Current<ServerConfig>>);

/// The settings of a [`ServerTls`].
#[derive(Clone, Debug)]
#[must_use]
pub struct ServerTlsBuilder {
    identities: Vec<Identity>,
    protocols: Vec<Vec<u8>>,
    client_roots: Option<Roots>,
    admits_anonymous: bool,
    handshake_timeout: Duration,
}

impl ServerTls {
    /// A server with one certificate, which asks clients for none.
    pub fn new(identity: Identity) -> Result<Self> {
        Self::builder(identity).build()
    }

    /// `identity` is shown to every client that no other is for.
    pub fn builder(identity: Identity) -> ServerTlsBuilder {
        ServerTlsBuilder {
            identities: vec![identity],
            protocols: Vec::new(),
            client_roots: None,
            admits_anonymous: false,
            handshake_timeout: HANDSHAKE_TIMEOUT,
        }
    }

    /// Uses `config` as it is, for what the builder lacks: revocation lists, tickets, a key log.
    /// Its cache of sessions is its own, so a simulation must make it inside the run.
    pub fn from_rustls(config: ServerConfig, handshake_timeout: Duration) -> Self {
        let settings = Settings { config: Arc::new(config), handshake_timeout, server_name: None };
        Self(Current::new(settings, ServerConfig::clone))
    }

    /// Gives every clone the certificates and other settings of `newer`, from any thread. Open
    /// connections go on as they are. Earlier sessions are not resumed, so a client that is no
    /// longer trusted cannot come back on one.
    pub fn replace(&self, newer: &Self) {
        self.0.replace(&newer.0);
    }
}

impl ServerTlsBuilder {
    /// Adds a certificate, for clients that ask (by SNI) for one of the names in it. An exact name
    /// goes before a wildcard, and then the first added whose kind of key the client accepts.
    pub fn identity(mut self, identity: Identity) -> Self {
        self.identities.push(identity);
        self
    }

    /// The application protocols, best first. A client that offers only others is refused; one that
    /// offers none is served.
    pub fn alpn(self, protocols: impl IntoIterator<Item = impl Into<Vec<u8>>>) -> Self {
        Self { protocols: protocols.into_iter().map(Into::into).collect(), ..self }
    }

    /// Refuses every client that has no certificate from `roots`.
    pub fn require_client_certificate(self, roots: Roots) -> Self {
        Self { client_roots: Some(roots), admits_anonymous: false, ..self }
    }

    /// Asks for a certificate from `roots`. A client with none is served, and one with a bad one
    /// is refused.
    pub fn request_client_certificate(self, roots: Roots) -> Self {
        Self { client_roots: Some(roots), admits_anonymous: true, ..self }
    }

    /// How long the whole of a handshake may take. 10 s by default.
    pub fn handshake_timeout(self, handshake_timeout: Duration) -> Self {
        Self { handshake_timeout, ..self }
    }

    /// Fails if a setting is not valid.
    pub fn build(self) -> Result<ServerTls> {
        let Self { identities, protocols, client_roots, admits_anonymous, handshake_timeout } =
            self;
        settings::check(&protocols, handshake_timeout)?;
        let provider = settings::provider(settings::SERVER_GROUPS);
        let verifier = match client_roots {
            None => WebPkiClientVerifier::no_client_auth(),
            Some(Roots(roots)) => {
                let strict = WebPkiClientVerifier::builder_with_provider(roots, provider.clone());
                let verifier =
                    if admits_anonymous { strict.allow_unauthenticated() } else { strict };
                verifier.build().map_err(Error::other)?
            }
        };
        let mut config = ServerConfig::builder_with_details(provider, Arc::new(WallClock))
            .with_safe_default_protocol_versions()
            .map_err(Error::other)?
            .with_client_cert_verifier(verifier)
            .with_cert_resolver(Arc::new(ByName::new(&identities)));
        config.alpn_protocols = protocols;
        let settings = Settings { config: Arc::new(config), handshake_timeout, server_name: None };
        Ok(ServerTls(Current::new(settings, |config| {
            let mut config = config.clone();
            config.session_storage = ServerSessionMemoryCache::new(SESSIONS);
            config
        })))
    }
}

#[derive(Debug)]
struct ByName {
    named: BTreeMap<String, Vec<Arc<CertifiedKey>>>,
    fallback: Arc<CertifiedKey>,
}

impl ByName {
    fn new(identities: &[Identity]) -> Self {
        let mut named = BTreeMap::<_, Vec<_>>::new();
        for Identity(identity) in identities {
            for name in dns_names(&identity.cert[0]) {
                named.entry(name).or_default().push(identity.clone());
            }
        }
        Self { named, fallback: identities[0].0.clone() }
    }
}

impl ResolvesServerCert for ByName {
    fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let usable = |name: &str| {
            let mut candidates = self.named.get(name)?.iter();
            candidates.find(|it| it.key.choose_scheme(hello.signature_schemes()).is_some())
        };
        let chosen = hello.server_name().and_then(|name| {
            usable(name).or_else(|| usable(&format!("*.{}", name.split_once('.')?.1)))
        });
        Some(chosen.unwrap_or(&self.fallback).clone())
    }
}

impl fmt::Debug for ServerTls {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ServerTls").finish_non_exhaustive()
    }
}

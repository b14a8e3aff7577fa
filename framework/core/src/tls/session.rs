//! What a handshake has settled.

use std::fmt;
use std::sync::Arc;

use rustls::pki_types::CertificateDer;
use rustls::{CipherSuite, CommonState, HandshakeKind, ProtocolVersion};

use super::certificates::dns_names;

/// What a handshake has settled. It becomes an [attribute](crate::Context::attribute) of the
/// channel, and a [user event](crate::Handler::user_event) that comes before any protected message.
#[derive(Clone)]
pub struct Session(Arc<Agreed>);

struct Agreed {
    server_name: Option<String>,
    alpn: Option<Vec<u8>>,
    peer_certificates: Vec<CertificateDer<'static>>,
    version: ProtocolVersion,
    cipher_suite: CipherSuite,
    resumed: bool,
}

impl Session {
    pub(super) fn new(state: &CommonState, server_name: Option<String>) -> Self {
        Self(Arc::new(Agreed {
            server_name,
            alpn: state.alpn_protocol().map(<[u8]>::to_vec),
            peer_certificates: state.peer_certificates().unwrap_or_default().to_vec(),
            version: state.protocol_version().expect("the handshake is over"),
            cipher_suite: state.negotiated_cipher_suite().expect("the handshake is over").suite(),
            resumed: state.handshake_kind() == Some(HandshakeKind::Resumed),
        }))
    }

    /// The host name that the client asked for (SNI). One that connects to an IP address asks for
    /// none.
    pub fn server_name(&self) -> Option<&str> {
        self.0.server_name.as_deref()
    }

    /// The application protocol, if both sides named some.
    pub fn alpn(&self) -> Option<&[u8]> {
        self.0.alpn.as_deref()
    }

    /// The peer's verified certificate, and then the others that it sent. A client may have none.
    pub fn peer_certificates(&self) -> &[CertificateDer<'static>] {
        &self.0.peer_certificates
    }

    /// The DNS names in the peer's verified certificate, in lower case.
    pub fn peer_names(&self) -> Vec<String> {
        self.peer_certificates().first().map(dns_names).unwrap_or_default()
    }

    /// TLS 1.3 or 1.2.
    pub fn version(&self) -> ProtocolVersion {
        self.0.version
    }

    /// What protects the records.
    pub fn cipher_suite(&self) -> CipherSuite {
        self.0.cipher_suite
    }

    /// Whether it took up an earlier session, whose certificates it has.
    pub fn is_resumed(&self) -> bool {
        self.0.resumed
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session")
            .field("version", &self.version())
            .field("server_name", &self.server_name())
            .field("alpn", &self.alpn().map(String::from_utf8_lossy))
            .field("peer_names", &self.peer_names())
            .finish_non_exhaustive()
    }
}

//! The load's side of TLS. It checks no certificate, so that a handshake costs it less than it costs the server.

use std::{
    io::{self, BufReader, ErrorKind, Read, Write},
    net::{Ipv4Addr, TcpStream},
    sync::Arc,
};

use rustls::{
    ClientConfig, ClientConnection, DigitallySignedStruct, Error, SignatureScheme,
    client::{
        Resumption,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    },
    crypto::{CryptoProvider, ring},
    pki_types::{CertificateDer, ServerName, UnixTime},
};
use sockets::READ_SIZE;

/// Every handshake is a full one, with X25519.
#[allow(deprecated, reason = "rustls prefers another provider to ring")]
pub fn config() -> Arc<ClientConfig> {
    let provider =
        CryptoProvider { kx_groups: vec![ring::kx_group::X25519], ..ring::default_provider() };
    let verifier = ClientConfig::builder_with_provider(Arc::new(provider))
        .with_safe_default_protocol_versions()
        .expect("ring has them")
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(Trusting));
    let mut config = verifier.with_no_client_auth();
    config.resumption = Resumption::disabled();
    Arc::new(config)
}

/// A non-blocking stream. Its reads also move the handshake along.
pub struct Secured {
    socket: BufReader<TcpStream>,
    session: ClientConnection,
}

impl Secured {
    pub fn new(socket: TcpStream, config: Arc<ClientConfig>) -> io::Result<Self> {
        let mut session =
            ClientConnection::new(config, Ipv4Addr::LOCALHOST.into()).map_err(io::Error::other)?;
        session.set_buffer_limit(None);
        Ok(Self { socket: BufReader::with_capacity(READ_SIZE, socket), session })
    }

    fn transmit(&mut self) -> io::Result<()> {
        while self.session.wants_write() {
            match self.session.write_tls(self.socket.get_mut()) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                result => result?,
            };
        }
        Ok(())
    }
}

impl Read for Secured {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            self.transmit()?;
            match self.session.reader().read(buffer) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                result => return result,
            }
            self.session.read_tls(&mut self.socket)?;
            self.session.process_new_packets().map_err(io::Error::other)?;
        }
    }
}

impl Write for Secured {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = self.session.writer().write(bytes)?;
        self.transmit().map(|()| count)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.transmit()
    }
}

impl Drop for Secured {
    fn drop(&mut self) {
        self.session.send_close_notify();
        // The reply has been checked, and nothing more is wanted of the server.
        let _ = self.transmit();
    }
}

#[derive(Debug)]
struct Trusting;

impl ServerCertVerifier for Trusting {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Err(Error::General("the rows are of TLS 1.3".into()))
    }

    fn verify_tls13_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        vec![SignatureScheme::ECDSA_NISTP256_SHA256]
    }
}

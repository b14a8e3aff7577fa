//! Certificates for tests, which are made as they are needed.

#![forbid(unsafe_code)]

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, date_time_ymd,
};
use tickwire::tls::{ClientTls, ClientTlsBuilder, Identity, Roots, ServerTls};

/// A certificate authority.
#[derive(Debug)]
pub struct Authority {
    issuer: CertifiedIssuer<'static, KeyPair>,
    /// What its certificates are sent with, if it is not a root.
    chain: String,
}

/// A certificate chain and its key, as PEM.
#[derive(Clone, Debug)]
pub struct Pem {
    /// The certificate, and then any intermediate ones.
    pub chain: String,
    /// The private key.
    pub key: String,
}

impl Authority {
    /// A root of the given name.
    pub fn new(name: &str) -> Self {
        let issuer = CertifiedIssuer::self_signed(authority(name), key()).unwrap();
        Self { issuer, chain: String::new() }
    }

    /// An authority below this one.
    pub fn intermediate(&self, name: &str) -> Self {
        let issuer = CertifiedIssuer::signed_by(authority(name), key(), &self.issuer).unwrap();
        Self { chain: issuer.pem() + &self.chain, issuer }
    }

    /// A certificate for some host names or IP addresses, which is valid at any simulated date.
    pub fn issue(&self, names: &[&str]) -> Pem {
        self.issue_for_years(names, 1970, 2100)
    }

    /// A certificate that is valid from the start of one year to the start of another.
    pub fn issue_for_years(&self, names: &[&str], from: i32, until: i32) -> Pem {
        let names: Vec<_> = names.iter().map(ToString::to_string).collect();
        let (mut params, key) = (CertificateParams::new(names).unwrap(), key());
        params.not_before = date_time_ymd(from, 1, 1);
        params.not_after = date_time_ymd(until, 1, 1);
        let certificate = params.signed_by(&key, &self.issuer).unwrap();
        Pem { chain: certificate.pem() + &self.chain, key: key.serialize_pem() }
    }

    /// Its own certificate and key.
    pub fn pem(&self) -> Pem {
        Pem { chain: self.issuer.pem(), key: self.issuer.key().serialize_pem() }
    }

    /// Trust in it alone.
    pub fn roots(&self) -> Roots {
        Roots::from_pem(self.issuer.pem()).unwrap()
    }

    /// A server for `localhost`, `127.0.0.1` and the simulated host `server`.
    pub fn server(&self) -> ServerTls {
        ServerTls::new(self.issue(&["localhost", "127.0.0.1", "server"]).identity()).unwrap()
    }

    /// A client that trusts it.
    pub fn client(&self) -> ClientTls {
        self.client_builder().build().unwrap()
    }

    /// As [`client`](Self::client), for more settings.
    pub fn client_builder(&self) -> ClientTlsBuilder {
        ClientTls::builder().roots(self.roots())
    }
}

impl Pem {
    /// Loads it.
    pub fn identity(&self) -> Identity {
        Identity::from_pem(&self.chain, &self.key).unwrap()
    }
}

#[cfg(doctest)]
#[doc = include_str!("../../../docs/tls.md")]
mod manual {}

fn authority(name: &str) -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, name);
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params
}

/// `ring` is many times faster with P-256 than with P-384.
fn key() -> KeyPair {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap()
}

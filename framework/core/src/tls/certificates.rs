//! Certificates and keys: our own, and those that we trust.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use rustls::crypto::ring::sign::any_supported_type;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;
use rustls::{InconsistentKeys, RootCertStore};

use super::invalid;
use crate::{Error, ErrorKind, Result, TlsFailure, fs};

/// A certificate with the rest of its chain, and its private key: RSA, ECDSA or Ed25519.
#[derive(Clone)]
pub struct Identity(pub(super) Arc<CertifiedKey>);

/// The authorities whose certificates are trusted.
#[derive(Clone)]
pub struct Roots(pub(super) Arc<RootCertStore>);

impl Identity {
    /// Reads two PEM files, which may be the same one. It blocks. An error names the file.
    pub fn from_pem_files(chain: impl AsRef<Path>, key: impl AsRef<Path>) -> Result<Self> {
        let (chain, key) = (chain.as_ref(), key.as_ref());
        Self::from_der(load(chain, certificates)?, load(key, private_key)?).map_err(|error| {
            error.context(format_args!("cannot use {} with {}", chain.display(), key.display()))
        })
    }

    /// From PEM text: our certificate first and then its issuers', and a key with no passphrase.
    pub fn from_pem(chain: impl AsRef<[u8]>, key: impl AsRef<[u8]>) -> Result<Self> {
        Self::from_der(certificates(chain.as_ref())?, private_key(key.as_ref())?)
    }

    /// From DER. It fails with [`TlsFailure::KeyMismatch`] unless the key is the first certificate's.
    pub fn from_der(chain: Vec<CertificateDer<'static>>, key: PrivateKeyDer<'_>) -> Result<Self> {
        let key = any_supported_type(&key).map_err(|_| {
            invalid(
                "the private key is damaged, or is none of RSA (2,048 to 4,096 bits), \
                 ECDSA (P-256 or P-384) and Ed25519",
            )
        })?;
        let identity = CertifiedKey::new(chain, key);
        match identity.keys_match() {
            Ok(()) => Ok(Self(Arc::new(identity))),
            Err(rustls::Error::InconsistentKeys(InconsistentKeys::KeyMismatch)) => Err(Error::new(
                ErrorKind::Tls(TlsFailure::KeyMismatch),
                "the private key does not match the certificate (the first, if there are several)",
            )),
            Err(rustls::Error::InvalidCertificate(cause)) => {
                Err(invalid(format!("the certificate is not well-formed X.509 version 3: {cause}")))
            }
            Err(cause) => Err(invalid(format!("the certificate cannot be used: {cause}"))),
        }
    }
}

impl Roots {
    /// The system's, or those that `SSL_CERT_FILE` and `SSL_CERT_DIR` name. Each call reads them
    /// afresh, from the real disk even in a simulation.
    pub fn system() -> Result<Self> {
        let found = rustls_native_certs::load_native_certs();
        let mut store = RootCertStore::empty();
        // A system's store commonly has a few that are too old to parse.
        store.add_parsable_certificates(found.certs);
        if store.is_empty() {
            let why = found.errors.first().map(|error| format!(" ({error})")).unwrap_or_default();
            return Err(invalid(format!(
                "the system has no root certificates{why}; install them, or set SSL_CERT_FILE"
            )));
        }
        Ok(Self(Arc::new(store)))
    }

    /// Every certificate of a PEM file. It blocks. An error names the file.
    pub fn from_pem_file(path: impl AsRef<Path>) -> Result<Self> {
        load(path.as_ref(), |text| Self::from_pem(text))
    }

    /// Every certificate of some PEM text.
    pub fn from_pem(text: impl AsRef<[u8]>) -> Result<Self> {
        let mut store = RootCertStore::empty();
        for (number, certificate) in (1..).zip(certificates(text.as_ref())?) {
            let malformed = |_| invalid(format!("certificate {number} is not well-formed X.509"));
            store.add(certificate).map_err(malformed)?;
        }
        Ok(Self(Arc::new(store)))
    }

    /// These and `others`.
    #[must_use]
    pub fn and(mut self, others: &Self) -> Self {
        Arc::make_mut(&mut self.0).extend(others.0.roots.iter().cloned());
        self
    }
}

/// The host names that a certificate is for, wildcards included.
pub(super) fn dns_names(certificate: &CertificateDer<'_>) -> Vec<String> {
    webpki::EndEntityCert::try_from(certificate)
        .map(|parsed| parsed.valid_dns_names().map(str::to_ascii_lowercase).collect())
        .unwrap_or_default()
}

fn load<T>(path: &Path, parse: impl FnOnce(&[u8]) -> Result<T>) -> Result<T> {
    let loaded = fs::read(path).map_err(Error::from).and_then(|text| parse(&text));
    loaded.map_err(|error| error.context(format_args!("cannot load {}", path.display())))
}

fn certificates(text: &[u8]) -> Result<Vec<CertificateDer<'static>>> {
    let found: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&ascii(text)).collect();
    found
        .and_then(|all| if all.is_empty() { Err(pem::Error::NoItemsFound) } else { Ok(all) })
        .map_err(|error| unreadable(&error, "CERTIFICATE"))
}

fn private_key(text: &[u8]) -> Result<PrivateKeyDer<'static>> {
    let text = ascii(text);
    PrivateKeyDer::from_pem_slice(&text).map_err(|error| {
        match memchr::memmem::find(&text, b"ENCRYPTED") {
            Some(_) => invalid("the private key has a passphrase; remove it with `openssl pkey`"),
            None => unreadable(&error, "PRIVATE KEY"),
        }
    })
}

/// PEM is ASCII, so this undoes byte-order marks, even between joined files, and UTF-16.
fn ascii(text: &[u8]) -> Vec<u8> {
    text.iter().copied().filter(|byte| (1..128).contains(byte)).collect()
}

// The parser's own messages can quote the file, which may hold a key.
fn unreadable(error: &pem::Error, label: &str) -> Error {
    invalid(match error {
        pem::Error::NoItemsFound => format!("there is no PEM section \"-----BEGIN {label}-----\""),
        pem::Error::MissingSectionEnd { .. } => "a PEM section has no END line".into(),
        pem::Error::Base64Decode(_) => "a PEM section is not valid base64".into(),
        _ => "a PEM section is malformed".into(),
    })
}

impl fmt::Debug for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Identity").field(&dns_names(&self.0.cert[0])).finish()
    }
}

impl fmt::Debug for Roots {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Roots({})", self.0.len())
    }
}

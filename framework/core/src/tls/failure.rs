//! Saying what went wrong.

use std::time::{Duration, SystemTime};

use rustls::pki_types::UnixTime;
use rustls::{AlertDescription, CertificateError};

use crate::{Error, ErrorKind, TlsFailure};

/// Enough to tell the protocol, and too little to show a password.
const BYTES_SHOWN: usize = 5;

pub(super) fn error(failure: TlsFailure, message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Tls(failure), message)
}

pub(super) fn plain_text(start: &[u8]) -> Error {
    let start = start[..start.len().min(BYTES_SHOWN)].escape_ascii();
    error(TlsFailure::PlainText, format!("the peer sent plain text, not TLS: \"{start}\"..."))
}

/// The error wraps `cause`, for [`Error::downcast_ref`].
pub(super) fn explain(cause: rustls::Error) -> Error {
    use rustls::Error as Rustls;
    let (failure, message) = match &cause {
        Rustls::InvalidCertificate(flaw) => {
            let (failure, what) = of_certificate(flaw);
            (failure, format!("the peer's certificate {what}"))
        }
        Rustls::NoCertificatesPresented => {
            (TlsFailure::NoCertificate, "the peer has no certificate, and one is required".into())
        }
        Rustls::AlertReceived(alert) => {
            (TlsFailure::Refused, format!("the peer {} (alert {alert:?})", of_alert(*alert)))
        }
        Rustls::NoApplicationProtocol => {
            (TlsFailure::Incompatible, "the peer offers none of our protocols (alpn)".into())
        }
        Rustls::PeerIncompatible(why) => {
            let message = format!("the peer shares no TLS version or algorithm with us ({why:?})");
            (TlsFailure::Incompatible, message)
        }
        Rustls::DecryptError => {
            (TlsFailure::Corrupt, "a TLS record was damaged or forged on its way".into())
        }
        other => (TlsFailure::Corrupt, format!("the TLS protocol was broken: {other}")),
    };
    Error::explaining(ErrorKind::Tls(failure), message, Box::new(cause))
}

fn of_certificate(flaw: &CertificateError) -> (TlsFailure, String) {
    use CertificateError as Flaw;
    match flaw {
        Flaw::ExpiredContext { time, not_after } => {
            let (end, now) = (date(*not_after), date(*time));
            (TlsFailure::Expired, format!("expired at {end}, and it is now {now}"))
        }
        Flaw::Expired => (TlsFailure::Expired, "has expired".into()),
        Flaw::NotValidYetContext { time, not_before } => {
            let (start, now) = (date(*not_before), date(*time));
            (TlsFailure::NotValidYet, format!("is not valid until {start}, and it is now {now}"))
        }
        Flaw::NotValidYet => (TlsFailure::NotValidYet, "is not valid yet".into()),
        Flaw::NotValidForNameContext { expected, presented } => {
            let names = match presented.is_empty() {
                true => "no name: it has no subjectAltName".into(),
                false => presented.join(", "),
            };
            (TlsFailure::WrongName, format!("is not for {:?}, but for {names}", expected.to_str()))
        }
        Flaw::NotValidForName => (TlsFailure::WrongName, "is for another host name".into()),
        Flaw::UnknownIssuer => (
            TlsFailure::UnknownIssuer,
            "has an unknown issuer: its root is not among the trusted roots, or the peer left out \
             an intermediate certificate"
                .into(),
        ),
        Flaw::BadSignature => (
            TlsFailure::BadCertificate,
            "has a bad signature: another issuer of the same name made it, or the peer lacks its key"
                .into(),
        ),
        Flaw::Other(other) if other.0.downcast_ref() == Some(&webpki::Error::CaUsedAsEndEntity) => (
            TlsFailure::BadCertificate,
            "is an authority's (CA:TRUE), which cannot stand for a host; a self-signed one needs \
             CA:FALSE, and a place among the trusted roots"
                .into(),
        ),
        other => (TlsFailure::BadCertificate, format!("cannot be accepted: {other}")),
    }
}

fn of_alert(alert: AlertDescription) -> &'static str {
    use AlertDescription as Alert;
    match alert {
        Alert::CertificateExpired => "says that our certificate has expired, or is not valid yet",
        Alert::UnknownCA => "does not trust the issuer of our certificate",
        Alert::CertificateRequired => "requires a client certificate",
        Alert::BadCertificate
        | Alert::CertificateRevoked
        | Alert::CertificateUnknown
        | Alert::UnsupportedCertificate => "rejects our certificate",
        Alert::NoApplicationProtocol => "speaks none of our application protocols",
        Alert::ProtocolVersion => "speaks none of our TLS versions",
        Alert::UnrecognisedName => "does not serve the host name that we asked for",
        _ => "has given up on the connection",
    }
}

fn date(time: UnixTime) -> humantime::Rfc3339Timestamp {
    humantime::format_rfc3339_seconds(SystemTime::UNIX_EPOCH + Duration::from_secs(time.as_secs()))
}

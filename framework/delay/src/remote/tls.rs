//! The TLS of a `rediss://` or `amqps://` URL.

use tickwire::{Pipeline, Result};

use super::Location;
use crate::limits::invalid;

#[cfg(feature = "tls")]
#[derive(Clone, Debug)]
pub(super) struct Tls(tickwire::tls::ClientTls);

#[cfg(feature = "tls")]
impl Tls {
    /// Takes its options from `location`, and reads the files that they name.
    pub(super) fn new(location: &mut Location) -> Result<Self> {
        use tickwire::tls::{ClientTls, Identity, Roots};

        let mut tls = ClientTls::builder().handshake_timeout(location.endpoint.patience());
        if let Some(file) = location.option("ca") {
            tls = tls.roots(Roots::from_pem_file(file)?);
        }
        match (location.option("cert"), location.option("key")) {
            (Some(cert), Some(key)) => tls = tls.identity(Identity::from_pem_files(cert, key)?),
            (None, None) => {}
            _ => return Err(invalid("the URL needs both cert and key, or neither")),
        }
        if let Some(name) = location.option("server_name") {
            tls = tls.server_name(name);
        }
        tls.build().map(Self)
    }

    pub(super) fn add_to<'a>(&self, stream: Pipeline<'a>) -> Pipeline<'a> {
        stream.tls(&self.0)
    }
}

#[cfg(not(feature = "tls"))]
#[derive(Clone, Debug)]
pub(super) enum Tls {}

#[cfg(not(feature = "tls"))]
impl Tls {
    pub(super) fn new(_: &mut Location) -> Result<Self> {
        Err(invalid("rediss:// and amqps:// need the `tls` feature of tickwire-delay"))
    }

    pub(super) fn add_to<'a>(&self, _: Pipeline<'a>) -> Pipeline<'a> {
        match *self {}
    }
}

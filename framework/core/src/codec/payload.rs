//! Converters for what datagrams carry.

use super::Converter;
use crate::{Datagram, Result};

/// Applies a [`Converter`] to the payload of each [`Datagram`], and keeps its peer.
///
/// ```
/// # use tickwire::codec::{Payload, Utf8};
/// # use tickwire::{Datagram, Pipeline};
/// fn stages(p: Pipeline<Datagram>) -> Pipeline<Datagram<String>> {
///     p.convert(Payload(Utf8))
/// }
/// ```
#[derive(Clone, Debug, Default)]
pub struct Payload<C>(pub C);

impl<C: Converter> Converter for Payload<C> {
    type WireIn = Datagram<C::WireIn>;
    type WireOut = Datagram<C::WireOut>;
    type In = Datagram<C::In>;
    type Out = Datagram<C::Out>;

    fn decode(&mut self, Datagram { peer, payload }: Self::WireIn) -> Result<Self::In> {
        let decoded = self.0.decode(payload).map(|payload| Datagram { peer, payload });
        decoded.map_err(|error| error.context(format_args!("a datagram from {peer}")))
    }

    fn encode(&mut self, Datagram { peer, payload }: Self::Out) -> Result<Self::WireOut> {
        let encoded = self.0.encode(payload).map(|payload| Datagram { peer, payload });
        encoded.map_err(|error| error.context(format_args!("a datagram for {peer}")))
    }
}

//! A list that never changes.

use super::{Following, Observer, Source, Update};
use crate::net::Address;
use crate::{Error, ErrorKind, EventLoop, Result};

/// A [`Source`] whose members never change.
///
/// A host name in it is one member, which is looked up at each connect. To have each of a name's
/// addresses be a member, use [`HostName`](super::HostName).
#[derive(Clone, Debug)]
pub struct Fixed(Vec<Address>);

impl Fixed {
    /// A source of these addresses. Following it fails if there is none, or if one is text that is
    /// no address.
    pub fn new(addresses: impl IntoIterator<Item: Into<Address>>) -> Self {
        Self(addresses.into_iter().map(Into::into).collect())
    }
}

impl Source for Fixed {
    fn follow(&self, _: &EventLoop, mut observer: Observer) -> Result<Following> {
        if self.0.is_empty() {
            return Err(Error::new(ErrorKind::InvalidInput, "the list of addresses is empty"));
        }
        self.0.iter().try_for_each(Address::check)?;
        observer(Update::Members(self.0.clone()));
        Ok(Following::new(()))
    }
}

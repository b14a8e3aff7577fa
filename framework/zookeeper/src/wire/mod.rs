//! ZooKeeper's wire format, in both directions. `zookeeper.jute` in its source is the reference.
//!
//! Each frame follows a 4-byte length. The first one each way is the handshake. After that a
//! request is an xid, an operation and its fields; a reply is a [`ReplyHeader`] and, unless that
//! holds an error, the operation's result.

mod field;
mod records;
mod request;

pub(crate) use field::{Field, corrupt, encode};
pub(crate) use records::{Acl, Greeting, Notification, ReplyHeader, Welcome};
pub(crate) use request::Request;

/// A longer request has the server close the connection with no word (`jute.maxbuffer`).
pub(crate) const MAX_REQUEST: usize = 0xf_ffff;

/// The xids that belong to no ordinary request.
pub(crate) mod xid {
    pub(crate) const EVENT: i32 = -1;
    pub(crate) const PING: i32 = -2;
    pub(crate) const AUTH: i32 = -4;
    pub(crate) const SET_WATCHES: i32 = -8;
}

//! The handshake, and the parts of replies.

use tickwire::Result;
use tickwire::bytes::{Bytes, BytesMut};

use super::{Field, corrupt};
use crate::{Access, Event, Mode, Node, SessionId, Stat};

/// The client's half of the handshake.
pub(crate) struct Greeting {
    pub(crate) version: i32,
    pub(crate) last_zxid: i64,
    pub(crate) timeout_millis: i32,
    pub(crate) session: Option<SessionId>,
    pub(crate) password: Bytes,
    pub(crate) read_only: bool,
}

/// The server's half. A timeout of zero says that the session has expired. A read-only flag
/// follows, which is never set for a client that does not ask for it.
pub(crate) struct Welcome {
    pub(crate) version: i32,
    pub(crate) timeout_millis: i32,
    pub(crate) session: Option<SessionId>,
    pub(crate) password: Bytes,
}

pub(crate) struct ReplyHeader {
    pub(crate) xid: i32,
    pub(crate) zxid: i64,
    pub(crate) error: i32,
}

pub(crate) struct Notification {
    pub(crate) event: Event,
    pub(crate) state: i32,
    pub(crate) path: String,
}

#[derive(Clone)]
pub(crate) struct Acl {
    pub(crate) permissions: i32,
    pub(crate) scheme: String,
    pub(crate) id: String,
}

impl Acl {
    pub(crate) const READ: i32 = 1;
    pub(crate) const ALL: i32 = 31;

    pub(crate) fn granting(access: Access) -> Vec<Self> {
        let anyone =
            |permissions| Self { permissions, scheme: "world".into(), id: "anyone".into() };
        // The server puts the connection's own identities in place of this scheme.
        let creator = Self { permissions: Self::ALL, scheme: "auth".into(), id: String::new() };
        match access {
            Access::Open => vec![anyone(Self::ALL)],
            Access::Readable => vec![creator, anyone(Self::READ)],
            Access::Private => vec![creator],
        }
    }
}

/// Lists each record's fields in their order on the wire.
macro_rules! records {
    ($($record:ident { $($field:ident),* })*) => {$(
        impl Field for $record {
            fn put(&self, output: &mut BytesMut) {
                $(self.$field.put(output);)*
            }

            fn take(input: &mut Bytes) -> Result<Self> {
                Ok(Self { $($field: Field::take(input)?),* })
            }
        }
    )*};
}

records! {
    Greeting { version, last_zxid, timeout_millis, session, password, read_only }
    Welcome { version, timeout_millis, session, password }
    ReplyHeader { xid, zxid, error }
    Notification { event, state, path }
    Acl { permissions, scheme, id }
    Node { data, stat }
    Stat {
        created_zxid, modified_zxid, created_millis, modified_millis, version, children_version,
        acl_version, owner, data_length, children, children_zxid
    }
}

/// Lists the variants of each enum that travels as its discriminant.
macro_rules! numbered {
    ($($what:literal: $enum:ident { $($variant:ident),* })*) => {$(
        impl Field for $enum {
            fn put(&self, output: &mut BytesMut) {
                (*self as i32).put(output);
            }

            fn take(input: &mut Bytes) -> Result<Self> {
                let number = i32::take(input)?;
                let known = [$(Self::$variant),*].into_iter().find(|it| *it as i32 == number);
                known.ok_or_else(|| corrupt(format_args!("{number} is no {}", $what)))
            }
        }
    )*};
}

numbered! {
    "event": Event { Created, Deleted, DataChanged, ChildrenChanged }
    "mode": Mode { Persistent, Ephemeral, Sequential, EphemeralSequential }
}

impl Field for Option<SessionId> {
    fn put(&self, output: &mut BytesMut) {
        self.map_or(0, |id| id.0).put(output);
    }

    fn take(input: &mut Bytes) -> Result<Self> {
        // The least value marks a container, such as Curator makes of parents. No session owns it.
        i64::take(input).map(|id| (id != 0 && id != i64::MIN).then_some(SessionId(id)))
    }
}

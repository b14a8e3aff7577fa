//! Requests. They have no `Debug` form, since one holds a password.

use tickwire::Result;
use tickwire::bytes::{Bytes, BytesMut};

use super::{Acl, Field};
use crate::Mode;

/// Lists each request's number, and its fields in their order on the wire.
macro_rules! requests {
    ($($number:literal => $name:ident { $($field:ident: $type:ty),* })*) => {
        #[derive(Clone)]
        pub(crate) enum Request {
            $($name { $($field: $type),* },)*
            Unknown(i32),
        }

        impl Field for Request {
            fn put(&self, output: &mut BytesMut) {
                match self {
                    $(Self::$name { $($field),* } => {
                        i32::put(&$number, output);
                        $($field.put(output);)*
                    })*
                    Self::Unknown(number) => number.put(output),
                }
            }

            fn take(input: &mut Bytes) -> Result<Self> {
                Ok(match i32::take(input)? {
                    $($number => Self::$name { $($field: Field::take(input)?),* },)*
                    number => Self::Unknown(number),
                })
            }
        }
    };
}

requests! {
    1 => Create { path: String, data: Bytes, acl: Vec<Acl>, mode: Mode }
    2 => Delete { path: String, version: i32 }
    3 => Exists { path: String, watch: bool }
    4 => GetData { path: String, watch: bool }
    5 => SetData { path: String, data: Bytes, version: i32 }
    8 => GetChildren { path: String, watch: bool }
    9 => Sync { path: String }
    11 => Ping {}
    100 => Auth { kind: i32, scheme: String, credentials: Bytes }
    101 => SetWatches { since: i64, data: Vec<String>, exists: Vec<String>, children: Vec<String> }
    -11 => Close {}
}

impl Request {
    /// The frame that makes this request under `xid`.
    pub(crate) fn frame(&self, xid: i32) -> BytesMut {
        let mut frame = BytesMut::with_capacity(128);
        xid.put(&mut frame);
        self.put(&mut frame);
        frame
    }
}

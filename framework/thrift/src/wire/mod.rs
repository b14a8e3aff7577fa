//! Thrift's binary and compact protocols: values and messages to bytes and back, with no I/O.
//!
//! Every type that `tickwire-thrift-build` generates is [`Encode`] and [`Decode`], as are the
//! standard types that stand for the IDL's own.
//!
//! ```
//! use tickwire_thrift::wire::Protocol;
//!
//! let bytes = Protocol::Compact.encode(&vec![1, -1])?;
//! assert_eq!(bytes, [0x25, 2, 1]);
//! assert_eq!(Protocol::Compact.decode::<Vec<i32>>(&bytes)?, [1, -1]);
//! # Ok::<(), tickwire::Error>(())
//! ```
//!
//! No input makes a decoder panic, and [`Limits`] bound its depth and its memory. An error's kind
//! is `TruncatedFrame` if the bytes end early, `FrameTooLong` if they pass a limit, and otherwise
//! `CorruptFrame` or `InvalidUtf8`.

mod application;
mod binary;
mod compact;
mod format;
mod input;
mod limits;
mod macros;
mod message;
mod order;
mod protocol;
mod reader;
mod scanner;
mod unrecognized;
mod value;
mod writer;

pub use application::{ApplicationError, ApplicationErrorKind};
pub use format::{Format, Type};
pub use limits::Limits;
pub use message::{Dialect, MessageHeader, MessageKind};
pub use order::{Double, TotalOrder};
pub use protocol::Protocol;
pub use reader::Reader;
pub use scanner::Scanner;
pub use tickwire::bytes::Bytes;
pub use unrecognized::UnrecognizedField;
pub use uuid::Uuid;
pub use value::{Decode, DecodeFields, Encode};
pub use writer::{FieldWriter, Writer};

// The macros' expansions can name nothing but this crate.
#[doc(hidden)]
pub use tickwire::Result;

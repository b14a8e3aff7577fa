//! What travels with a write.

use std::sync::Arc;

use bytes::{Bytes, BytesMut};

use crate::{Completer, Result};

/// A value that can be written from another thread. Until a codec has encoded it, its `size`
/// counts towards the channel's pending bytes.
pub trait Message: Send + 'static {
    /// Roughly how many bytes it holds, those on the heap included.
    fn size(&self) -> usize;
}

/// What `message` counts for. A queued message costs memory even when it is empty.
#[inline]
pub(crate) fn weight(message: &impl Message) -> usize {
    message.size().clamp(64, usize::MAX >> 16)
}

macro_rules! sized_by_len {
    ($($type:ty),*) => {$(
        impl Message for $type {
            #[inline]
            fn size(&self) -> usize {
                self.len()
            }
        }
    )*};
}

sized_by_len!(Bytes, BytesMut, String, Vec<u8>, Arc<str>, Arc<[u8]>, &'static str, &'static [u8]);

macro_rules! sized_in_line {
    ($($type:ty),*) => {$(
        impl Message for $type {
            fn size(&self) -> usize {
                size_of::<Self>()
            }
        }
    )*};
}

sized_in_line!((), bool, char, u8, u16, u32, u64, usize, i8, i16, i32, i64, isize, f32, f64);

impl<T: Message + Sync> Message for Arc<T> {
    fn size(&self) -> usize {
        T::size(self)
    }
}

/// The means to report one write's outcome to whoever watches it, which is often nobody.
///
/// A handler that sees a write passes its receipt on with
/// [`Context::write_with`](crate::Context::write_with). Dropping it fails a watched write.
#[derive(Debug)]
pub struct Receipt(Completer<()>);

impl Receipt {
    /// The receipt of a write that nobody watches. It allocates nothing.
    pub const UNWATCHED: Self = Self(Completer::NONE);

    /// Whether a promise is waiting for the outcome.
    #[inline]
    pub fn is_watched(&self) -> bool {
        self.0.is_watched()
    }

    /// Reports the outcome, for a handler that disposes of a write itself.
    pub fn complete(self, outcome: Result<()>) {
        self.0.complete(outcome);
    }
}

impl From<Completer<()>> for Receipt {
    /// A write cannot be withdrawn, so this commits the completer.
    fn from(completer: Completer<()>) -> Self {
        completer.commit();
        Self(completer)
    }
}

//! A cursor over received bytes that never reads past their end.

use std::fmt;

use tickwire::{Error, ErrorKind, Result};

/// The bytes that are still to be read.
#[derive(Debug)]
pub struct Input<'a> {
    pub(super) rest: &'a [u8],
    /// The value of the bool field whose compact header has just been read.
    pub(super) pending_bool: Option<bool>,
}

impl<'a> Input<'a> {
    #[inline]
    pub(super) fn new(bytes: &'a [u8]) -> Self {
        Self { rest: bytes, pending_bool: None }
    }

    #[inline]
    pub(super) fn byte(&mut self) -> Result<u8> {
        self.array().map(|[byte]| byte)
    }

    #[inline]
    pub(super) fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let Some((array, rest)) = self.rest.split_first_chunk() else {
            return Err(self.truncated(N));
        };
        self.rest = rest;
        Ok(*array)
    }

    #[inline]
    pub(super) fn take(&mut self, count: usize) -> Result<&'a [u8]> {
        self.rest.split_off(..count).ok_or_else(|| self.truncated(count))
    }

    #[inline]
    pub(super) fn text(&mut self, length: usize) -> Result<&'a str> {
        str::from_utf8(self.take(length)?).map_err(not_utf8)
    }

    #[cold]
    pub(super) fn truncated(&self, needed: usize) -> Error {
        let left = self.rest.len();
        let message = format!("the input ends early: {needed} more bytes needed, {left} left");
        Error::new(ErrorKind::TruncatedFrame, message)
    }
}

/// A length or count, which the wire holds as a signed number.
#[inline]
pub(super) fn non_negative(length: i32) -> Result<usize> {
    usize::try_from(length).map_err(|_| corrupt(format_args!("a length of {length} is negative")))
}

#[cold]
pub(super) fn corrupt(cause: fmt::Arguments<'_>) -> Error {
    Error::new(ErrorKind::CorruptFrame, cause.to_string())
}

#[cold]
fn not_utf8(error: std::str::Utf8Error) -> Error {
    let at = error.valid_up_to();
    let message = format!("a string is not valid UTF-8 at byte {at}; raw bytes need `binary`");
    Error::new(ErrorKind::InvalidUtf8, message)
}

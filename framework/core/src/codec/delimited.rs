//! Frames that end at a delimiter.

use std::cmp::Reverse;
use std::ops::Range;
use std::sync::Arc;

use bytes::{Buf, Bytes, BytesMut};

use super::{Codec, Output, truncated_unless_empty};
use crate::{Error, ErrorKind, Result};

/// Frames that end at a delimiter, or at any of several.
///
/// A frame ends as soon as a delimiter is complete; of two that end on the same byte, the longer
/// counts. Bytes with no delimiter at the end of input are an error. Writing adds the first
/// delimiter, and refuses a message that the peer would cut anywhere else.
///
/// ```text
/// Delimited::new(64, "$$")     "a$b$" "$$$c" "d$$"   ->   "a$b", "", "cd"
/// ```
#[derive(Clone, Debug)]
pub struct Delimited {
    delimiters: Arc<Delimiters>,
    max_length: usize,
    keep: bool,
    /// No delimiter ends within this much of the input, which keeps a slow frame linear.
    searched: usize,
    skipping: bool,
}

#[derive(Debug)]
struct Delimiters {
    longest_first: Vec<Vec<u8>>,
    written: Vec<u8>,
    /// The bytes that they end in, each once.
    last_bytes: Vec<u8>,
}

impl Delimited {
    /// Reads frames of up to `max_length` bytes, not counting the `delimiter`.
    ///
    /// # Panics
    ///
    /// If `delimiter` is empty.
    pub fn new(max_length: usize, delimiter: impl AsRef<[u8]>) -> Self {
        Self::any_of(max_length, [delimiter]).unwrap_or_else(|error| panic!("{error}"))
    }

    /// As [`new`](Self::new), with several delimiters. It fails if there is none, if one is empty,
    /// or if one could never be reached, as `"\r\n"` cannot beside `"\r"`.
    pub fn any_of(
        max_length: usize,
        delimiters: impl IntoIterator<Item: AsRef<[u8]>>,
    ) -> Result<Self> {
        let delimiters = delimiters.into_iter().map(|delimiter| delimiter.as_ref().to_vec());
        let delimiters = Arc::new(Delimiters::new(delimiters.collect())?);
        Ok(Self { delimiters, max_length, keep: false, searched: 0, skipping: false })
    }

    /// Leaves each frame's delimiter on it. A message to write must then end in one too.
    #[must_use]
    pub fn keep_delimiter(self) -> Self {
        Self { keep: true, ..self }
    }

    fn too_long(&self) -> Error {
        let limit = self.max_length;
        let message = format!("a frame exceeds the limit of {limit} bytes (max_length)");
        Error::new(ErrorKind::FrameTooLong, message)
    }

    /// Fails unless reading `message`, and the `ending` after it, would give `message` back.
    fn check(&self, message: &[u8], ending: &[u8]) -> Result<()> {
        let found = self.delimiters.find(message, 0).or_else(|| {
            // A delimiter can also begin in the message and end after it.
            let start = message.len().saturating_sub(self.delimiters.overlap());
            let seam = self.delimiters.find(&[&message[start..], ending].concat(), 0)?;
            Some(start + seam.start..start + seam.end)
        });
        let problem = match found {
            Some(at) if message.len() == if self.keep { at.end } else { at.start } => return Ok(()),
            Some(at) => format!("this frame would be cut at byte {} by a delimiter", at.start),
            None => "a frame that keeps its delimiter must end in one".into(),
        };
        Err(Error::new(ErrorKind::InvalidInput, problem))
    }
}

impl Delimiters {
    fn new(mut all: Vec<Vec<u8>>) -> Result<Self> {
        let invalid = |problem: String| Err(Error::new(ErrorKind::InvalidInput, problem));
        if all.is_empty() || all.iter().any(Vec::is_empty) {
            return invalid("frames need a delimiter, and it cannot be empty".into());
        }
        let written = all[0].clone();
        all.sort_by_key(|delimiter| Reverse(delimiter.len()));
        let mut last_bytes: Vec<_> = all.iter().filter_map(|bytes| bytes.last().copied()).collect();
        last_bytes.sort_unstable();
        last_bytes.dedup();
        let this = Self { longest_first: all, written, last_bytes };
        for outer in &this.longest_first {
            if let Some(inner) = this.find(&outer[..outer.len() - 1], 0) {
                let (outer, inner) = (outer.escape_ascii(), outer[inner].escape_ascii());
                return invalid(format!("no frame could end at \"{outer}\": \"{inner}\" is first"));
            }
        }
        Ok(this)
    }

    /// How many bytes of an unfinished delimiter there can be.
    fn overlap(&self) -> usize {
        self.longest_first[0].len() - 1
    }

    /// The first delimiter to end after the first `end` bytes. All are sought in one pass, or each
    /// frame would cost a search of the whole input for those that are absent.
    #[inline]
    fn find(&self, bytes: &[u8], mut end: usize) -> Option<Range<usize>> {
        loop {
            let rest = bytes.get(end..)?;
            end += 1 + match self.last_bytes[..] {
                [only] => memchr::memchr(only, rest),
                [one, other] => memchr::memchr2(one, other, rest),
                _ => rest.iter().position(|byte| self.last_bytes.contains(byte)),
            }?;
            if let Some(found) = self.longest_first.iter().find(|d| bytes[..end].ends_with(d)) {
                return Some(end - found.len()..end);
            }
        }
    }
}

impl Codec for Delimited {
    type In = Bytes;
    type Out = Bytes;

    #[inline]
    fn decode(&mut self, input: &mut BytesMut) -> Result<Option<Bytes>> {
        while let Some(at) = self.delimiters.find(input, std::mem::take(&mut self.searched)) {
            if std::mem::take(&mut self.skipping) {
                input.advance(at.end);
                continue;
            }
            let mut frame = input.split_to(at.end);
            if at.start > self.max_length {
                return Err(self.too_long());
            }
            frame.truncate(if self.keep { at.end } else { at.start });
            return Ok(Some(frame.freeze()));
        }
        // The last few bytes may still turn out to be part of a delimiter.
        let length = input.len().saturating_sub(self.delimiters.overlap());
        let newly_too_long = !self.skipping && length > self.max_length;
        self.skipping |= newly_too_long;
        if self.skipping {
            input.advance(length);
        }
        self.searched = input.len();
        if newly_too_long { Err(self.too_long()) } else { Ok(None) }
    }

    fn decode_eof(&mut self, input: &mut BytesMut) -> Result<Option<Bytes>> {
        self.searched = 0;
        if self.skipping {
            // This frame has had its error.
            input.clear();
        }
        truncated_unless_empty(input).map(|()| None)
    }

    #[inline]
    fn encode(&mut self, message: Bytes, output: &mut Output) -> Result<()> {
        let ending = if self.keep { &[][..] } else { &self.delimiters.written };
        self.check(&message, ending)?;
        output.put(message);
        output.put_slice(ending);
        Ok(())
    }
}

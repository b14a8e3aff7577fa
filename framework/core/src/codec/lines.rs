//! Lines.

use bytes::{Buf, Bytes, BytesMut};

use super::{Codec, Output, utf8};
use crate::{Error, ErrorKind, Result};

/// Lines of UTF-8 text, without their endings.
///
/// A line ends at LF or CRLF; a lone CR is data, and so is a last line with no ending. A line that
/// is too long or not UTF-8 is one error. Writing adds the ending, and refuses text that holds an
/// LF, since the peer would take it for two lines. A line whose last byte is a CR always ends in CRLF.
///
/// ```text
/// "one\r\n" "\ntw" "o\nthree" EOF   ->   "one", "", "two", "three"
/// ```
#[derive(Clone, Debug)]
pub struct Lines(ByteLines);

/// As [`Lines`], for bytes that need not be text.
#[derive(Clone, Debug)]
pub struct ByteLines {
    max_length: usize,
    /// How much of the input is known to hold no LF, which keeps a slow line linear.
    searched: usize,
    skipping: bool,
    crlf: bool,
}

impl Lines {
    /// Reads lines of up to `max_length` bytes, not counting the ending. Writes end in LF.
    pub fn new(max_length: usize) -> Self {
        Self(ByteLines::new(max_length))
    }

    /// Ends written lines in CRLF.
    #[must_use]
    pub fn crlf(self) -> Self {
        Self(self.0.crlf())
    }
}

impl ByteLines {
    /// Reads lines of up to `max_length` bytes, not counting the ending. Writes end in LF.
    pub fn new(max_length: usize) -> Self {
        Self { max_length, searched: 0, skipping: false, crlf: false }
    }

    /// Ends written lines in CRLF.
    #[must_use]
    pub fn crlf(self) -> Self {
        Self { crlf: true, ..self }
    }

    /// The length of the first line, without and with its ending.
    #[inline]
    fn find(&mut self, input: &mut BytesMut) -> Result<Option<(usize, usize)>> {
        loop {
            let searched = std::mem::take(&mut self.searched).min(input.len());
            let feed = memchr::memchr(b'\n', &input[searched..]).map(|at| searched + at);
            let end = feed.map_or(input.len(), |feed| feed + 1);
            // With no LF yet, a last CR may still turn out to be part of the ending.
            let text = &input[..feed.unwrap_or(end)];
            let length = text.strip_suffix(b"\r").unwrap_or(text).len();
            if !self.skipping && length <= self.max_length {
                self.searched = if feed.is_none() { end } else { 0 };
                return Ok(feed.map(|_| (length, end)));
            }
            input.advance(end);
            if !std::mem::replace(&mut self.skipping, feed.is_none()) {
                return Err(self.too_long());
            }
            if feed.is_none() {
                return Ok(None);
            }
        }
    }

    fn last_line(&mut self, input: &mut BytesMut) -> Result<Option<Bytes>> {
        self.searched = 0;
        match std::mem::take(input).freeze() {
            line if line.len() > self.max_length => Err(self.too_long()),
            line => Ok(Some(line).filter(|line| !line.is_empty())),
        }
    }

    fn too_long(&self) -> Error {
        let message = format!("a line exceeds the limit of {} bytes (max_length)", self.max_length);
        Error::new(ErrorKind::FrameTooLong, message)
    }

    #[inline]
    fn write(&self, line: &[u8], output: &mut Output) -> Result<()> {
        if let Some(at) = memchr::memchr(b'\n', line) {
            let message = format!("a line cannot hold a line feed, and this one does at byte {at}");
            return Err(Error::new(ErrorKind::InvalidInput, message));
        }
        output.put_slice(line);
        // Before a bare LF, a last CR would be read as part of the ending.
        if self.crlf || line.ends_with(b"\r") {
            output.put_slice(b"\r");
        }
        output.put_slice(b"\n");
        Ok(())
    }
}

impl Codec for ByteLines {
    type In = Bytes;
    type Out = Bytes;

    #[inline]
    fn decode(&mut self, input: &mut BytesMut) -> Result<Option<Bytes>> {
        let Some((length, end)) = self.find(input)? else { return Ok(None) };
        let mut line = input.split_to(end);
        line.truncate(length);
        Ok(Some(line.freeze()))
    }

    fn decode_eof(&mut self, input: &mut BytesMut) -> Result<Option<Bytes>> {
        self.last_line(input)
    }

    #[inline]
    fn encode(&mut self, line: Bytes, output: &mut Output) -> Result<()> {
        self.write(&line, output)
    }
}

impl Codec for Lines {
    type In = String;
    type Out = String;

    #[inline]
    fn decode(&mut self, input: &mut BytesMut) -> Result<Option<String>> {
        let Some((length, end)) = self.0.find(input)? else { return Ok(None) };
        let line = utf8::text("a line", &input[..length]);
        input.advance(end);
        line.map(Some)
    }

    fn decode_eof(&mut self, input: &mut BytesMut) -> Result<Option<String>> {
        self.0.last_line(input)?.map(|line| utf8::text("a line", &line)).transpose()
    }

    #[inline]
    fn encode(&mut self, line: String, output: &mut Output) -> Result<()> {
        self.0.write(line.as_bytes(), output)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_last_carriage_return_survives_the_trip() {
        let (mut codec, mut output) = (Lines::new(80), Output::default());
        codec.encode("a\r".into(), &mut output).unwrap();
        assert_eq!(codec.decode(&mut output.into_bytes().into()), Ok(Some("a\r".into())));
    }
}

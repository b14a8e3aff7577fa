//! RESP2, the protocol of Redis, from the client's side.

use std::fmt::Display;
use std::io::Write;

use tickwire::bytes::{Buf, Bytes, BytesMut};
use tickwire::codec::{Codec, Output};
use tickwire::{Error, ErrorKind, Result};

/// The bytes of all the strings in one reply.
const MAX_REPLY: usize = 64 << 20;
const MAX_ITEMS: i64 = 1 << 16;
/// A status, an error, a number or a length, with its CRLF.
const MAX_LINE: usize = 4096;

/// What a server sends.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reply {
    /// `+OK`
    Status(Bytes),
    /// `-ERR why`
    Error(Bytes),
    /// `:1`
    Integer(i64),
    /// `$4`, and then that many bytes
    Bulk(Bytes),
    /// `$-1` or `*-1`
    Nil,
    /// `*2`, and then that many replies. None of them is an array.
    Array(Vec<Reply>),
}

/// The words of a command, already encoded.
#[derive(Clone, Default)]
pub(super) struct Words {
    count: usize,
    encoded: Vec<u8>,
}

impl Words {
    pub(super) fn of<W: AsRef<[u8]>>(words: impl IntoIterator<Item = W>) -> Self {
        let mut all = Self::default();
        words.into_iter().for_each(|word| _ = all.word(word));
        all
    }

    pub(super) fn word(&mut self, word: impl AsRef<[u8]>) -> &mut Self {
        let word = word.as_ref();
        self.count += 1;
        let _ = write!(self.encoded, "${}\r\n", word.len());
        self.encoded.extend_from_slice(word);
        self.encoded.extend_from_slice(b"\r\n");
        self
    }

    pub(super) fn number(&mut self, number: impl Display) -> &mut Self {
        self.word(number.to_string())
    }

    pub(super) fn append(&mut self, more: &Self) -> &mut Self {
        self.count += more.count;
        self.encoded.extend_from_slice(&more.encoded);
        self
    }

    pub(super) fn size(&self) -> usize {
        self.encoded.len()
    }

    /// The command as it goes on the wire.
    pub(super) fn command(&self) -> Bytes {
        [format!("*{}\r\n", self.count).as_bytes(), &self.encoded].concat().into()
    }
}

/// Decodes replies, and passes on commands that are already encoded.
///
/// Nothing that the store sends is answered by an array inside an array, so that is an error, and
/// no input can make the decoder recurse. After an error the stream cannot be read on.
#[derive(Debug, Default)]
pub struct Resp {
    /// The array that has begun, and its full length. What is decoded is never read again.
    array: Option<(Vec<Reply>, usize)>,
    /// The length of the string that has been announced.
    bulk: Option<usize>,
    reply_size: usize,
}

impl Resp {
    /// The next reply that is not an array, unless it is an empty one.
    fn item(&mut self, input: &mut BytesMut) -> Result<Option<Reply>> {
        loop {
            if let Some(length) = self.bulk {
                let Some(ending) = input.get(length..length + 2) else { return Ok(None) };
                if ending != b"\r\n" {
                    return Err(corrupt("a string is longer than its length"));
                }
                self.bulk = None;
                let string = input.split_to(length).freeze();
                input.advance(2);
                return Ok(Some(Reply::Bulk(string)));
            }
            let Some(line) = first_line(input)? else { return Ok(None) };
            let used = line.len() + 2;
            let item = self.begin(line)?;
            input.advance(used);
            if item.is_some() {
                return Ok(item);
            }
        }
    }

    /// The reply, if `line` is all of it.
    fn begin(&mut self, line: &[u8]) -> Result<Option<Reply>> {
        let (kind, rest) = line.split_first().ok_or_else(|| corrupt("a line is empty"))?;
        match kind {
            b'+' => return self.text(rest).map(|text| Some(Reply::Status(text))),
            b'-' => return self.text(rest).map(|text| Some(Reply::Error(text))),
            b':' => return number(rest).map(|number| Some(Reply::Integer(number))),
            b'*' if self.array.is_some() => return Err(corrupt("an array is inside an array")),
            b'$' | b'*' if rest == b"-1" => return Ok(Some(Reply::Nil)),
            b'$' => self.bulk = Some(self.allow(number(rest)?)?),
            b'*' => match number(rest)? {
                0 => return Ok(Some(Reply::Array(Vec::new()))),
                length @ 1..=MAX_ITEMS => self.array = Some((Vec::new(), length as usize)),
                length => return Err(too_long(format!("an array of {length} items"), MAX_ITEMS)),
            },
            _ => return Err(corrupt(format!("a line starts with '{}'", kind.escape_ascii()))),
        }
        Ok(None)
    }

    fn text(&mut self, text: &[u8]) -> Result<Bytes> {
        self.allow(text.len()).map(|_| Bytes::copy_from_slice(text))
    }

    fn allow<N: TryInto<usize> + Display + Copy>(&mut self, length: N) -> Result<usize> {
        let fits = length.try_into().ok().filter(|&length| length <= MAX_REPLY - self.reply_size);
        let length = fits.ok_or_else(|| too_long(format!("{length} more bytes"), MAX_REPLY))?;
        self.reply_size += length;
        Ok(length)
    }
}

impl Codec for Resp {
    type In = Reply;
    type Out = Bytes;

    fn decode(&mut self, input: &mut BytesMut) -> Result<Option<Reply>> {
        while let Some(mut item) = self.item(input)? {
            if let Some((items, length)) = &mut self.array {
                items.push(item);
                if items.len() < *length {
                    continue;
                }
                item = Reply::Array(std::mem::take(items));
            }
            *self = Self::default();
            return Ok(Some(item));
        }
        Ok(None)
    }

    fn decode_eof(&mut self, input: &mut BytesMut) -> Result<Option<Reply>> {
        let Self { array, bulk, .. } = std::mem::take(self);
        if std::mem::take(input).is_empty() && array.is_none() && bulk.is_none() {
            return Ok(None);
        }
        Err(Error::new(ErrorKind::TruncatedFrame, "the connection ended inside a reply"))
    }

    fn encode(&mut self, command: Bytes, output: &mut Output) -> Result<()> {
        output.put(command);
        Ok(())
    }
}

/// The line at the front, without its CRLF.
fn first_line(input: &[u8]) -> Result<Option<&[u8]>> {
    match input.iter().take(MAX_LINE).position(|&byte| byte == b'\n') {
        Some(end) => match input[..end].strip_suffix(b"\r") {
            Some(line) => Ok(Some(line)),
            None => Err(corrupt("a line does not end with CRLF")),
        },
        None if input.len() < MAX_LINE => Ok(None),
        None => Err(too_long("a longer line".into(), MAX_LINE)),
    }
}

fn number(digits: &[u8]) -> Result<i64> {
    let number = str::from_utf8(digits).ok().and_then(|digits| digits.parse().ok());
    number.ok_or_else(|| corrupt("a number is malformed"))
}

fn corrupt(problem: impl Display) -> Error {
    Error::new(
        ErrorKind::CorruptFrame,
        format!("the server does not speak as Redis does: {problem}"),
    )
}

fn too_long(what: String, limit: impl Display) -> Error {
    let message = format!("the server's reply has {what}, and the limit is {limit}");
    Error::new(ErrorKind::FrameTooLong, message)
}

//! Jute's building blocks: big-endian numbers, and a length before each buffer, string and list.

use std::fmt::Display;

use tickwire::bytes::{Buf, BufMut, Bytes, BytesMut};
use tickwire::{Error, ErrorKind, Result};

pub(crate) trait Field: Sized {
    fn put(&self, output: &mut BytesMut);

    /// Takes one from the front. Whatever follows is left, since newer servers add fields.
    fn take(input: &mut Bytes) -> Result<Self>;
}

pub(crate) fn encode(field: &impl Field) -> Bytes {
    let mut output = BytesMut::with_capacity(128);
    field.put(&mut output);
    output.freeze()
}

pub(crate) fn corrupt(flaw: impl Display) -> Error {
    Error::new(ErrorKind::CorruptFrame, format!("not ZooKeeper's protocol: {flaw}"))
}

fn cut_short() -> Error {
    corrupt("a frame ends inside a field")
}

/// Takes a count of items that each have at least `least` bytes. Null counts as none.
fn count(input: &mut Bytes, least: usize) -> Result<usize> {
    let count = match i32::take(input)? {
        -1 => 0,
        count => {
            usize::try_from(count).map_err(|_| corrupt(format_args!("a length of {count}")))?
        }
    };
    if count > input.len() / least { Err(cut_short()) } else { Ok(count) }
}

/// A length that does not fit is in a frame far over the limit, which is never sent.
fn put_count(count: usize, output: &mut BytesMut) {
    output.put_i32(count.try_into().unwrap_or(i32::MAX));
}

impl Field for () {
    fn put(&self, _: &mut BytesMut) {}

    fn take(_: &mut Bytes) -> Result<Self> {
        Ok(())
    }
}

impl Field for bool {
    fn put(&self, output: &mut BytesMut) {
        output.put_u8(u8::from(*self));
    }

    fn take(input: &mut Bytes) -> Result<Self> {
        input.try_get_u8().map(|byte| byte != 0).map_err(|_| cut_short())
    }
}

impl Field for i32 {
    fn put(&self, output: &mut BytesMut) {
        output.put_i32(*self);
    }

    fn take(input: &mut Bytes) -> Result<Self> {
        input.try_get_i32().map_err(|_| cut_short())
    }
}

impl Field for i64 {
    fn put(&self, output: &mut BytesMut) {
        output.put_i64(*self);
    }

    fn take(input: &mut Bytes) -> Result<Self> {
        input.try_get_i64().map_err(|_| cut_short())
    }
}

impl Field for Bytes {
    fn put(&self, output: &mut BytesMut) {
        put_count(self.len(), output);
        output.put_slice(self);
    }

    fn take(input: &mut Bytes) -> Result<Self> {
        count(input, 1).map(|length| input.split_to(length))
    }
}

impl Field for String {
    fn put(&self, output: &mut BytesMut) {
        put_count(self.len(), output);
        output.put_slice(self.as_bytes());
    }

    fn take(input: &mut Bytes) -> Result<Self> {
        let length = count(input, 1)?;
        let text =
            str::from_utf8(&input[..length]).map_err(|_| corrupt("text is not UTF-8"))?.into();
        input.advance(length);
        Ok(text)
    }
}

impl<T: Field> Field for Vec<T> {
    fn put(&self, output: &mut BytesMut) {
        put_count(self.len(), output);
        self.iter().for_each(|item| item.put(output));
    }

    fn take(input: &mut Bytes) -> Result<Self> {
        (0..count(input, 4)?).map(|_| T::take(input)).collect()
    }
}

impl<A: Field, B: Field> Field for (A, B) {
    fn put(&self, output: &mut BytesMut) {
        self.0.put(output);
        self.1.put(output);
    }

    fn take(input: &mut Bytes) -> Result<Self> {
        Ok((A::take(input)?, B::take(input)?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn take<T: Field>(bytes: &'static [u8]) -> Result<T> {
        T::take(&mut Bytes::from_static(bytes))
    }

    #[test]
    fn null_is_empty() {
        assert_eq!(take(b"\xff\xff\xff\xff"), Ok(Bytes::new()));
        assert_eq!(take(b"\xff\xff\xff\xff"), Ok(Vec::<String>::new()));
    }

    #[test]
    fn a_length_is_not_believed() {
        assert_eq!(take::<Vec<String>>(b"\x7f\xff\xff\xff\0\0\0\0"), Err(cut_short()));
        assert_eq!(take::<String>(b"\0\0\0\x03ab"), Err(cut_short()));
        assert_eq!(take::<Bytes>(b"\xff\xff\xff\xfe"), Err(corrupt("a length of -2")));
    }
}

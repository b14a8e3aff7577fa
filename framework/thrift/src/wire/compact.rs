//! The compact protocol: varints, zigzag integers, little-endian doubles and field ids as deltas.
//!
//! ```text
//! message  82 | kind:3 bits, version:5 bits | seqid | name length | name
//! field    delta:4 bits, type:4 bits       or   0, type | zigzag id
//! list     count:4 bits, type:4 bits       or   15, type | count
//! map      count | key type:4 bits, value type:4 bits       or   00 if it is empty
//! ```

use tickwire::Result;

use super::format::{STOP, Sink, Spelling, TypeCodes};
use super::input::{Input, corrupt, non_negative};
use super::message::{check_name_length, unexpected_start};
use super::{MessageHeader, MessageKind, Protocol, Type};

pub(super) const PROTOCOL_ID: u8 = 0x82;
pub(super) const VERSION: u8 = 1;
pub(super) const VERSION_MASK: u8 = 0x1f;
const KIND_SHIFT: u8 = 5;
const TRUE: u8 = 1;
const FALSE: u8 = 2;
/// In a list's header: the count does not fit here, and follows.
const LONG_COUNT: u8 = 15;
const COLUMN: usize = 1;
static TYPES: TypeCodes = {
    let mut types = Type::by_code(COLUMN);
    types.0[FALSE as usize] = Some(Type::Bool);
    types
};

pub(super) enum Compact {}

impl Spelling for Compact {
    #[inline]
    fn least_size(ty: Type) -> usize {
        match ty {
            Type::Double => 8,
            Type::Uuid => 16,
            _ => 1,
        }
    }

    #[inline]
    fn read_message<'a>(input: &mut Input<'a>) -> Result<MessageHeader<'a>> {
        let start = input.rest;
        let [id, flags] = input.array()?;
        if id != PROTOCOL_ID || flags & VERSION_MASK != VERSION {
            return Err(unexpected_start(Protocol::Compact, start));
        }
        let kind = MessageKind::from_code(flags >> KIND_SHIFT)?;
        let seqid = read_varint::<32>(input)? as i32;
        let length = check_name_length(Self::read_length(input)?)?;
        Ok(MessageHeader { name: input.text(length)?, kind, seqid })
    }

    #[inline(always)]
    fn read_field(input: &mut Input<'_>, last: i16) -> Result<Option<(i16, Type)>> {
        let (delta, code) = match input.byte()? {
            STOP => return Ok(None),
            header => nibbles(header),
        };
        let ty = TYPES.get(code)?;
        let id = match delta {
            0 => read_long_id(input)?,
            _ => (last.checked_add(delta.into()))
                .ok_or_else(|| corrupt(format_args!("a field id is above {}", i16::MAX)))?,
        };
        if ty == Type::Bool {
            input.pending_bool = Some(code == TRUE);
        }
        Ok(Some((id, ty)))
    }

    #[inline(always)]
    fn read_list(input: &mut Input<'_>) -> Result<(Type, usize)> {
        let (count, code) = nibbles(input.byte()?);
        let count = if count == LONG_COUNT { Self::read_length(input)? } else { count.into() };
        Ok((TYPES.of_elements(code, count)?, count))
    }

    #[inline]
    fn read_map(input: &mut Input<'_>) -> Result<([Type; 2], usize)> {
        let count = Self::read_length(input)?;
        let (key, value) = nibbles(if count == 0 { 0 } else { input.byte()? });
        Ok(([TYPES.of_elements(key, count)?, TYPES.of_elements(value, count)?], count))
    }

    #[inline]
    fn read_length(input: &mut Input<'_>) -> Result<usize> {
        non_negative(read_varint::<32>(input)? as i32)
    }

    #[inline]
    fn read_bool(input: &mut Input<'_>) -> Result<bool> {
        if let Some(value) = input.pending_bool.take() {
            return Ok(value);
        }
        match input.byte()? {
            TRUE => Ok(true),
            // The specification long said 0, and some peers followed it.
            FALSE | 0 => Ok(false),
            other => Err(corrupt(format_args!("{other} is not a bool"))),
        }
    }

    #[inline]
    fn read_i16(input: &mut Input<'_>) -> Result<i16> {
        let value = Self::read_i32(input)?;
        value.try_into().map_err(|_| corrupt(format_args!("{value} does not fit an i16")))
    }

    #[inline]
    fn read_i32(input: &mut Input<'_>) -> Result<i32> {
        Ok(unzigzag(read_varint::<32>(input)?) as i32)
    }

    #[inline]
    fn read_i64(input: &mut Input<'_>) -> Result<i64> {
        read_varint::<64>(input).map(unzigzag)
    }

    #[inline]
    fn read_double(input: &mut Input<'_>) -> Result<f64> {
        input.array().map(f64::from_le_bytes)
    }

    #[inline]
    fn write_message(sink: &mut Sink, header: MessageHeader<'_>) {
        sink.bytes.extend_from_slice(&[PROTOCOL_ID, (header.kind as u8) << KIND_SHIFT | VERSION]);
        write_varint(sink, header.seqid.cast_unsigned().into());
        Self::write_length(sink, header.name.len());
        sink.bytes.extend_from_slice(header.name.as_bytes());
    }

    #[inline]
    fn write_field(sink: &mut Sink, id: i16, ty: Type, last: i16) {
        if ty == Type::Bool {
            sink.bool_header = Some(sink.bytes.len());
        }
        match i32::from(id) - i32::from(last) {
            delta @ 1..=15 => sink.bytes.push((delta as u8) << 4 | ty.code(COLUMN)),
            _ => {
                sink.bytes.push(ty.code(COLUMN));
                Self::write_i16(sink, id);
            }
        }
    }

    #[inline]
    fn write_list(sink: &mut Sink, element: Type, count: usize) {
        let short = count.min(LONG_COUNT.into()) as u8;
        sink.bytes.push(short << 4 | element.code(COLUMN));
        if short == LONG_COUNT {
            Self::write_length(sink, count);
        }
    }

    #[inline]
    fn write_map(sink: &mut Sink, [key, value]: [Type; 2], count: usize) {
        Self::write_length(sink, count);
        if count > 0 {
            sink.bytes.push(key.code(COLUMN) << 4 | value.code(COLUMN));
        }
    }

    #[inline]
    fn write_length(sink: &mut Sink, length: usize) {
        write_varint(sink, length as u64);
    }

    #[inline]
    fn write_bool(sink: &mut Sink, value: bool) {
        let code = if value { TRUE } else { FALSE };
        match sink.bool_header.take() {
            Some(at) => sink.bytes[at] = sink.bytes[at] & 0xf0 | code,
            None => sink.bytes.push(code),
        }
    }

    #[inline]
    fn write_i16(sink: &mut Sink, value: i16) {
        Self::write_i64(sink, value.into());
    }

    #[inline]
    fn write_i32(sink: &mut Sink, value: i32) {
        Self::write_i64(sink, value.into());
    }

    #[inline]
    fn write_i64(sink: &mut Sink, value: i64) {
        write_varint(sink, (value << 1 ^ value >> 63).cast_unsigned());
    }

    #[inline]
    fn write_double(sink: &mut Sink, value: f64) {
        sink.bytes.extend_from_slice(&value.to_le_bytes());
    }
}

/// Out of line, so that the common header costs each struct little code.
#[inline(never)]
fn read_long_id(input: &mut Input<'_>) -> Result<i16> {
    Compact::read_i16(input)
}

#[inline]
fn nibbles(byte: u8) -> (u8, u8) {
    (byte >> 4, byte & 0x0f)
}

#[inline]
fn unzigzag(value: u64) -> i64 {
    (value >> 1).cast_signed() ^ -(value & 1).cast_signed()
}

#[inline]
fn read_varint<const BITS: usize>(input: &mut Input<'_>) -> Result<u64> {
    match input.rest {
        [byte @ ..0x80, rest @ ..] => {
            input.rest = rest;
            Ok((*byte).into())
        }
        _ => read_long_varint::<BITS>(input),
    }
}

fn read_long_varint<const BITS: usize>(input: &mut Input<'_>) -> Result<u64> {
    let last = BITS / 7;
    let mut value = 0;
    for index in 0..=last {
        let Some(&byte) = input.rest.get(index) else { return Err(input.truncated(index + 1)) };
        if index == last && byte >> (BITS % 7) != 0 {
            break;
        }
        value |= u64::from(byte & 0x7f) << (7 * index);
        if byte < 0x80 {
            input.rest = &input.rest[index + 1..];
            return Ok(value);
        }
    }
    Err(corrupt(format_args!("a varint is longer than {BITS} bits")))
}

#[inline]
fn write_varint(sink: &mut Sink, mut value: u64) {
    while value >= 0x80 {
        sink.bytes.push(value as u8 | 0x80);
        value >>= 7;
    }
    sink.bytes.push(value as u8);
}

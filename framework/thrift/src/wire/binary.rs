//! The binary protocol: big-endian numbers of fixed width.
//!
//! ```text
//! message  80 01 00 kind | name length:4 | name | seqid:4      (strict, written and read)
//!          name length:4 | name | kind | seqid:4               (old, only read)
//! field    type | id:2        list  type | count:4        map  key type | value type | count:4
//! ```

use tickwire::Result;

use super::format::{STOP, Sink, Spelling, TypeCodes};
use super::input::{Input, non_negative};
use super::message::{check_name_length, unexpected_start};
use super::{MessageHeader, MessageKind, Protocol, Type};

pub(super) const VERSION: [u8; 2] = [0x80, 0x01];
const COLUMN: usize = 0;
static TYPES: TypeCodes = Type::by_code(COLUMN);

pub(super) enum Binary {}

impl Spelling for Binary {
    #[inline]
    fn least_size(ty: Type) -> usize {
        match ty {
            Type::Bool | Type::I8 | Type::Struct => 1,
            Type::I16 => 2,
            Type::I32 | Type::String => 4,
            Type::List | Type::Set => 5,
            Type::Map => 6,
            Type::I64 | Type::Double => 8,
            Type::Uuid => 16,
        }
    }

    #[inline]
    fn read_message<'a>(input: &mut Input<'a>) -> Result<MessageHeader<'a>> {
        let start = input.rest;
        let (name, kind) = match input.array()? {
            [first, second, _, kind] if [first, second] == VERSION => {
                let length = check_name_length(Self::read_length(input)?)?;
                (input.text(length)?, kind)
            }
            // A frame's length passes for an old header's, but no UTF-8 name opens as a message does.
            length @ [0, 0, ..] if !matches!(input.rest, [0x80 | 0x82, ..]) => {
                (input.text(u32::from_be_bytes(length) as usize)?, input.byte()?)
            }
            _ => return Err(unexpected_start(Protocol::Binary, start)),
        };
        Ok(MessageHeader {
            name,
            kind: MessageKind::from_code(kind)?,
            seqid: Self::read_i32(input)?,
        })
    }

    #[inline(always)]
    fn read_field(input: &mut Input<'_>, _last: i16) -> Result<Option<(i16, Type)>> {
        match input.byte()? {
            STOP => Ok(None),
            code => {
                let ty = TYPES.get(code)?;
                Ok(Some((Self::read_i16(input)?, ty)))
            }
        }
    }

    #[inline(always)]
    fn read_list(input: &mut Input<'_>) -> Result<(Type, usize)> {
        let (code, count) = (input.byte()?, Self::read_length(input)?);
        Ok((TYPES.of_elements(code, count)?, count))
    }

    #[inline]
    fn read_map(input: &mut Input<'_>) -> Result<([Type; 2], usize)> {
        let ([key, value], count) = (input.array()?, Self::read_length(input)?);
        Ok(([TYPES.of_elements(key, count)?, TYPES.of_elements(value, count)?], count))
    }

    #[inline]
    fn read_length(input: &mut Input<'_>) -> Result<usize> {
        non_negative(Self::read_i32(input)?)
    }

    #[inline]
    fn read_bool(input: &mut Input<'_>) -> Result<bool> {
        Ok(input.byte()? != 0)
    }

    #[inline]
    fn read_i16(input: &mut Input<'_>) -> Result<i16> {
        input.array().map(i16::from_be_bytes)
    }

    #[inline]
    fn read_i32(input: &mut Input<'_>) -> Result<i32> {
        input.array().map(i32::from_be_bytes)
    }

    #[inline]
    fn read_i64(input: &mut Input<'_>) -> Result<i64> {
        input.array().map(i64::from_be_bytes)
    }

    #[inline]
    fn read_double(input: &mut Input<'_>) -> Result<f64> {
        input.array().map(f64::from_be_bytes)
    }

    #[inline]
    fn write_message(sink: &mut Sink, header: MessageHeader<'_>) {
        sink.bytes.extend_from_slice(&[VERSION[0], VERSION[1], 0, header.kind as u8]);
        Self::write_length(sink, header.name.len());
        sink.bytes.extend_from_slice(header.name.as_bytes());
        Self::write_i32(sink, header.seqid);
    }

    #[inline]
    fn write_field(sink: &mut Sink, id: i16, ty: Type, _last: i16) {
        let [high, low] = id.to_be_bytes();
        sink.bytes.extend_from_slice(&[ty.code(COLUMN), high, low]);
    }

    #[inline]
    fn write_list(sink: &mut Sink, element: Type, count: usize) {
        sink.bytes.push(element.code(COLUMN));
        Self::write_length(sink, count);
    }

    #[inline]
    fn write_map(sink: &mut Sink, [key, value]: [Type; 2], count: usize) {
        sink.bytes.extend_from_slice(&[key.code(COLUMN), value.code(COLUMN)]);
        Self::write_length(sink, count);
    }

    #[inline]
    fn write_length(sink: &mut Sink, length: usize) {
        Self::write_i32(sink, length as i32);
    }

    #[inline]
    fn write_bool(sink: &mut Sink, value: bool) {
        sink.bytes.push(value.into());
    }

    #[inline]
    fn write_i16(sink: &mut Sink, value: i16) {
        sink.bytes.extend_from_slice(&value.to_be_bytes());
    }

    #[inline]
    fn write_i32(sink: &mut Sink, value: i32) {
        sink.bytes.extend_from_slice(&value.to_be_bytes());
    }

    #[inline]
    fn write_i64(sink: &mut Sink, value: i64) {
        sink.bytes.extend_from_slice(&value.to_be_bytes());
    }

    #[inline]
    fn write_double(sink: &mut Sink, value: f64) {
        sink.bytes.extend_from_slice(&value.to_be_bytes());
    }
}

//! What a protocol supplies: the spelling of each header and scalar. Limits, nesting and skipping
//! are written once, above this.

use std::fmt;

use tickwire::Result;

use super::MessageHeader;
use super::input::{Input, corrupt};

/// The type of a value, as far as the wire tells.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Type {
    /// `bool`.
    Bool,
    /// `i8` or `byte`.
    I8,
    /// `i16`.
    I16,
    /// `i32`, or an enum.
    I32,
    /// `i64`.
    I64,
    /// `double`.
    Double,
    /// `string` or `binary`.
    String,
    /// A `list`.
    List,
    /// A `set`.
    Set,
    /// A `map`.
    Map,
    /// A struct, union or exception.
    Struct,
    /// `uuid`.
    Uuid,
}

impl Type {
    /// Each type with its name and its codes in the binary and the compact protocol.
    const TABLE: [(Self, &str, [u8; 2]); 12] = [
        (Self::Bool, "bool", [2, 1]),
        (Self::I8, "i8", [3, 3]),
        (Self::I16, "i16", [6, 4]),
        (Self::I32, "i32", [8, 5]),
        (Self::I64, "i64", [10, 6]),
        (Self::Double, "double", [4, 7]),
        (Self::String, "string", [11, 8]),
        (Self::List, "list", [15, 9]),
        (Self::Set, "set", [14, 10]),
        (Self::Map, "map", [13, 11]),
        (Self::Struct, "struct", [12, 12]),
        (Self::Uuid, "uuid", [16, 13]),
    ];

    #[inline]
    pub(super) const fn code(self, column: usize) -> u8 {
        Self::TABLE[self as usize].2[column]
    }

    pub(super) const fn by_code(column: usize) -> TypeCodes {
        let (mut types, mut row) = ([None; 17], 0);
        while row < Self::TABLE.len() {
            let ty = Self::TABLE[row].0;
            types[ty.code(column) as usize] = Some(ty);
            row += 1;
        }
        TypeCodes(types)
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(Self::TABLE[*self as usize].1)
    }
}

/// One protocol's types, indexed by code.
pub(super) struct TypeCodes(pub(super) [Option<Type>; 17]);

impl TypeCodes {
    #[inline]
    pub(super) fn get(&self, code: u8) -> Result<Type> {
        let known = self.0.get(usize::from(code)).copied().flatten();
        known.ok_or_else(|| corrupt(format_args!("{code} is not the code of a Thrift type")))
    }

    /// The type of `count` elements. Peers write anything at all for an empty container's.
    #[inline]
    pub(super) fn of_elements(&self, code: u8, count: usize) -> Result<Type> {
        if count == 0 { Ok(self.get_or_any(code)) } else { self.get(code) }
    }

    fn get_or_any(&self, code: u8) -> Type {
        self.0.get(usize::from(code)).copied().flatten().unwrap_or(Type::I8)
    }
}

/// The bytes written so far.
#[derive(Debug)]
pub struct Sink {
    pub(super) bytes: Vec<u8>,
    /// Where the compact header of a bool field is, until its value comes.
    pub(super) bool_header: Option<usize>,
}

/// A protocol as a type, so that each value's codec is compiled for it. It cannot be implemented
/// outside this crate; [`Protocol`](super::Protocol) chooses one at run time.
pub trait Format: Spelling {}

impl<F: Spelling> Format for F {}

/// The methods of [`Format`], out of users' reach. Lengths that are written fit an `i32`.
pub trait Spelling: 'static {
    /// The fewest bytes that an element of this type takes.
    fn least_size(ty: Type) -> usize;

    fn read_message<'a>(input: &mut Input<'a>) -> Result<MessageHeader<'a>>;
    /// The id and type of the field after the one with id `last`, or `None` at the struct's end.
    fn read_field(input: &mut Input<'_>, last: i16) -> Result<Option<(i16, Type)>>;
    fn read_list(input: &mut Input<'_>) -> Result<(Type, usize)>;
    fn read_map(input: &mut Input<'_>) -> Result<([Type; 2], usize)>;
    fn read_length(input: &mut Input<'_>) -> Result<usize>;
    fn read_bool(input: &mut Input<'_>) -> Result<bool>;
    fn read_i16(input: &mut Input<'_>) -> Result<i16>;
    fn read_i32(input: &mut Input<'_>) -> Result<i32>;
    fn read_i64(input: &mut Input<'_>) -> Result<i64>;
    fn read_double(input: &mut Input<'_>) -> Result<f64>;

    fn write_message(sink: &mut Sink, header: MessageHeader<'_>);
    fn write_field(sink: &mut Sink, id: i16, ty: Type, last: i16);
    fn write_list(sink: &mut Sink, element: Type, count: usize);
    fn write_map(sink: &mut Sink, entry: [Type; 2], count: usize);
    fn write_length(sink: &mut Sink, length: usize);
    fn write_bool(sink: &mut Sink, value: bool);
    fn write_i16(sink: &mut Sink, value: i16);
    fn write_i32(sink: &mut Sink, value: i32);
    fn write_i64(sink: &mut Sink, value: i64);
    fn write_double(sink: &mut Sink, value: f64);
}

/// The byte that ends a struct in both protocols.
pub(super) const STOP: u8 = 0;

//! A Thrift value of any shape, which Apache's `thrift` crate writes. It is the tests' second
//! opinion on the bytes, and their way to send what no generated type would.

use proptest::collection::vec;
use proptest::prelude::*;
use thrift::protocol::{
    TBinaryOutputProtocol, TCompactOutputProtocol, TFieldIdentifier, TListIdentifier,
    TMapIdentifier, TOutputProtocol, TSetIdentifier, TStructIdentifier, TType,
};
use tickwire_thrift::wire::{Protocol, Uuid};

#[derive(Clone, Debug)]
pub(crate) enum Tree {
    Bool(bool),
    I8(i8),
    I16(i16),
    I32(i32),
    I64(i64),
    Double(f64),
    Bytes(Vec<u8>),
    Uuid(Uuid),
    List(TType, Vec<Tree>),
    Set(TType, Vec<Tree>),
    Map([TType; 2], Vec<[Tree; 2]>),
    Struct(Vec<(i16, Tree)>),
}

/// What `write` makes Apache's crate write.
pub(crate) fn apache_bytes(
    protocol: Protocol,
    write: impl FnOnce(&mut dyn TOutputProtocol) -> thrift::Result<()>,
) -> Vec<u8> {
    let mut bytes = Vec::new();
    match protocol {
        Protocol::Binary => write(&mut TBinaryOutputProtocol::new(&mut bytes, true)).unwrap(),
        Protocol::Compact => write(&mut TCompactOutputProtocol::new(&mut bytes)).unwrap(),
    }
    bytes
}

impl Tree {
    pub(crate) fn text(text: &str) -> Self {
        Self::Bytes(text.into())
    }

    /// A byte inside `depth` lists.
    pub(crate) fn nested(depth: usize) -> Self {
        (0..depth).fold(Self::I8(0), |inner, _| Self::List(inner.ty(), vec![inner]))
    }

    pub(crate) fn bytes(&self, protocol: Protocol) -> Vec<u8> {
        apache_bytes(protocol, |out| self.write(out))
    }

    pub(crate) fn write(&self, out: &mut dyn TOutputProtocol) -> thrift::Result<()> {
        match self {
            Self::Bool(value) => out.write_bool(*value),
            Self::I8(value) => out.write_i8(*value),
            Self::I16(value) => out.write_i16(*value),
            Self::I32(value) => out.write_i32(*value),
            Self::I64(value) => out.write_i64(*value),
            Self::Double(value) => out.write_double(*value),
            Self::Bytes(value) => out.write_bytes(value),
            Self::Uuid(value) => out.write_uuid(value),
            Self::List(ty, items) => {
                out.write_list_begin(&TListIdentifier::new(*ty, items.len() as i32))?;
                items.iter().try_for_each(|item| item.write(out))
            }
            Self::Set(ty, items) => {
                out.write_set_begin(&TSetIdentifier::new(*ty, items.len() as i32))?;
                items.iter().try_for_each(|item| item.write(out))
            }
            Self::Map([key, value], entries) => {
                out.write_map_begin(&TMapIdentifier::new(*key, *value, entries.len() as i32))?;
                entries.iter().flatten().try_for_each(|part| part.write(out))
            }
            Self::Struct(fields) => {
                out.write_struct_begin(&TStructIdentifier::new(""))?;
                for (id, value) in fields {
                    out.write_field_begin(&TFieldIdentifier::new("", value.ty(), *id))?;
                    value.write(out)?;
                    out.write_field_end()?;
                }
                out.write_field_stop()?;
                out.write_struct_end()
            }
        }
    }

    fn ty(&self) -> TType {
        match self {
            Self::Bool(_) => TType::Bool,
            Self::I8(_) => TType::I08,
            Self::I16(_) => TType::I16,
            Self::I32(_) => TType::I32,
            Self::I64(_) => TType::I64,
            Self::Double(_) => TType::Double,
            Self::Bytes(_) => TType::String,
            Self::Uuid(_) => TType::Uuid,
            Self::List(..) => TType::List,
            Self::Set(..) => TType::Set,
            Self::Map(..) => TType::Map,
            Self::Struct(_) => TType::Struct,
        }
    }
}

/// Integers of every length as a varint, the extremes included.
pub(crate) fn integer() -> impl Strategy<Value = i64> {
    let any_length = (any::<i64>(), 0..64).prop_map(|(bits, shift)| bits >> shift);
    let extremes = [i64::MIN, i64::MAX, i32::MIN.into(), i32::MAX.into(), i16::MIN.into()];
    prop_oneof![4 => any_length, 1 => prop::sample::select(extremes.to_vec())]
}

pub(crate) fn any_tree() -> impl Strategy<Value = Tree> {
    let scalar = prop_oneof![
        any::<bool>().prop_map(Tree::Bool),
        any::<i8>().prop_map(Tree::I8),
        integer().prop_map(|value| Tree::I16(value as i16)),
        integer().prop_map(|value| Tree::I32(value as i32)),
        integer().prop_map(Tree::I64),
        any::<f64>().prop_map(Tree::Double),
        vec(any::<u8>(), 0..20).prop_map(Tree::Bytes),
        any::<u128>().prop_map(|bits| Tree::Uuid(Uuid::from_u128(bits))),
    ];
    scalar.prop_recursive(3, 24, 4, |inner| {
        let count = || prop_oneof![4 => 0..3usize, 1 => 14..17usize];
        prop_oneof![
            (inner.clone(), count())
                .prop_map(|(item, count)| Tree::List(item.ty(), vec![item; count])),
            (inner.clone(), count())
                .prop_map(|(item, count)| Tree::Set(item.ty(), vec![item; count])),
            ([inner.clone(), inner.clone()], 1..3usize).prop_map(|(entry, count)| Tree::Map(
                entry.each_ref().map(Tree::ty),
                vec![entry; count]
            )),
            // Ids are even, since a step of 15 is the one that Apache's crate does not shorten.
            vec(((-4..20i16).prop_map(|half| 2 * half), inner), 0..5).prop_map(Tree::Struct),
        ]
    })
}

//! The traits of a Thrift value, and the standard types that have them.

use std::collections::{BTreeMap, BTreeSet};

use tickwire::Result;
use tickwire::bytes::Bytes;
use uuid::Uuid;

use super::{Double, Format, Reader, Type, Writer};

/// A value that can be written. Borrowed forms (`str`, `[u8]`, slices) write as their owners do.
pub trait Encode {
    /// Its type on the wire.
    const TYPE: Type;

    /// Writes it. To get bytes, call [`Protocol::encode`](super::Protocol::encode).
    fn encode<F: Format>(&self, writer: &mut Writer<F>);
}

/// A value that can be read.
pub trait Decode: Encode + Sized {
    /// Reads one. To start from bytes, call [`Protocol::decode`](super::Protocol::decode).
    fn decode<F: Format>(reader: &mut Reader<'_, F>) -> Result<Self>;

    /// Reads one to wherever `put` stores it.
    #[doc(hidden)]
    #[inline]
    fn decode_to<'a, F: Format>(
        reader: &mut Reader<'_, F>,
        put: impl FnOnce(Self) -> &'a mut Self,
    ) -> Result<()>
    where
        Self: 'a,
    {
        put(Self::decode(reader)?);
        Ok(())
    }
}

/// A struct or union, which is [`Decode`] by way of this. It is read where it will stay, so that a
/// level of nesting takes little of the stack however large the struct is.
pub trait DecodeFields: Encode + Default {
    /// Reads the fields into `self`, which is at its default.
    fn decode_fields<F: Format>(&mut self, reader: &mut Reader<'_, F>) -> Result<()>;
}

impl<T: DecodeFields> Decode for T {
    #[inline]
    fn decode<F: Format>(reader: &mut Reader<'_, F>) -> Result<Self> {
        let mut value = Self::default();
        value.decode_fields(reader)?;
        Ok(value)
    }

    #[inline]
    fn decode_to<'a, F: Format>(
        reader: &mut Reader<'_, F>,
        put: impl FnOnce(Self) -> &'a mut Self,
    ) -> Result<()>
    where
        Self: 'a,
    {
        put_default(put).decode_fields(reader)
    }
}

/// A function of its own, so that the temporary is off the stack before the fields are read.
#[inline]
fn put_default<'a, T: Default>(put: impl FnOnce(T) -> &'a mut T) -> &'a mut T {
    put(T::default())
}

macro_rules! scalars {
    ($($rust:ty: $ty:ident, $read:ident, $write:ident;)*) => {$(
        impl Encode for $rust {
            const TYPE: Type = Type::$ty;

            #[inline]
            fn encode<F: Format>(&self, writer: &mut Writer<F>) {
                F::$write(&mut writer.sink, (*self).into());
            }
        }

        impl Decode for $rust {
            #[inline]
            fn decode<F: Format>(reader: &mut Reader<'_, F>) -> Result<Self> {
                F::$read(&mut reader.input).map(Self::from)
            }
        }
    )*};
}

scalars! {
    bool: Bool, read_bool, write_bool;
    i16: I16, read_i16, write_i16;
    i32: I32, read_i32, write_i32;
    i64: I64, read_i64, write_i64;
    f64: Double, read_double, write_double;
    Double: Double, read_double, write_double;
}

impl Encode for i8 {
    const TYPE: Type = Type::I8;

    #[inline]
    fn encode<F: Format>(&self, writer: &mut Writer<F>) {
        writer.sink.bytes.push(self.cast_unsigned());
    }
}

impl Decode for i8 {
    #[inline]
    fn decode<F: Format>(reader: &mut Reader<'_, F>) -> Result<Self> {
        reader.input.byte().map(u8::cast_signed)
    }
}

impl Encode for Uuid {
    const TYPE: Type = Type::Uuid;

    #[inline]
    fn encode<F: Format>(&self, writer: &mut Writer<F>) {
        writer.sink.bytes.extend_from_slice(self.as_bytes());
    }
}

impl Decode for Uuid {
    #[inline]
    fn decode<F: Format>(reader: &mut Reader<'_, F>) -> Result<Self> {
        reader.input.array().map(Self::from_bytes)
    }
}

macro_rules! byte_strings {
    ($($rust:ty),*) => {$(
        impl Encode for $rust {
            const TYPE: Type = Type::String;

            #[inline]
            fn encode<F: Format>(&self, writer: &mut Writer<F>) {
                writer.binary(self.as_ref());
            }
        }
    )*};
}

byte_strings!(str, String, [u8], Bytes);

impl Decode for String {
    #[inline(always)]
    fn decode<F: Format>(reader: &mut Reader<'_, F>) -> Result<Self> {
        let length = F::read_length(&mut reader.input)?;
        reader.input.text(length).map(Self::from)
    }
}

impl Decode for Bytes {
    #[inline]
    fn decode<F: Format>(reader: &mut Reader<'_, F>) -> Result<Self> {
        reader.binary()
    }
}

macro_rules! pointers {
    ($($rust:ty),*) => {$(
        impl<T: Encode + ?Sized> Encode for $rust {
            const TYPE: Type = T::TYPE;

            #[inline]
            fn encode<F: Format>(&self, writer: &mut Writer<F>) {
                T::encode(self, writer);
            }
        }
    )*};
}

pointers!(&T, Box<T>);

impl<T: DecodeFields> DecodeFields for Box<T> {
    fn decode_fields<F: Format>(&mut self, reader: &mut Reader<'_, F>) -> Result<()> {
        reader.charge(size_of::<T>())?;
        T::decode_fields(self, reader)
    }
}

macro_rules! sequences {
    ($($rust:ty: $ty:ident),*) => {$(
        impl<T: Encode> Encode for $rust {
            const TYPE: Type = Type::$ty;

            fn encode<F: Format>(&self, writer: &mut Writer<F>) {
                writer.nested(|writer| {
                    F::write_list(&mut writer.sink, T::TYPE, self.len());
                    self.iter().for_each(|element| element.encode(writer));
                });
            }
        }
    )*};
}

sequences!([T]: List, Vec<T>: List, BTreeSet<T>: Set);

impl<T: Decode> Decode for Vec<T> {
    fn decode<F: Format>(reader: &mut Reader<'_, F>) -> Result<Self> {
        let count = reader.enter_list(T::TYPE)?;
        elements(reader, count).inspect(|_| reader.leave())
    }
}

#[inline]
fn elements<T: Decode, F: Format>(reader: &mut Reader<'_, F>, count: usize) -> Result<Vec<T>> {
    reader.charge(count.saturating_mul(size_of::<T>()))?;
    let mut list = Vec::with_capacity(count);
    for _ in 0..count {
        // Knowing this, the optimiser builds the element in the list, not on the stack first.
        assert!(list.len() < list.capacity());
        T::decode_to(reader, |element| list.push_mut(element))?;
    }
    Ok(list)
}

impl<T: Decode + Ord> Decode for BTreeSet<T> {
    fn decode<F: Format>(reader: &mut Reader<'_, F>) -> Result<Self> {
        let count = reader.enter_list(T::TYPE)?;
        reader.charge(tree_size::<T>(count))?;
        let elements = elements(reader, count)?;
        reader.leave();
        Ok(Self::from_iter(elements))
    }
}

impl<K: Encode, V: Encode> Encode for BTreeMap<K, V> {
    const TYPE: Type = Type::Map;

    fn encode<F: Format>(&self, writer: &mut Writer<F>) {
        writer.nested(|writer| {
            F::write_map(&mut writer.sink, [K::TYPE, V::TYPE], self.len());
            for (key, value) in self {
                key.encode(writer);
                value.encode(writer);
            }
        });
    }
}

impl<K: Decode + Ord, V: Decode> Decode for BTreeMap<K, V> {
    fn decode<F: Format>(reader: &mut Reader<'_, F>) -> Result<Self> {
        let count = reader.enter_map([K::TYPE, V::TYPE])?;
        reader.charge(tree_size::<(K, V)>(count))?;
        let mut map = Self::new();
        for _ in 0..count {
            let key = K::decode(reader)?;
            V::decode_to(reader, |value| map.entry(key).insert_entry(value).into_mut())?;
        }
        reader.leave();
        Ok(map)
    }
}

/// About the most that a B-tree of `count` entries takes. Each of std's nodes has room for 11, and
/// all but the root hold at least 5.
fn tree_size<T>(count: usize) -> usize {
    let nodes = if count <= 11 { count.min(1) } else { count / 5 + 1 };
    nodes.saturating_mul(11 * size_of::<T>() + 32)
}

//! A union's field that the IDL does not have, kept so that it can be passed on.

use tickwire::Result;

use super::binary::Binary;
use super::input::corrupt;
use super::{Decode, Encode, FieldWriter, Format, Limits, Reader, Type, Uuid, Writer};

/// What a union holds when a newer peer has set a field that this program does not know, or has set
/// none. Encoding it, in either protocol, writes what was read.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct UnrecognizedField(Option<Box<Kept>>);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Kept {
    id: i16,
    ty: Type,
    /// The value in the binary protocol.
    value: Vec<u8>,
}

impl UnrecognizedField {
    /// The field's id, or `None` if the union was empty.
    pub fn id(&self) -> Option<i16> {
        self.0.as_ref().map(|kept| kept.id)
    }
}

impl<F: Format> Reader<'_, F> {
    /// Reads a union. `variant` is [`read_struct`](Self::read_struct)'s `field`, but reads nothing
    /// and returns `None` if it does not know the field. Two known fields are an error.
    pub fn read_union<T>(
        &mut self,
        name: &str,
        names: &[(i16, &str)],
        unrecognized: fn(UnrecognizedField) -> T,
        mut variant: impl FnMut(&mut Self, i16, Type) -> Option<Result<T>>,
    ) -> Result<T> {
        let (mut known, mut kept) = (None, None);
        self.read_struct(name, names, |reader, id, ty| {
            match variant(reader, id, ty).transpose()? {
                Some(_) if known.is_some() => {
                    return Err(corrupt(format_args!("a union has more than one field set")));
                }
                Some(value) => known = Some(value),
                None if known.is_some() || kept.is_some() => reader.skip(ty)?,
                None => kept = Some(reader.keep(id, ty)?),
            }
            Ok(())
        })?;
        Ok(known.unwrap_or_else(|| unrecognized(UnrecognizedField(kept))))
    }

    /// Reads a union's field and wraps it, if `ty` is the type that `T` has.
    #[inline]
    pub fn variant<T: Decode, U>(&mut self, ty: Type, wrap: fn(T) -> U) -> Option<Result<U>> {
        (ty == T::TYPE).then(|| T::decode(self).map(wrap))
    }

    fn keep(&mut self, id: i16, ty: Type) -> Result<Box<Kept>> {
        let mut writer = Writer::<Binary>::new(Vec::new(), usize::MAX);
        copy(ty, self, &mut writer)?;
        let value = writer.sink.bytes;
        self.charge(size_of::<Kept>() + value.capacity())?;
        Ok(Box::new(Kept { id, ty, value }))
    }
}

impl<F: Format> FieldWriter<'_, F> {
    /// Writes the field that `field` has kept, if any.
    pub fn unrecognized(&mut self, field: &UnrecognizedField) {
        if let Some(Kept { id, ty, value }) = field.0.as_deref() {
            let limits = Limits { max_depth: usize::MAX, ..Limits::DEFAULT };
            let mut reader = Reader::<Binary>::new(value, None, &limits);
            let writer = self.header(*id, *ty);
            // `keep` wrote these bytes, so they read badly only once the writer has left some out.
            let copied = copy(*ty, &mut reader, writer);
            debug_assert!(copied.is_ok() || writer.too_deep);
        }
    }
}

/// Writes a value of any type as it reads it.
fn copy<R: Format, W: Format>(
    ty: Type,
    from: &mut Reader<'_, R>,
    to: &mut Writer<W>,
) -> Result<()> {
    let mut outcome = Ok(());
    match ty {
        Type::Bool => bool::decode(from)?.encode(to),
        Type::I8 => i8::decode(from)?.encode(to),
        Type::I16 => i16::decode(from)?.encode(to),
        Type::I32 => i32::decode(from)?.encode(to),
        Type::I64 => i64::decode(from)?.encode(to),
        Type::Double => f64::decode(from)?.encode(to),
        Type::Uuid => Uuid::decode(from)?.encode(to),
        Type::String => {
            let length = R::read_length(&mut from.input)?;
            to.binary(from.input.take(length)?);
        }
        Type::List | Type::Set => {
            let (element, count) = R::read_list(&mut from.input)?;
            W::write_list(&mut to.sink, element, count);
            copy_elements(&[element], count, from, to)?;
        }
        Type::Map => {
            let (entry, count) = R::read_map(&mut from.input)?;
            W::write_map(&mut to.sink, entry, count);
            copy_elements(&entry, count, from, to)?;
        }
        Type::Struct => to.write_struct(|fields| {
            outcome = from.read_struct("an unknown struct", &[], |from, id, ty| {
                copy(ty, from, fields.header(id, ty))
            });
        }),
    }
    outcome
}

fn copy_elements<R: Format, W: Format>(
    types: &[Type],
    count: usize,
    from: &mut Reader<'_, R>,
    to: &mut Writer<W>,
) -> Result<()> {
    let mut outcome = Ok(());
    from.enter()?;
    to.nested(|to| outcome = (0..count).flat_map(|_| types).try_for_each(|ty| copy(*ty, from, to)));
    from.leave();
    outcome
}

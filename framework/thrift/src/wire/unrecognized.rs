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
    /// Reads a union into `slot`. `variant` is given each field's id and type. It calls
    /// [`variant`](Self::variant) if it knows the id, and else returns false. Two fields that it
    /// reads are an error.
    #[inline]
    pub fn read_union<U>(
        &mut self,
        (name, names): (&str, &[(i16, &str)]),
        (slot, unrecognized): (&mut U, impl FnOnce(UnrecognizedField) -> U),
        variant: impl Fn(&mut Self, &mut U, i16, Type) -> Result<bool>,
    ) -> Result<()> {
        let (mut known, mut kept) = (false, None);
        self.read_struct(name, names, |reader, id, ty| {
            match variant(reader, slot, id, ty)? {
                true if known => return Err(corrupt(format_args!("a union has a second field"))),
                true => known = true,
                false if known || kept.is_some() => reader.skip(ty)?,
                false => kept = Some(reader.keep(id, ty)?),
            }
            Ok(())
        })?;
        if !known {
            *slot = unrecognized(UnrecognizedField(kept));
        }
        Ok(())
    }

    /// Reads a union's field if `ty` is the type that `T` has, and returns whether it did. `wrap`
    /// makes the variant, and `unwrap` finds the value in it.
    #[inline]
    pub fn variant<T: Decode, U>(
        &mut self,
        ty: Type,
        slot: &mut U,
        wrap: impl FnOnce(T) -> U,
        unwrap: impl FnOnce(&mut U) -> Option<&mut T>,
    ) -> Result<bool> {
        if ty != T::TYPE {
            return Ok(false);
        }
        let put = |value| {
            *slot = wrap(value);
            unwrap(slot).expect("`unwrap` undoes `wrap`")
        };
        T::decode_to(self, put).map(|()| true)
    }

    #[cold]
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
            // `keep` wrote these bytes, so only the writer can fail, and it remembers that.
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
    if to.too_deep { Err(from.limits.too_deep()) } else { outcome }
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

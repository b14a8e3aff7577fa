//! The bodies of calls and replies, for generated code.
//!
//! They are built from a few generic types, so that an IDL's functions need no structs of their
//! own, and functions of one signature share their machine code.

use std::convert::Infallible;

use crate::error::Exception;
use crate::wire::{
    ApplicationErrorKind, Decode, Encode, FieldWriter, Format, Reader, Type, Writer,
};
use crate::{Error, Result};

/// The argument with this id, if it is there, and the arguments after it. `()` ends the list.
#[derive(Debug)]
pub struct Argument<const ID: i16, T, Rest>(pub Option<T>, pub Rest);

/// A list of arguments to send.
pub trait WriteArguments {
    fn write<F: Format>(&self, fields: &mut FieldWriter<'_, F>);
}

/// A list of arguments to receive.
pub trait ReadArguments: WriteArguments {
    const ABSENT: Self;

    fn read<F: Format>(&mut self, from: &mut Reader<'_, F>, id: i16, ty: Type) -> Read;
}

/// What a function returns: a value, or `()` for `void`.
pub trait Returns: Sized {
    /// What a reply with no field means.
    const VOID: Option<Self>;

    fn write<F: Format>(&self, fields: &mut FieldWriter<'_, F>);

    fn read<F: Format>(from: &mut Reader<'_, F>, ty: Type, slot: &mut Option<Self>) -> Read;
}

/// What a function throws: nothing, one exception with the id `ID`, or an enum that knows its ids.
pub trait Throws<const ID: i16>: Sized {
    fn write<F: Format>(&self, fields: &mut FieldWriter<'_, F>);

    fn read<F: Format>(
        from: &mut Reader<'_, F>,
        id: i16,
        ty: Type,
        slot: &mut Option<Self>,
    ) -> Read;
}

pub type Read = tickwire::Result<()>;

/// The body of a call.
pub(crate) struct Arguments<A>(pub(crate) A);

/// The body of a reply. The result is field 0, and no exception has that id.
pub(crate) struct Answer<const ID: i16, T, E> {
    pub(crate) returned: Option<T>,
    pub(crate) thrown: Option<E>,
}

/// The error for a required argument that never came.
#[cold]
pub fn missing_argument<E>(id: i16, name: &str) -> Error<E> {
    let message = format_args!("the required argument {id} ({name}) is missing");
    Error::application(ApplicationErrorKind::ProtocolError, message)
}

impl WriteArguments for () {
    fn write<F: Format>(&self, _: &mut FieldWriter<'_, F>) {}
}

impl ReadArguments for () {
    const ABSENT: Self = ();

    fn read<F: Format>(&mut self, from: &mut Reader<'_, F>, _: i16, ty: Type) -> Read {
        from.skip(ty)
    }
}

impl<const ID: i16, T: Encode, Rest: WriteArguments> WriteArguments for Argument<ID, T, Rest> {
    fn write<F: Format>(&self, fields: &mut FieldWriter<'_, F>) {
        fields.optional(ID, &self.0);
        self.1.write(fields);
    }
}

impl<const ID: i16, T: Decode, Rest: ReadArguments> ReadArguments for Argument<ID, T, Rest> {
    const ABSENT: Self = Self(None, Rest::ABSENT);

    fn read<F: Format>(&mut self, from: &mut Reader<'_, F>, id: i16, ty: Type) -> Read {
        if id == ID { from.optional(ty, &mut self.0) } else { self.1.read(from, id, ty) }
    }
}

impl<A: WriteArguments> Encode for Arguments<A> {
    const TYPE: Type = Type::Struct;

    fn encode<F: Format>(&self, writer: &mut Writer<F>) {
        writer.write_struct(|fields| self.0.write(fields));
    }
}

impl<A: ReadArguments> Decode for Arguments<A> {
    fn decode<F: Format>(reader: &mut Reader<'_, F>) -> tickwire::Result<Self> {
        let mut arguments = A::ABSENT;
        reader.read_struct("the arguments", &[], |from, id, ty| arguments.read(from, id, ty))?;
        Ok(Self(arguments))
    }
}

impl Returns for () {
    const VOID: Option<Self> = Some(());

    fn write<F: Format>(&self, _: &mut FieldWriter<'_, F>) {}

    fn read<F: Format>(from: &mut Reader<'_, F>, ty: Type, _: &mut Option<Self>) -> Read {
        from.skip(ty)
    }
}

impl<T: Decode> Returns for T {
    const VOID: Option<Self> = None;

    fn write<F: Format>(&self, fields: &mut FieldWriter<'_, F>) {
        fields.field(0, self);
    }

    fn read<F: Format>(from: &mut Reader<'_, F>, ty: Type, slot: &mut Option<Self>) -> Read {
        from.optional(ty, slot)
    }
}

impl Throws<0> for Infallible {
    fn write<F: Format>(&self, _: &mut FieldWriter<'_, F>) {}

    fn read<F: Format>(from: &mut Reader<'_, F>, _: i16, ty: Type, _: &mut Option<Self>) -> Read {
        from.skip(ty)
    }
}

impl<const ID: i16, X: Exception> Throws<ID> for X {
    fn write<F: Format>(&self, fields: &mut FieldWriter<'_, F>) {
        fields.field(ID, self);
    }

    fn read<F: Format>(from: &mut Reader<'_, F>, id: i16, ty: Type, slot: &mut Option<X>) -> Read {
        if id == ID { from.optional(ty, slot) } else { from.skip(ty) }
    }
}

/// Reads one variant of an enum of exceptions.
pub fn read_variant<F: Format, X: Exception, E>(
    from: &mut Reader<'_, F>,
    ty: Type,
    slot: &mut Option<E>,
    variant: fn(X) -> E,
) -> Read {
    let mut exception = None;
    from.optional(ty, &mut exception)?;
    *slot = exception.map(variant).or(slot.take());
    Ok(())
}

impl<const ID: i16, T: Returns, E: Throws<ID>> Answer<ID, T, E> {
    /// `threw` says that the reply has an exception, which may be one that only a newer IDL knows.
    pub(crate) fn into_result(self, threw: bool) -> Result<T, E> {
        let missing = |message| Error::application(ApplicationErrorKind::MissingResult, message);
        match (self.returned, self.thrown) {
            (Some(value), _) => Ok(value),
            (None, Some(exception)) => Err(Error::Declared(exception)),
            (None, None) if threw => Err(missing("the reply holds an undeclared exception")),
            (None, None) => T::VOID.ok_or_else(|| missing("the reply holds no result of its type")),
        }
    }
}

impl<const ID: i16, T: Returns, E: Throws<ID>> Encode for Answer<ID, T, E> {
    const TYPE: Type = Type::Struct;

    fn encode<F: Format>(&self, writer: &mut Writer<F>) {
        writer.write_struct(|fields| {
            self.returned.iter().for_each(|value| value.write(fields));
            self.thrown.iter().for_each(|exception| exception.write(fields));
        });
    }
}

impl<const ID: i16, T: Returns, E: Throws<ID>> Decode for Answer<ID, T, E> {
    fn decode<F: Format>(reader: &mut Reader<'_, F>) -> tickwire::Result<Self> {
        let (mut returned, mut thrown) = (None, None);
        reader.read_struct("the reply", &[(0, "result")], |from, id, ty| match id {
            0 => T::read(from, ty, &mut returned),
            _ => E::read(from, id, ty, &mut thrown),
        })?;
        Ok(Self { returned, thrown })
    }
}

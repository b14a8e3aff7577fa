//! Reads values within the limits, whatever the protocol.

use std::fmt;
use std::marker::PhantomData;

use tickwire::bytes::Bytes;
use tickwire::{Error, Result};

use super::input::{Input, corrupt};
use super::{Decode, Format, Limits, Type};

/// Below this size, a copy costs less than sharing the received buffer.
const WORTH_SHARING: usize = 4 << 10;

/// An error names this many of the fields that it is in, counted from the innermost.
const FIELDS_NAMED: u8 = 4;

/// What [`Decode`] reads from. After an error it is of no further use.
pub struct Reader<'a, F> {
    pub(super) input: Input<'a>,
    /// The buffer that holds the input, if large binaries may share it.
    owner: Option<&'a Bytes>,
    pub(super) limits: &'a Limits,
    length: usize,
    depth_left: usize,
    memory_left: usize,
    fields_named: u8,
    format: PhantomData<F>,
}

impl<'a, F: Format> Reader<'a, F> {
    #[inline]
    pub(super) fn new(bytes: &'a [u8], owner: Option<&'a Bytes>, limits: &'a Limits) -> Self {
        Self {
            input: Input::new(bytes),
            owner,
            limits,
            length: bytes.len(),
            depth_left: limits.max_depth,
            memory_left: limits.memory_for(bytes.len()),
            fields_named: 0,
            format: PhantomData,
        }
    }

    /// Reads a struct, calling `field` with the id and type of each field. That must read the
    /// value, with [`field`](Self::field), [`optional`](Self::optional) or [`skip`](Self::skip).
    /// Errors are put down to the struct `name`, and to the field's entry in `names`.
    #[inline]
    pub fn read_struct(
        &mut self,
        name: &str,
        names: &[(i16, &str)],
        mut field: impl FnMut(&mut Self, i16, Type) -> Result<()>,
    ) -> Result<()> {
        self.enter()?;
        let mut last = 0;
        while let Some((id, ty)) = F::read_field(&mut self.input, last)? {
            if let Err(error) = field(self, id, ty) {
                return Err(in_field(error, &mut self.fields_named, name, names, id));
            }
            last = id;
        }
        self.leave();
        Ok(())
    }

    /// Reads a field's value into `slot`, or skips it if `ty` is not the type that `T` has.
    #[inline]
    pub fn field<T: Decode>(&mut self, ty: Type, slot: &mut T) -> Result<()> {
        if ty != T::TYPE {
            return self.skip(ty);
        }
        T::decode_to(self, |value| {
            *slot = value;
            slot
        })
    }

    /// As [`field`](Self::field), for a field that may be absent.
    #[inline]
    pub fn optional<T: Decode>(&mut self, ty: Type, slot: &mut Option<T>) -> Result<()> {
        if ty != T::TYPE {
            return self.skip(ty);
        }
        T::decode_to(self, |value| slot.insert(value))
    }

    /// As [`field`](Self::field), and sets `seen` if it has read the value.
    #[inline]
    pub fn required<T: Decode>(&mut self, ty: Type, slot: &mut T, seen: &mut bool) -> Result<()> {
        *seen |= ty == T::TYPE;
        self.field(ty, slot)
    }

    /// The error for a required field that never came.
    #[cold]
    pub fn missing(&self, name: &str, id: i16, field: &str) -> Error {
        let field = field.trim_start_matches("r#");
        corrupt(format_args!("the required field {id} ({field}) of {name} is missing"))
    }

    /// Passes over a value of any type.
    #[inline(never)]
    pub fn skip(&mut self, ty: Type) -> Result<()> {
        super::scanner::skip::<F>(&mut self.input, ty, self.depth_left, self.limits)
    }

    /// Counts `bytes` that are about to be allocated against [`Limits::max_expansion`].
    #[inline]
    pub fn charge(&mut self, bytes: usize) -> Result<()> {
        self.memory_left = (self.memory_left.checked_sub(bytes))
            .ok_or_else(|| self.limits.too_much_memory(self.length))?;
        Ok(())
    }

    #[inline]
    pub(super) fn enter(&mut self) -> Result<()> {
        self.depth_left = self.depth_left.checked_sub(1).ok_or_else(|| self.limits.too_deep())?;
        Ok(())
    }

    #[inline]
    pub(super) fn leave(&mut self) {
        self.depth_left += 1;
    }

    /// Enters a list or set of `expected`, and returns a count that the input has room for.
    #[inline(always)]
    pub(super) fn enter_list(&mut self, expected: Type) -> Result<usize> {
        let (element, count) = F::read_list(&mut self.input)?;
        self.enter_container([element], [expected], count)
    }

    /// As [`enter_list`](Self::enter_list), given the types of a key and a value.
    #[inline]
    pub(super) fn enter_map(&mut self, expected: [Type; 2]) -> Result<usize> {
        let (entry, count) = F::read_map(&mut self.input)?;
        self.enter_container(entry, expected, count)
    }

    #[inline(always)]
    fn enter_container<const N: usize>(
        &mut self,
        found: [Type; N],
        expected: [Type; N],
        count: usize,
    ) -> Result<usize> {
        if count > 0 && found != expected {
            return Err(wrong_elements(&found, &expected));
        }
        let least = count.saturating_mul(expected.into_iter().map(F::least_size).sum());
        if least > self.input.rest.len() {
            return Err(self.input.truncated(least).context(format_args!("{count} elements")));
        }
        self.enter().map(|()| count)
    }

    #[inline]
    pub(super) fn binary(&mut self) -> Result<Bytes> {
        let length = F::read_length(&mut self.input)?;
        let bytes = self.input.take(length)?;
        Ok(match self.owner {
            // A small part that is kept must not keep all of a large message in memory.
            Some(owner) if length >= WORTH_SHARING.max(owner.len() / 4) => owner.slice_ref(bytes),
            _ => Bytes::copy_from_slice(bytes),
        })
    }
}

impl<F> fmt::Debug for Reader<'_, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reader").field("remaining", &self.input.rest.len()).finish_non_exhaustive()
    }
}

#[cold]
fn in_field(error: Error, named: &mut u8, name: &str, names: &[(i16, &str)], id: i16) -> Error {
    if *named == FIELDS_NAMED {
        return error;
    }
    *named += 1;
    match names.iter().find(|(known, _)| *known == id) {
        Some((_, field)) => {
            error.context(format_args!("{name}.{}", field.trim_start_matches("r#")))
        }
        None => error.context(format_args!("field {id} of {name}")),
    }
}

#[cold]
fn wrong_elements(found: &[Type], expected: &[Type]) -> Error {
    let [found, expected] = [found, expected]
        .map(|types| types.iter().map(Type::to_string).collect::<Vec<_>>().join(" to "));
    corrupt(format_args!("expected a container of {expected}, but it holds {found}"))
}

//! Writes values, whatever the protocol.

use std::fmt;
use std::marker::PhantomData;

use super::format::{STOP, Sink};
use super::{Encode, Format, Type};

/// What [`Encode`] writes to. Its methods do not fail: a value that passes a limit is reported by
/// the [`Protocol`](super::Protocol) method that began the writing.
pub struct Writer<F> {
    pub(super) sink: Sink,
    depth_left: usize,
    /// Whether a value has been left out for its depth.
    pub(super) too_deep: bool,
    format: PhantomData<F>,
}

impl<F: Format> Writer<F> {
    /// Appends to `bytes`.
    #[inline]
    pub(super) fn new(bytes: Vec<u8>, max_depth: usize) -> Self {
        let sink = Sink { bytes, bool_header: None };
        Self { sink, depth_left: max_depth, too_deep: false, format: PhantomData }
    }

    /// Writes a struct, whose fields `fields` supplies.
    #[inline]
    pub fn write_struct(&mut self, fields: impl FnOnce(&mut FieldWriter<'_, F>)) {
        self.nested(|writer| {
            fields(&mut FieldWriter { writer, last: 0 });
            writer.sink.bytes.push(STOP);
        });
    }

    #[inline]
    pub(super) fn nested(&mut self, contents: impl FnOnce(&mut Self)) {
        if self.depth_left == 0 {
            self.too_deep = true;
            return;
        }
        self.depth_left -= 1;
        contents(self);
        self.depth_left += 1;
    }

    #[inline]
    pub(super) fn binary(&mut self, bytes: &[u8]) {
        F::write_length(&mut self.sink, bytes.len());
        // A buffer that a long value fits exactly would be copied for the stop byte after it.
        self.sink.bytes.reserve(bytes.len() + bytes.len() / 64);
        self.sink.bytes.extend_from_slice(bytes);
    }
}

/// Writes the fields of one struct.
pub struct FieldWriter<'a, F> {
    writer: &'a mut Writer<F>,
    last: i16,
}

impl<F: Format> FieldWriter<'_, F> {
    /// Writes a field.
    #[inline]
    pub fn field<T: Encode + ?Sized>(&mut self, id: i16, value: &T) {
        value.encode(self.header(id, T::TYPE));
    }

    /// Writes a field if it has a value.
    #[inline]
    pub fn optional<T: Encode>(&mut self, id: i16, value: &Option<T>) {
        if let Some(value) = value {
            self.field(id, value);
        }
    }

    /// Opens a field, and returns where its value goes.
    #[inline]
    pub(super) fn header(&mut self, id: i16, ty: Type) -> &mut Writer<F> {
        F::write_field(&mut self.writer.sink, id, ty, self.last);
        self.last = id;
        self.writer
    }
}

impl<F> fmt::Debug for Writer<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Writer").field("written", &self.sink.bytes.len()).finish_non_exhaustive()
    }
}

impl<F> fmt::Debug for FieldWriter<'_, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FieldWriter").field("last", &self.last).finish_non_exhaustive()
    }
}

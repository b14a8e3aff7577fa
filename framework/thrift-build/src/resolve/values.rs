//! Checks constants and defaults against their types.

use super::Resolver;
use super::scope::Among;
use crate::MAX_DEPTH;
use crate::error::{Fault, Result};
use crate::model::{Item, StructKind, Type, Value};
use crate::sources::Span;
use crate::syntax::{self, ValueKind};

/// About how many bytes of output all the uses of constants may add. Each line can double them.
const MAX_EXPANSION: usize = 16 << 20;

/// About what one value adds to the output, beside its text.
const VALUE_SIZE: usize = 32;

impl Resolver<'_> {
    /// What `written` is as a `ty`. `constant` is the one that it defines, if any.
    pub(super) fn value(
        &self,
        written: &syntax::Value,
        ty: &Type,
        constant: Option<usize>,
    ) -> Result<Value> {
        Evaluation { resolver: self, defining: constant, open: Vec::new(), depth: 0 }
            .value(written, ty)
    }
}

struct Evaluation<'a> {
    resolver: &'a Resolver<'a>,
    defining: Option<usize>,
    /// The constants that are being written out, and where each was named.
    open: Vec<(usize, Span)>,
    depth: usize,
}

impl Evaluation<'_> {
    fn value(&mut self, written: &syntax::Value, ty: &Type) -> Result<Value> {
        if let Some((_, named)) = self.open.first() {
            let text = if let ValueKind::Text(text) = &written.kind { text.len() } else { 0 };
            self.resolver.expansion.update(|size| size + VALUE_SIZE + text);
            if self.resolver.expansion.get() > MAX_EXPANSION {
                let limit = MAX_EXPANSION >> 20;
                return Err(
                    named.fault(format!("written out, the constants take more than {limit} MiB"))
                );
            }
        }
        if self.depth > MAX_DEPTH {
            return Err(written.span.fault(format!("this value nests more than {MAX_DEPTH} deep")));
        }
        self.depth += 1;
        self.convert(written, ty).inspect(|_| self.depth -= 1)
    }

    fn convert(&mut self, written: &syntax::Value, ty: &Type) -> Result<Value> {
        let span = written.span;
        Ok(match (&written.kind, self.resolver.program.underlying(ty)) {
            (ValueKind::Name(name), _) => self.named(name, span, ty)?,
            (ValueKind::Integer(integer), _) => self.integer(*integer, span, ty)?,
            (ValueKind::Double(double), Type::Double) => Value::Double(*double),
            (ValueKind::Text(text), Type::String) => Value::String(text.clone()),
            (ValueKind::Text(text), Type::Binary) => Value::Binary(text.clone()),
            (ValueKind::Text(text), Type::Uuid) => match uuid::Uuid::try_parse(text) {
                Ok(uuid) => Value::Uuid(uuid.as_u128()),
                Err(_) => {
                    return Err(span.fault("a uuid is 32 hex digits, in groups of 8-4-4-4-12"));
                }
            },
            (ValueKind::List(items), Type::List(element)) => {
                Value::List(self.each(items, element)?)
            }
            (ValueKind::List(items), Type::Set(element)) => Value::Set(self.each(items, element)?),
            (ValueKind::Map(entries), Type::Map(key_type, value_type)) => {
                let entry = |(key, value): &_| {
                    Ok((self.value(key, key_type)?, self.value(value, value_type)?))
                };
                Value::Map(entries.iter().map(entry).collect::<Result<_>>()?)
            }
            (ValueKind::Map(entries), Type::Struct(index)) => self.structure(*index, entries)?,
            // Apache's compiler takes either pair of brackets for an empty container.
            (ValueKind::Map(none), Type::List(_)) if none.is_empty() => Value::List(Vec::new()),
            (ValueKind::Map(none), Type::Set(_)) if none.is_empty() => Value::Set(Vec::new()),
            (ValueKind::List(none), Type::Map(..)) if none.is_empty() => Value::Map(Vec::new()),
            (ValueKind::Double(_), _) => return Err(self.mismatch("a double", span, ty)),
            (ValueKind::Text(_), _) => return Err(self.mismatch("a string", span, ty)),
            (ValueKind::List(_), _) => return Err(self.mismatch("a list", span, ty)),
            (ValueKind::Map(_), _) => return Err(self.mismatch("a map", span, ty)),
        })
    }

    fn each(&mut self, items: &[syntax::Value], ty: &Type) -> Result<Vec<Value>> {
        items.iter().map(|item| self.value(item, ty)).collect()
    }

    fn integer(&self, integer: i128, span: Span, ty: &Type) -> Result<Value> {
        let program = &self.resolver.program;
        let bits = match program.underlying(ty) {
            Type::I8 => 8,
            Type::I16 => 16,
            Type::I32 => 32,
            Type::I64 => 64,
            Type::Double => return Ok(Value::Double(integer as f64)),
            Type::Bool if matches!(integer, 0 | 1) => return Ok(Value::Bool(integer == 1)),
            Type::Enum(index) => {
                let enumeration = &program.enums[*index];
                let found = enumeration
                    .values
                    .iter()
                    .position(|(_, number)| integer == i128::from(*number));
                return found.map(|value| Value::Enum(*index, value)).ok_or_else(|| {
                    span.fault(format!(
                        "`{}` has no value numbered {integer}",
                        enumeration.name.idl
                    ))
                });
            }
            _ => return Err(self.mismatch(&format!("the number {integer}"), span, ty)),
        };
        let (least, most) = (-1 << (bits - 1), (1 << (bits - 1)) - 1);
        if !(least..=most).contains(&integer) {
            return Err(span.fault(format!(
                "{integer} does not fit an i{bits}, which is from {least} to {most}"
            )));
        }
        Ok(Value::Integer(integer as i64))
    }

    fn named(&mut self, name: &str, span: Span, ty: &Type) -> Result<Value> {
        let resolver = self.resolver;
        if let Some(Item::Constant(index)) = resolver.find(Among::Constants, name, span) {
            return self.constant(index, span, ty);
        }
        let as_enum = |ty: &Type| match resolver.program.underlying(ty) {
            Type::Enum(index) => Some(*index),
            _ => None,
        };
        let (qualifier, last) = name.rsplit_once('.').unwrap_or(("", name));
        let named = match resolver.find(Among::Types, qualifier, span) {
            Some(Item::Enum(index)) => Some(index),
            Some(Item::Typedef(index)) => as_enum(&Type::Typedef(index)),
            _ => None,
        };
        let expected = as_enum(ty);
        // As in Apache's compiler, the expected enum is searched whichever one the name gives.
        let owner = if qualifier.is_empty() || named.is_some() { expected.or(named) } else { None };
        let Some(index) = owner else {
            return Err(resolver.unknown((Among::Constants, "constant"), name, span, []));
        };
        let values = &resolver.program.enums[index].values;
        match values.iter().position(|(value, _)| value.idl == last) {
            Some(value) if expected.is_some() => Ok(Value::Enum(index, value)),
            Some(value) => self.integer(values[value].1.into(), span, ty),
            None => {
                let cause =
                    format!("`{}` has no value `{last}`", resolver.spell(&Type::Enum(index)));
                Err(span.fault(cause).suggest(last, values.iter().map(|(value, _)| &value.idl)))
            }
        }
    }

    /// A constant's value as a `ty`, which need not be its own type: a small i64 is an i32 too.
    fn constant(&mut self, index: usize, span: Span, ty: &Type) -> Result<Value> {
        let (name, _, written) = &self.resolver.constants[index];
        if self.defining == Some(index) || self.open.iter().any(|(open, _)| *open == index) {
            return Err(
                span.fault(format!("the constant `{}` is defined in terms of itself", name.idl))
            );
        }
        self.open.push((index, span));
        let value = self.value(written, ty).map_err(|fault| fault.see(span, "needed here"))?;
        self.open.pop();
        Ok(value)
    }

    fn structure(
        &mut self,
        index: usize,
        entries: &[(syntax::Value, syntax::Value)],
    ) -> Result<Value> {
        let owner = &self.resolver.program.structs[index];
        let mut given: Vec<(usize, Value)> = Vec::new();
        for (key, value) in entries {
            let (ValueKind::Text(name) | ValueKind::Name(name)) = &key.kind else {
                return Err(key
                    .span
                    .fault(format!("expected the name of a field of `{}`", owner.name.idl)));
            };
            let Some(field) = owner.fields.iter().position(|field| field.name.idl == *name) else {
                let fault = key.span.fault(format!("`{}` has no field `{name}`", owner.name.idl));
                return Err(fault.suggest(name, owner.fields.iter().map(|field| &field.name.idl)));
            };
            if given.iter().any(|(earlier, _)| *earlier == field) {
                return Err(key.span.fault(format!("the field `{name}` is given twice")));
            }
            if owner.kind == StructKind::Union && !given.is_empty() {
                return Err(key.span.fault("a union holds only one field"));
            }
            given.push((field, self.value(value, &owner.fields[field].ty)?));
        }
        Ok(Value::Struct(index, given))
    }

    fn mismatch(&self, found: &str, span: Span, ty: &Type) -> Box<Fault> {
        span.fault(format!("expected a value of type `{}`, found {found}", self.resolver.spell(ty)))
    }
}

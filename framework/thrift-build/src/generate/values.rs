//! Constants and defaults, as expressions.

use super::module::{Module, enclose};
use crate::model::{Constant, Field, Presence, Struct, StructKind, Value};

impl Module<'_> {
    pub(super) fn constant(&mut self, Constant { name, ty, value }: &Constant) {
        self.doc(&name.doc);
        let (name, ty) = (&name.rust, self.ty(ty));
        self.line(match value {
            Value::String(text) => format!("pub const {name}: &str = {text:?};"),
            Value::List(_) | Value::Set(_) | Value::Map(_) | Value::Struct(..) => {
                let (lazy, value) = (self.library("LazyLock"), self.value(value, false));
                format!("pub static {name}: {lazy}<{ty}> = {lazy}::new(|| {value});")
            }
            Value::Binary(text) => format!("pub const {name}: &[u8] = {};", byte_string(text)),
            _ => format!("pub const {name}: {ty} = {};", self.value(value, false)),
        });
    }

    pub(super) fn default_value(&self) -> String {
        format!("{}::default()", self.library("Default"))
    }

    /// An expression of the field's [`held_type`](Self::held_type).
    pub(super) fn held_value(&self, field: &Field, value: &Value) -> String {
        let value = self.value(value, false);
        if field.boxed { format!("{}::new({value})", self.library("Box")) } else { value }
    }

    /// An expression of the field's [`field_type`](Self::field_type).
    pub(super) fn field_value(&self, field: &Field, value: &Value) -> String {
        let value = self.held_value(field, value);
        if field.presence == Presence::Optional { format!("Some({value})") } else { value }
    }

    fn value(&self, value: &Value, in_key: bool) -> String {
        match value {
            Value::Bool(value) => value.to_string(),
            Value::Integer(value) => value.to_string(),
            Value::Double(value) if in_key => format!("{}({value:?})", self.library("Double")),
            Value::Double(value) => format!("{value:?}"),
            Value::String(text) => format!("{text:?}.to_owned()"),
            Value::Binary(text) => {
                format!("{}::from_static({})", self.library("Bytes"), byte_string(text))
            }
            Value::Uuid(bits) => format!("{}::from_u128({bits:#034x})", self.library("Uuid")),
            Value::Enum(index, value) => {
                let owner = &self.program.enums[*index];
                format!("{}::{}", self.path(&owner.name), owner.values[*value].0.rust)
            }
            Value::List(items) => {
                self.collection("Vec", items.iter().map(|item| self.value(item, in_key)))
            }
            Value::Set(items) => {
                self.collection("BTreeSet", items.iter().map(|item| self.value(item, true)))
            }
            Value::Map(entries) => {
                let entry = |(key, value): &_| {
                    format!("({}, {})", self.value(key, true), self.value(value, in_key))
                };
                self.collection("BTreeMap", entries.iter().map(entry))
            }
            Value::Struct(index, given) => self.struct_value(&self.program.structs[*index], given),
        }
    }

    fn collection(&self, name: &str, entries: impl ExactSizeIterator<Item = String>) -> String {
        match entries.len() {
            0 => format!("{}::new()", self.library(name)),
            _ => enclose(&format!("{}::from([", self.library(name)), entries, "])"),
        }
    }

    fn struct_value(&self, owner: &Struct, given: &[(usize, Value)]) -> String {
        let path = self.path(&owner.name);
        let mut fields = given.iter().map(|(index, value)| (&owner.fields[*index], value));
        if owner.kind == StructKind::Union {
            return fields.next().map_or_else(
                || self.default_value(),
                |(field, value)| {
                    format!("{path}::{}({})", field.name.rust, self.held_value(field, value))
                },
            );
        }
        let fields = fields.map(|(field, value)| {
            format!("{}: {}", field.name.rust, self.field_value(field, value))
        });
        let rest = (!owner.is_complete(given)).then(|| format!("..{}", self.default_value()));
        enclose(&format!("{path} {{"), fields.chain(rest), "}")
    }
}

fn byte_string(text: &str) -> String {
    format!("b\"{}\"", text.as_bytes().escape_ascii())
}

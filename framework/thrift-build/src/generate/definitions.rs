//! Typedefs, enums, structs, unions and exceptions.

use std::collections::BTreeMap;

use super::module::{Module, enclose};
use crate::model::{Enum, Field, Presence, Struct, StructKind, Typedef};

impl Module<'_> {
    pub(super) fn typedef(&mut self, Typedef { name, ty }: &Typedef) {
        self.doc(&name.doc);
        self.line(format!("pub type {} = {};", name.rust, self.ty(ty)));
    }

    pub(super) fn enumeration(&mut self, Enum { name, values }: &Enum) {
        // A number's first name is its variant, and any others are constants.
        let mut first = BTreeMap::new();
        let (variants, aliases): (Vec<_>, Vec<_>) = (values.iter()).partition(|(value, number)| {
            *first.entry(number).or_insert(&value.rust) == &value.rust
        });

        self.doc(&name.doc);
        self.line("#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]");
        self.block(format!("pub enum {}", name.rust), |out| {
            for (value, _) in &variants {
                out.doc(&value.doc);
                out.line(format!("{},", value.rust));
            }
            out.line("/// A number that the IDL does not name.\nUnrecognized(i32),");
        });
        let entries = variants
            .iter()
            .map(|(value, number)| format!("{} = {number} {:?}", value.rust, value.idl));
        self.invoke("thrift_enum", &name.rust, entries);
        if !aliases.is_empty() {
            self.block(format!("impl {}", name.rust), |out| {
                for (value, number) in aliases {
                    out.doc(&value.doc);
                    out.line(format!("pub const {}: Self = Self::{};", value.rust, first[number]));
                }
            });
        }
    }

    pub(super) fn structure(&mut self, owner: &Struct) {
        let name = &owner.name.rust;
        let is_union = owner.kind == StructKind::Union;
        let derives = [
            ("Clone, Debug", true),
            ("Default", !is_union && !has_defaults(&owner.fields)),
            ("PartialEq", !(owner.has_double && owner.in_key)),
            ("Eq, Hash", !owner.has_double),
        ];
        let derives: Vec<_> =
            derives.iter().filter(|(_, wanted)| *wanted).map(|(names, _)| *names).collect();
        self.doc(&owner.name.doc);
        self.line(format!("#[derive({})]", derives.join(", ")));
        if is_union {
            self.union(name, &owner.fields);
        } else {
            self.record(name, &owner.fields, owner.default_heap);
        }
        if owner.kind == StructKind::Exception {
            self.line(format!("::tickwire_thrift::thrift_exception!({name});"));
            self.line(format!("impl ::tickwire_thrift::Exception for {name} {{}}"));
        }
        if owner.in_key {
            let head = format!("{} {name}", if is_union { "union" } else { "struct" });
            self.invoke(
                "total_order",
                &head,
                owner.fields.iter().map(|field| field.name.rust.clone()),
            );
            if owner.has_double {
                self.line(format!("::tickwire_thrift::total_order!(eq {name});"));
            }
        }
    }

    /// Writes a struct and its codec, after its attributes. Those must derive `Default` unless
    /// [`has_defaults`].
    pub(super) fn record(&mut self, name: &str, fields: &[Field], default_heap: usize) {
        self.block(format!("pub struct {name}"), |out| {
            for field in fields {
                out.doc(&field.name.doc);
                out.line(format!("pub {}: {},", field.name.rust, out.field_type(field)));
            }
        });
        if has_defaults(fields) {
            let values = fields.iter().map(|field| {
                let value = match (&field.default, field.presence) {
                    (Some(value), _) => self.field_value(field, value),
                    (None, Presence::Optional) => "None".to_owned(),
                    (None, _) => self.default_value(),
                };
                format!("{}: {value}", field.name.rust)
            });
            self.implement_default(name, &enclose("Self {", values, "}"));
        }
        // In the order of their ids, as Apache's libraries write them and as compact is shortest.
        let mut fields: Vec<_> = fields.iter().collect();
        fields.sort_by_key(|field| field.id);
        let entries = fields.iter().map(|field| {
            let mode = match field.presence {
                Presence::Required => "required",
                Presence::Optional => "optional",
                Presence::Defaulted => "field",
            };
            format!("{}: {mode} {}", field.id, field.name.rust)
        });
        let heap = if default_heap == 0 { String::new() } else { format!(" heap {default_heap}") };
        self.invoke("thrift_struct", &format!("{name}{heap}"), entries);
    }

    fn union(&mut self, name: &str, fields: &[Field]) {
        self.block(format!("pub enum {name}"), |out| {
            for field in fields {
                out.doc(&field.name.doc);
                out.line(format!("{}({}),", field.name.rust, out.held_type(field)));
            }
            out.line("/// A field that the IDL does not have, or none at all.");
            out.line("Unrecognized(::tickwire_thrift::wire::UnrecognizedField),");
        });
        let default = match fields.iter().find_map(|field| Some((field, field.default.as_ref()?))) {
            Some((field, value)) => {
                format!("Self::{}({})", field.name.rust, self.held_value(field, value))
            }
            None => format!("Self::Unrecognized({})", self.default_value()),
        };
        self.implement_default(name, &default);
        let entries = fields.iter().map(|field| format!("{}: {}", field.id, field.name.rust));
        self.invoke("thrift_union", name, entries);
    }

    fn implement_default(&mut self, name: &str, value: &str) {
        self.block(format!("impl {} for {name}", self.library("Default")), |out| {
            out.block("fn default() -> Self", |out| out.line(value));
        });
    }
}

pub(super) fn has_defaults(fields: &[Field]) -> bool {
    fields.iter().any(|field| field.default.is_some())
}

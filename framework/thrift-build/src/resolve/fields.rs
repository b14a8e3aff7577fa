//! The fields of structs, and the arguments and exceptions of functions.

use std::collections::BTreeMap;

use super::{Case, Namespace, Resolver, UNRECOGNIZED};
use crate::error::Result;
use crate::model::{Field, Presence};
use crate::syntax::{self, Named, Number, Requiredness};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Owner {
    Struct,
    Union,
    Arguments,
    Throws,
}

impl Resolver<'_> {
    /// The fields, still without their defaults.
    pub(super) fn fields(
        &self,
        written: &[Named<syntax::Field>],
        owner: Owner,
    ) -> Result<Vec<Field>> {
        let names = match owner {
            Owner::Struct | Owner::Arguments => {
                Namespace::default().claim_all(written, Case::Snake)?
            }
            Owner::Union => Namespace::reserving([UNRECOGNIZED]).claim_all(written, Case::Camel)?,
            Owner::Throws => Namespace::default().claim_all(written, Case::Camel)?,
        };
        let (mut fields, mut used, mut next_unstated) = (Vec::new(), BTreeMap::new(), -1);
        for (name, Named { item: field, .. }) in names.into_iter().zip(written) {
            let Number { value, span } =
                field.id.unwrap_or(Number { value: next_unstated, span: name.span });
            let id = i16::try_from(value)
                .map_err(|_| span.fault(format!("the field id {value} does not fit an i16")))?;
            if let Some(first) = used.insert(id, span) {
                return Err(span
                    .fault(format!("the field id {id} is used twice"))
                    .see(first, "first used here"));
            }
            if id == 0 && owner == Owner::Throws {
                return Err(span.fault("an exception cannot have id 0, which is the result's"));
            }
            next_unstated = next_unstated.min(value - 1);

            let ty = self.ty(&field.ty)?;
            let is_struct = self.program.as_struct(&ty).is_some();
            let presence = match (owner, field.requiredness) {
                (Owner::Union | Owner::Throws, _) | (_, Requiredness::Optional) => {
                    Presence::Optional
                }
                (_, Requiredness::Required) => Presence::Required,
                // Other languages leave such a field null, and a recursive type needs a way to end.
                (Owner::Struct, Requiredness::Unstated) if is_struct => Presence::Optional,
                (_, Requiredness::Unstated) => Presence::Defaulted,
            };
            let boxed =
                field.reference && is_struct && matches!(owner, Owner::Struct | Owner::Union);
            fields.push(Field { name, id, ty, presence, boxed, default: None });
        }
        Ok(fields)
    }

    pub(super) fn with_defaults(
        &self,
        mut fields: Vec<Field>,
        written: &[Named<syntax::Field>],
    ) -> Result<Vec<Field>> {
        for (field, written) in fields.iter_mut().zip(written) {
            if let Some(value) = &written.item.default {
                field.default = Some(self.value(value, &field.ty, None)?);
            }
        }
        Ok(fields)
    }
}

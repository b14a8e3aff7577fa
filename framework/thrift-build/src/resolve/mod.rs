//! Turns parsed files into a [`Program`], and finds every fault that the grammar cannot.
//!
//! A definition may come after its use, so the work is in passes: names, typedefs, enums, fields,
//! values, services, and last what follows from the whole graph of types.

mod fields;
mod graph;
mod layout;
mod names;
mod scope;
mod services;
mod types;
mod values;

use std::collections::BTreeMap;

use fields::Owner;
pub(crate) use names::{Case, Namespace};
use scope::Scope;

use crate::error::Result;
use crate::model::{Constant, Enum, File, Item, Name, Program, Struct, StructKind};
use crate::sources::{self, Source, Sources};
use crate::syntax::{self, Definition, Named, Number};

/// The variant of each enum and union that holds what the IDL does not name.
const UNRECOGNIZED: &str = "Unrecognized";

pub(crate) fn resolve(sources: &Sources<'_>) -> Result<Program> {
    let mut resolver = Resolver::default();
    let mut modules = Namespace::default();
    for (file, source) in sources.files.iter().enumerate() {
        // The root's module encloses the others, under a name that a user's own will not have.
        let module = sources::stem(&source.path) + if file == 0 { "_thrift_idl" } else { "" };
        resolver.declare(source, modules.claim(&module, Case::Snake))?;
    }
    resolver.typedefs()?;
    resolver.structs()?;
    resolver.values()?;
    resolver.services()?;
    layout::lay_out(&mut resolver.program)?;
    Ok(resolver.program)
}

/// The program so far, and each definition as it is written, at the index that it will have there.
#[derive(Default)]
struct Resolver<'a> {
    program: Program,
    scopes: Vec<Scope<'a>>,
    typedefs: Vec<(Name, &'a syntax::Type)>,
    structs: Vec<(Name, StructKind, &'a [Named<syntax::Field>])>,
    constants: Vec<(Name, &'a syntax::Type, &'a syntax::Value)>,
    services: Vec<(Name, &'a syntax::Service)>,
    /// About how many bytes naming constants has added to the output.
    expansion: std::cell::Cell<usize>,
}

impl<'a> Resolver<'a> {
    /// Names a file's definitions, and completes those that refer to no other.
    fn declare(&mut self, source: &'a Source, module: String) -> Result<()> {
        let is_constant = |named: &&Named<_>| matches!(named.item, Definition::Constant(..));
        let (constants, types): (Vec<_>, Vec<_>) =
            source.document.definitions.iter().partition(is_constant);
        let mut names = Namespace::default();
        let mut type_names = names.claim_all(types, Case::Camel)?.into_iter();
        let mut constant_names =
            Namespace::default().claim_all(constants, Case::Shouty)?.into_iter();

        let mut scope = Scope {
            includes: &source.includes,
            types: BTreeMap::new(),
            constants: BTreeMap::new(),
        };
        let mut items = Vec::new();
        for named in &source.document.definitions {
            let (names, table) = match is_constant(&named) {
                true => (&mut constant_names, &mut scope.constants),
                false => (&mut type_names, &mut scope.types),
            };
            let item = self.add(names.next().expect("each was named"), &named.item)?;
            table.insert(&named.name.text, item);
            items.push(item);
        }
        self.scopes.push(scope);
        let name = source.path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        self.program.files.push(File { name, module, names, items });
        Ok(())
    }

    fn add(&mut self, name: Name, definition: &'a Definition) -> Result<Item> {
        fn push<T>(list: &mut Vec<T>, entry: T) -> usize {
            list.push(entry);
            list.len() - 1
        }
        if !matches!(definition, Definition::Constant(..) | Definition::Service(_)) {
            types::check_not_built_in(&name)?;
        }
        Ok(match definition {
            Definition::Typedef(ty) => Item::Typedef(push(&mut self.typedefs, (name, ty))),
            Definition::Enum(values) => {
                Item::Enum(push(&mut self.program.enums, enumeration(name, values)?))
            }
            Definition::Struct(kind, fields) => {
                Item::Struct(push(&mut self.structs, (name, *kind, fields)))
            }
            Definition::Constant(ty, value) => {
                Item::Constant(push(&mut self.constants, (name, ty, value)))
            }
            Definition::Service(service) => {
                Item::Service(push(&mut self.services, (name, service)))
            }
        })
    }

    fn structs(&mut self) -> Result<()> {
        for (name, kind, fields) in &self.structs {
            let owner = if *kind == StructKind::Union { Owner::Union } else { Owner::Struct };
            let fields = self.fields(fields, owner)?;
            self.program.structs.push(Struct::new(name.clone(), *kind, fields));
        }
        Ok(())
    }

    /// Constants and defaults, which need the fields of every struct.
    fn values(&mut self) -> Result<()> {
        for (index, (name, ty, value)) in self.constants.iter().enumerate() {
            let ty = self.ty(ty)?;
            let value = self.value(value, &ty, Some(index))?;
            self.program.constants.push(Constant { name: name.clone(), ty, value });
        }
        for (index, (_, kind, written)) in self.structs.iter().enumerate() {
            let mut defaults = written.iter().filter_map(|field| field.item.default.as_ref());
            if let (StructKind::Union, Some(second)) = (kind, defaults.nth(1)) {
                return Err(second.span.fault("only one field of a union can have a default"));
            }
            let fields = self.with_defaults(self.program.structs[index].fields.clone(), written)?;
            self.program.structs[index].fields = fields;
        }
        Ok(())
    }
}

fn enumeration(name: Name, written: &[Named<Option<Number>>]) -> Result<Enum> {
    let names = Namespace::reserving([UNRECOGNIZED]).claim_all(written, Case::Camel)?;
    let (mut values, mut next) = (Vec::new(), 0);
    for (name, written) in names.into_iter().zip(written) {
        let Number { value, span } =
            written.item.unwrap_or(Number { value: next, span: name.span });
        let number = i32::try_from(value).map_err(|_| {
            span.fault(format!("`{}` would be {value}, which does not fit an i32", name.idl))
        })?;
        values.push((name, number));
        next = value + 1;
    }
    Ok(Enum { name, values })
}

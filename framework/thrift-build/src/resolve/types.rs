//! Types as they are written to types of the model, and the bounds on what typedefs add up to.

use super::scope::Among;
use super::{Resolver, graph};
use crate::MAX_DEPTH;
use crate::error::Result;
use crate::model::{Item, Name, Type, Typedef};
use crate::sources::Span;
use crate::syntax::{self, TypeKind};

/// How many types and typedefs one typedef may stand for. Each line can double that.
const MAX_PARTS: usize = 1000;

const BUILT_IN: [(&str, Type); 11] = [
    ("bool", Type::Bool),
    ("i8", Type::I8),
    ("byte", Type::I8),
    ("i16", Type::I16),
    ("i32", Type::I32),
    ("i64", Type::I64),
    ("double", Type::Double),
    ("string", Type::String),
    ("slist", Type::String),
    ("binary", Type::Binary),
    ("uuid", Type::Uuid),
];

/// `uuid` is free to define, as files from before it was built in do.
pub(super) fn check_not_built_in(name: &Name) -> Result<()> {
    let mut words = BUILT_IN.iter().map(|(word, _)| *word).chain(["list", "set", "map", "void"]);
    if name.idl != "uuid" && words.any(|word| word == name.idl) {
        return Err(name.span.fault(format!("`{}` is a built-in type", name.idl)));
    }
    Ok(())
}

impl Resolver<'_> {
    pub(super) fn ty(&self, written: &syntax::Type) -> Result<Type> {
        let inner = |written| self.ty(written).map(Box::new);
        Ok(match &written.kind {
            TypeKind::List(element) => Type::List(inner(element)?),
            TypeKind::Set(element) => Type::Set(inner(element)?),
            TypeKind::Map(key, value) => Type::Map(inner(key)?, inner(value)?),
            TypeKind::Named(name) => self.named_type(name, written.span)?,
        })
    }

    fn named_type(&self, name: &str, span: Span) -> Result<Type> {
        let built_in = BUILT_IN.into_iter().find(|(word, _)| *word == name);
        match (self.find(Among::Types, name, span), built_in) {
            (Some(Item::Typedef(index)), _) => Ok(Type::Typedef(index)),
            (Some(Item::Enum(index)), _) => Ok(Type::Enum(index)),
            (Some(Item::Struct(index)), _) => Ok(Type::Struct(index)),
            (_, Some((_, ty))) => Ok(ty),
            (Some(_), None) => Err(span.fault(format!("`{name}` is a service, not a type"))),
            (None, None) => Err(match name {
                "void" => span.fault("only a function's result can be `void`"),
                "int" | "long" | "short" | "float" | "u8" | "u16" | "u32" | "u64" | "f32"
                | "f64" => (span.fault(format!("unknown type `{name}`")))
                    .help("Thrift's numbers are i8, i16, i32, i64 and double"),
                _ => {
                    let built_in = BUILT_IN.map(|(word, _)| word.to_owned());
                    self.unknown((Among::Types, "type"), name, span, built_in)
                }
            }),
        }
    }

    /// Resolves every typedef. After this, following them is sure to end, and soon.
    pub(super) fn typedefs(&mut self) -> Result<()> {
        for (name, written) in &self.typedefs {
            let ty = self.ty(written)?;
            self.program.typedefs.push(Typedef { name: name.clone(), ty });
        }
        let typedefs = &self.program.typedefs;
        let edges: Vec<_> = typedefs.iter().map(|typedef| typedefs_in(&typedef.ty)).collect();
        let order = graph::order(&edges).map_err(|index| {
            let Name { idl, span, .. } = &typedefs[index].name;
            (span.fault(format!("the typedef `{idl}` is defined in terms of itself")))
                .help("a type can contain itself only through a struct")
        })?;
        let mut extents = vec![Extent::default(); typedefs.len()];
        for index in order {
            let Typedef { name: Name { idl, span, .. }, ty } = &typedefs[index];
            extents[index] = extent(ty, &extents);
            if extents[index].depth > MAX_DEPTH {
                return Err(span.fault(format!("`{idl}` nests more than {MAX_DEPTH} deep")));
            }
            if extents[index].parts > MAX_PARTS {
                return Err(span.fault(format!("`{idl}` stands for more than {MAX_PARTS} types")));
            }
        }
        Ok(())
    }

    /// `ty` as the IDL spells it.
    pub(super) fn spell(&self, ty: &Type) -> String {
        match ty {
            Type::List(element) => format!("list<{}>", self.spell(element)),
            Type::Set(element) => format!("set<{}>", self.spell(element)),
            Type::Map(key, value) => format!("map<{}, {}>", self.spell(key), self.spell(value)),
            Type::Typedef(index) => self.typedefs[*index].0.idl.clone(),
            Type::Enum(index) => self.program.enums[*index].name.idl.clone(),
            Type::Struct(index) => self.structs[*index].0.idl.clone(),
            _ => BUILT_IN
                .iter()
                .find(|(_, own)| own == ty)
                .expect("the rest are built in")
                .0
                .to_owned(),
        }
    }
}

fn typedefs_in(ty: &Type) -> Vec<usize> {
    match ty {
        Type::Typedef(index) => vec![*index],
        Type::List(element) | Type::Set(element) => typedefs_in(element),
        Type::Map(key, value) => [typedefs_in(key), typedefs_in(value)].concat(),
        _ => Vec::new(),
    }
}

/// How large a type is with its typedefs written out.
#[derive(Clone, Copy, Default)]
struct Extent {
    depth: usize,
    parts: usize,
}

fn extent(ty: &Type, typedefs: &[Extent]) -> Extent {
    let (first, second) = match ty {
        Type::List(element) | Type::Set(element) => (extent(element, typedefs), Extent::default()),
        Type::Map(key, value) => (extent(key, typedefs), extent(value, typedefs)),
        Type::Typedef(index) => {
            return Extent { parts: typedefs[*index].parts + 1, ..typedefs[*index] };
        }
        _ => return Extent { depth: 0, parts: 1 },
    };
    Extent { depth: first.depth.max(second.depth) + 1, parts: first.parts + second.parts + 1 }
}

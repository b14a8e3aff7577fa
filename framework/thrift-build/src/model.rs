//! A checked IDL: every reference is an index, and everything has its name in Rust.

use crate::sources::Span;
pub(crate) use crate::syntax::StructKind;

/// The definitions of all files, each kind in the order written.
#[derive(Debug, Default)]
pub(crate) struct Program {
    /// The root comes first.
    pub(crate) files: Vec<File>,
    pub(crate) typedefs: Vec<Typedef>,
    pub(crate) enums: Vec<Enum>,
    pub(crate) structs: Vec<Struct>,
    pub(crate) constants: Vec<Constant>,
    pub(crate) services: Vec<Service>,
}

#[derive(Debug)]
pub(crate) struct File {
    /// Without its folder.
    pub(crate) name: String,
    pub(crate) module: String,
    /// The Rust names of its types and services.
    pub(crate) names: crate::resolve::Namespace,
    pub(crate) items: Vec<Item>,
}

/// A definition, as an index into the program's list of its kind.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Item {
    Typedef(usize),
    Enum(usize),
    Struct(usize),
    Constant(usize),
    Service(usize),
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Name {
    pub(crate) idl: String,
    /// Unique among its neighbours, and raw (`r#type`) if it is a keyword.
    pub(crate) rust: String,
    pub(crate) doc: String,
    pub(crate) span: Span,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Type {
    Bool,
    I8,
    I16,
    I32,
    I64,
    Double,
    String,
    Binary,
    Uuid,
    List(Box<Type>),
    Set(Box<Type>),
    Map(Box<Type>, Box<Type>),
    Typedef(usize),
    Enum(usize),
    Struct(usize),
}

#[derive(Debug)]
pub(crate) struct Typedef {
    pub(crate) name: Name,
    pub(crate) ty: Type,
}

#[derive(Debug)]
pub(crate) struct Enum {
    pub(crate) name: Name,
    /// Two may have one number.
    pub(crate) values: Vec<(Name, i32)>,
}

/// A struct, union or exception.
#[derive(Debug)]
pub(crate) struct Struct {
    pub(crate) name: Name,
    pub(crate) kind: StructKind,
    pub(crate) fields: Vec<Field>,
    /// Whether a double is anywhere in it, which rules out deriving `Eq` and `Hash`.
    pub(crate) has_double: bool,
    /// Whether it is, or is part of, a map's key or a set's element.
    pub(crate) in_key: bool,
    /// About how many bytes its default value allocates.
    pub(crate) default_heap: usize,
}

#[derive(Clone, Debug)]
pub(crate) struct Field {
    pub(crate) name: Name,
    pub(crate) id: i16,
    pub(crate) ty: Type,
    pub(crate) presence: Presence,
    pub(crate) boxed: bool,
    pub(crate) default: Option<Value>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Presence {
    /// Always written, and an error if it is absent.
    Required,
    /// An `Option`, or a union's variant.
    Optional,
    /// Always written, and at its default if it is absent.
    Defaulted,
}

#[derive(Debug)]
pub(crate) struct Constant {
    pub(crate) name: Name,
    pub(crate) ty: Type,
    pub(crate) value: Value,
}

/// A value that fits its type, with the constants that it names written out.
#[derive(Clone, Debug)]
pub(crate) enum Value {
    Bool(bool),
    Integer(i64),
    Double(f64),
    String(String),
    Binary(String),
    Uuid(u128),
    /// An enum, and the index of one of its values.
    Enum(usize, usize),
    List(Vec<Value>),
    Set(Vec<Value>),
    Map(Vec<(Value, Value)>),
    /// A struct, and values for some of its fields by their index.
    Struct(usize, Vec<(usize, Value)>),
}

#[derive(Debug)]
pub(crate) struct Service {
    pub(crate) name: Name,
    pub(crate) extends: Option<usize>,
    /// Its own. Their names differ from those of all that it inherits, in the IDL and in Rust.
    pub(crate) functions: Vec<Function>,
}

#[derive(Debug)]
pub(crate) struct Function {
    pub(crate) name: Name,
    pub(crate) oneway: bool,
    /// `None` is `void`.
    pub(crate) returns: Option<Type>,
    pub(crate) args: Vec<Field>,
    /// Each is an exception, optional, and named as a variant is. None has id 0.
    pub(crate) throws: Vec<Field>,
}

impl Program {
    /// What `ty` stands for, if it is a typedef.
    pub(crate) fn underlying<'a>(&'a self, mut ty: &'a Type) -> &'a Type {
        while let Type::Typedef(index) = ty {
            ty = &self.typedefs[*index].ty;
        }
        ty
    }

    pub(crate) fn as_struct(&self, ty: &Type) -> Option<usize> {
        if let Type::Struct(index) = self.underlying(ty) { Some(*index) } else { None }
    }

    /// Calls `visit` with each type in `ty` that is no container or typedef, and whether it lies in
    /// a key. It does not enter structs.
    pub(crate) fn leaves(&self, ty: &Type, in_key: bool, visit: &mut impl FnMut(&Type, bool)) {
        match self.underlying(ty) {
            Type::List(element) => self.leaves(element, in_key, visit),
            Type::Set(element) => self.leaves(element, true, visit),
            Type::Map(key, value) => {
                self.leaves(key, true, visit);
                self.leaves(value, in_key, visit);
            }
            leaf => visit(leaf, in_key),
        }
    }

    pub(crate) fn has_double(&self, ty: &Type) -> bool {
        let mut found = false;
        self.leaves(ty, false, &mut |leaf, _| found |= *leaf == Type::Double);
        found
    }

    /// The service at `index`, then the one that it extends, and so on.
    pub(crate) fn lineage(&self, index: usize) -> impl Iterator<Item = &Service> {
        std::iter::successors(Some(&self.services[index]), |service| {
            service.extends.map(|parent| &self.services[parent])
        })
    }
}

impl Struct {
    pub(crate) fn new(name: Name, kind: StructKind, fields: Vec<Field>) -> Self {
        Self { name, kind, fields, has_double: false, in_key: false, default_heap: 0 }
    }

    /// Whether a value with these fields needs nothing from the default.
    pub(crate) fn is_complete(&self, given: &[(usize, Value)]) -> bool {
        given.len() == if self.kind == StructKind::Union { 1 } else { self.fields.len() }
    }
}

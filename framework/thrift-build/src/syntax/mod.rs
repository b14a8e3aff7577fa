//! One file as it is written: its tokens, its grammar and its tree. Names mean nothing yet.

mod cursor;
mod lexer;
mod parser;

pub(crate) use parser::parse;

use crate::sources::Span;

/// A name or a string, and where it stands.
#[derive(Clone, Debug)]
pub(crate) struct Word {
    pub(crate) text: String,
    pub(crate) span: Span,
}

#[derive(Debug, Default)]
pub(crate) struct Document {
    pub(crate) includes: Vec<Word>,
    pub(crate) definitions: Vec<Named<Definition>>,
}

/// Anything that has a name and may have a doc comment.
#[derive(Debug)]
pub(crate) struct Named<T> {
    pub(crate) name: Word,
    /// The comment's text, markers and margins included. Empty if there is none.
    pub(crate) doc: String,
    pub(crate) item: T,
}

#[derive(Debug)]
pub(crate) enum Definition {
    Typedef(Type),
    Constant(Type, Value),
    Enum(Vec<Named<Option<Number>>>),
    Struct(StructKind, Vec<Named<Field>>),
    Service(Service),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum StructKind {
    Struct,
    Union,
    Exception,
}

#[derive(Debug)]
pub(crate) struct Service {
    pub(crate) extends: Option<Word>,
    pub(crate) functions: Vec<Named<Function>>,
}

#[derive(Debug)]
pub(crate) struct Function {
    pub(crate) oneway: bool,
    /// `None` is `void`.
    pub(crate) returns: Option<Type>,
    pub(crate) args: Vec<Named<Field>>,
    pub(crate) throws: Vec<Named<Field>>,
}

#[derive(Debug)]
pub(crate) struct Field {
    pub(crate) id: Option<Number>,
    pub(crate) requiredness: Requiredness,
    pub(crate) ty: Type,
    /// Whether it is marked `&`.
    pub(crate) reference: bool,
    pub(crate) default: Option<Value>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Requiredness {
    Required,
    Optional,
    Unstated,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Number {
    pub(crate) value: i128,
    pub(crate) span: Span,
}

#[derive(Debug)]
pub(crate) struct Type {
    pub(crate) kind: TypeKind,
    pub(crate) span: Span,
}

#[derive(Debug)]
pub(crate) enum TypeKind {
    /// A built-in type or a defined one.
    Named(String),
    List(Box<Type>),
    Set(Box<Type>),
    Map(Box<Type>, Box<Type>),
}

#[derive(Debug)]
pub(crate) struct Value {
    pub(crate) kind: ValueKind,
    /// Of its first token.
    pub(crate) span: Span,
}

#[derive(Debug)]
pub(crate) enum ValueKind {
    /// `true` and `false` too, which the IDL takes for 1 and 0.
    Integer(i128),
    Double(f64),
    Text(String),
    Name(String),
    List(Vec<Value>),
    Map(Vec<(Value, Value)>),
}

//! The grammar, by recursive descent. A word is a keyword only where one can stand.

use super::cursor::Cursor;
use super::lexer::{Kind, Lexer};
use super::{
    Definition, Document, Field, Function, Named, Number, Requiredness, Service, StructKind, Type,
    TypeKind, Value, ValueKind, Word,
};
use crate::error::Result;
use crate::sources::Span;

const BRACES: [&str; 2] = ["{", "}"];
const BRACKETS: [&str; 2] = ["[", "]"];
const PARENTHESES: [&str; 2] = ["(", ")"];

const OPENING_WORDS: [&str; 9] =
    ["const", "enum", "exception", "include", "namespace", "service", "struct", "typedef", "union"];

/// What `namespace` replaced. Old files still have them.
const OLD_NAMESPACES: [&str; 11] = [
    "cpp_namespace",
    "csharp_namespace",
    "delphi_namespace",
    "java_package",
    "perl_package",
    "php_namespace",
    "py_module",
    "ruby_namespace",
    "smalltalk_category",
    "smalltalk_prefix",
    "xsd_namespace",
];

pub(crate) fn parse(file: usize, text: &str, malformed: bool) -> Result<Document> {
    let mut cursor = Cursor::new(Lexer::new(file, text, malformed))?;
    let mut document = Document::default();
    while cursor.token.kind != Kind::End {
        if cursor.eat("include")? {
            document.includes.push(cursor.string("a file name in quotes")?);
        } else if cursor.eat("cpp_include")? {
            cursor.string("a file name in quotes")?;
        } else if cursor.at("namespace") || OLD_NAMESPACES.contains(&cursor.token.text) {
            cursor.namespace()?;
        } else {
            document.definitions.push(cursor.named(Cursor::definition)?);
        }
        cursor.eat_separator()?;
    }
    Ok(document)
}

impl Cursor<'_> {
    /// Passes a namespace. In Rust, the module that includes the output decides that.
    fn namespace(&mut self) -> Result<()> {
        if self.advance()?.text == "namespace" && !self.eat("*")? {
            self.path("a language or `*`")?;
        }
        if matches!(self.token.kind, Kind::Text(_)) {
            self.advance()?;
        } else {
            self.path("a namespace")?;
            while self.eat("-")? {
                self.path("a namespace")?;
            }
        }
        self.annotations().map(drop)
    }

    /// An item, with the doc comment before it and the annotations after it.
    fn named<T>(&mut self, item: fn(&mut Self) -> Result<(Word, T)>) -> Result<Named<T>> {
        let mut doc = self.token.doc.to_owned();
        let (name, item) = item(self)?;
        for (_, reason) in self.annotations()?.iter().filter(|(key, _)| key.text == "deprecated") {
            doc += &format!("\n\nDeprecated. {reason}");
        }
        Ok(Named { name, doc, item })
    }

    fn annotations(&mut self) -> Result<Vec<(Word, String)>> {
        if !self.at("(") {
            return Ok(Vec::new());
        }
        self.list(PARENTHESES, |cursor| {
            let key = cursor.path("an annotation's name or `)`")?;
            let value = if cursor.eat("=")? { Some(cursor.value()?.kind) } else { None };
            Ok((key, if let Some(ValueKind::Text(text)) = value { text } else { String::new() }))
        })
    }

    fn definition(&mut self) -> Result<(Word, Definition)> {
        let rest: fn(&mut Self) -> Result<(Word, Definition)> = match self.token.text {
            "typedef" => Self::typedef,
            "const" => Self::constant,
            "enum" => Self::enumeration,
            "senum" => Self::string_enumeration,
            "struct" => |cursor| cursor.structure(StructKind::Struct),
            "union" => |cursor| cursor.structure(StructKind::Union),
            "exception" => |cursor| cursor.structure(StructKind::Exception),
            "service" => Self::service,
            other => return Err(self.expected("a definition").suggest(other, OPENING_WORDS)),
        };
        self.advance()?;
        rest(self)
    }

    fn typedef(&mut self) -> Result<(Word, Definition)> {
        let ty = self.ty("a type")?;
        Ok((self.name("the typedef's name")?, Definition::Typedef(ty)))
    }

    fn constant(&mut self) -> Result<(Word, Definition)> {
        let (ty, name) = (self.ty("a type")?, self.name("the constant's name")?);
        self.expect("=")?;
        Ok((name, Definition::Constant(ty, self.value()?)))
    }

    fn enumeration(&mut self) -> Result<(Word, Definition)> {
        let name = self.name("the enum's name")?;
        let values = self.list(BRACES, |cursor| cursor.named(Self::enum_value))?;
        Ok((name, Definition::Enum(values)))
    }

    fn enum_value(&mut self) -> Result<(Word, Option<Number>)> {
        let name = self.name("a value's name")?;
        if !self.eat("=")? {
            return Ok((name, None));
        }
        Ok((name, Some(self.eat_number()?.ok_or_else(|| self.expected("an integer"))?)))
    }

    /// An old way to say `typedef string`.
    fn string_enumeration(&mut self) -> Result<(Word, Definition)> {
        let name = self.name("the senum's name")?;
        self.list(BRACES, |cursor| cursor.string("a string"))?;
        let ty = Type { kind: TypeKind::Named("string".to_owned()), span: name.span };
        Ok((name, Definition::Typedef(ty)))
    }

    fn structure(&mut self, kind: StructKind) -> Result<(Word, Definition)> {
        let name = self.name("the type's name")?;
        self.eat("xsd_all")?;
        Ok((name, Definition::Struct(kind, self.fields(BRACES)?)))
    }

    fn service(&mut self) -> Result<(Word, Definition)> {
        let name = self.name("the service's name")?;
        let extends = if self.eat("extends")? { Some(self.path("a service")?) } else { None };
        let functions = self.list(BRACES, |cursor| cursor.named(Self::function))?;
        Ok((name, Definition::Service(Service { extends, functions })))
    }

    fn function(&mut self) -> Result<(Word, Function)> {
        let oneway = self.eat("oneway")? || self.eat("async")?;
        let returns = if self.eat("void")? { None } else { Some(self.ty("a function or `}`")?) };
        let (name, args) = (self.name("the function's name")?, self.fields(PARENTHESES)?);
        let throws = if self.eat("throws")? { self.fields(PARENTHESES)? } else { Vec::new() };
        Ok((name, Function { oneway, returns, args, throws }))
    }

    fn fields(&mut self, brackets: [&str; 2]) -> Result<Vec<Named<Field>>> {
        self.list(brackets, |cursor| {
            if !matches!(cursor.token.kind, Kind::Integer(_)) && !cursor.at_type() {
                return Err(cursor.expected(&format!("a field or `{}`", brackets[1])));
            }
            cursor.named(Self::field)
        })
    }

    fn field(&mut self) -> Result<(Word, Field)> {
        let id = self.eat_number()?;
        if id.is_some() {
            self.expect(":")?;
        }
        let requiredness = if self.eat("required")? {
            Requiredness::Required
        } else if self.eat("optional")? {
            Requiredness::Optional
        } else {
            Requiredness::Unstated
        };
        let (ty, reference) = (self.ty("the field's type")?, self.eat("&")?);
        let name = self.name("the field's name")?;
        let default = if self.eat("=")? { Some(self.value()?) } else { None };
        self.eat("xsd_optional")?;
        self.eat("xsd_nillable")?;
        if self.eat("xsd_attrs")? {
            self.fields(BRACES)?;
        }
        Ok((name, Field { id, requiredness, ty, reference, default }))
    }

    /// A word that opens a definition is far more likely to follow a missing `}` than to be a type.
    fn at_type(&self) -> bool {
        self.token.kind == Kind::Name && !OPENING_WORDS.contains(&self.token.text)
    }

    fn ty(&mut self, what: &str) -> Result<Type> {
        if !self.at_type() {
            return Err(self.expected(what));
        }
        let Word { text, span } = self.path(what)?;
        let kind = match text.as_str() {
            "list" | "set" | "map" => self.nested(|cursor| cursor.container(&text))?,
            _ => TypeKind::Named(text),
        };
        let span = Span { end: self.previous.end, ..span };
        self.annotations()?;
        Ok(Type { kind, span })
    }

    fn container(&mut self, word: &str) -> Result<TypeKind> {
        self.cpp_type()?;
        self.expect("<")?;
        let first = Box::new(self.ty("a type")?);
        let kind = match word {
            "list" => TypeKind::List(first),
            "set" => TypeKind::Set(first),
            _ => {
                self.expect(",")?;
                TypeKind::Map(first, Box::new(self.ty("a type")?))
            }
        };
        self.expect(">")?;
        self.cpp_type()?;
        Ok(kind)
    }

    fn cpp_type(&mut self) -> Result<()> {
        if self.eat("cpp_type")? {
            self.string("a C++ type in quotes")?;
        }
        Ok(())
    }

    fn value(&mut self) -> Result<Value> {
        let span = self.token.span;
        let kind = match self.token.text {
            "[" => ValueKind::List(self.list(BRACKETS, Self::value)?),
            "{" => ValueKind::Map(self.list(BRACES, Self::entry)?),
            _ => self.scalar()?,
        };
        Ok(Value { kind, span })
    }

    fn entry(&mut self) -> Result<(Value, Value)> {
        let key = self.value()?;
        self.expect(":")?;
        Ok((key, self.value()?))
    }

    fn scalar(&mut self) -> Result<ValueKind> {
        let kind = match (&self.token.kind, self.token.text) {
            (Kind::Name, "true") => ValueKind::Integer(1),
            (Kind::Name, "false") => ValueKind::Integer(0),
            (Kind::Name, name) => ValueKind::Name(name.to_owned()),
            (Kind::Integer(value), _) => ValueKind::Integer(*value),
            (Kind::Double(value), _) => ValueKind::Double(*value),
            (Kind::Text(text), _) => ValueKind::Text(text.clone()),
            (Kind::Symbol | Kind::End, _) => return Err(self.expected("a value")),
        };
        self.advance().map(|_| kind)
    }
}

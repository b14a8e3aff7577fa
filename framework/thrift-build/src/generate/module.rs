//! The text being written, and how things are spelled from within the module that it has reached.

use std::cell::RefCell;
use std::collections::BTreeSet;

use super::docs;
use crate::model::{Field, Name, Presence, Program, Type};

/// What generated code calls by its last name, unless the IDL has taken that name.
const LIBRARY: [(&str, &str); 17] = [
    ("::std::boxed", "Box"),
    ("::std::collections", "BTreeMap"),
    ("::std::collections", "BTreeSet"),
    ("::std::default", "Default"),
    ("::std::future", "Future"),
    ("::std::marker", "Send"),
    ("::std::marker", "Sync"),
    ("::std::option", "Option"),
    ("::std::result", "Result"),
    ("::std::string", "String"),
    ("::std::sync", "LazyLock"),
    ("::std::vec", "Vec"),
    ("::tickwire_thrift", "Call"),
    ("::tickwire_thrift", "Request"),
    ("::tickwire_thrift::wire", "Bytes"),
    ("::tickwire_thrift::wire", "Double"),
    ("::tickwire_thrift::wire", "Uuid"),
];

/// The names of [`LIBRARY`] that need no import.
const PRELUDE: [&str; 8] = ["Box", "Default", "Option", "Result", "Send", "String", "Sync", "Vec"];

/// A list that would make a longer line than this has a line for each entry.
const WIDTH: usize = 100;

pub(super) struct Module<'a> {
    pub(super) program: &'a Program,
    /// The file whose definitions are being written.
    pub(super) file: usize,
    /// The paths that those have used by their last names.
    imports: RefCell<BTreeSet<String>>,
    code: String,
    indent: usize,
}

impl<'a> Module<'a> {
    pub(super) fn new(program: &'a Program) -> Self {
        Self { program, file: 0, imports: RefCell::default(), code: String::new(), indent: 0 }
    }

    /// Writes the contents of `file`'s module: the imports that `definitions` needs, and then those.
    pub(super) fn module(&mut self, file: usize, definitions: impl FnOnce(&mut Self)) {
        self.file = file;
        let start = self.code.len();
        definitions(self);
        let definitions = self.code.split_off(start);
        for path in self.imports.take() {
            self.line(format!("use {path};"));
        }
        let is_first = self.code.len() == start;
        self.code += if is_first { definitions.trim_start_matches('\n') } else { &definitions };
    }

    pub(super) fn finish(self) -> String {
        self.code
    }

    /// Writes `text`, which may be empty or hold several lines, at the current depth.
    pub(super) fn line(&mut self, text: impl AsRef<str>) {
        for line in text.as_ref().split('\n') {
            if !line.is_empty() {
                self.code.extend(std::iter::repeat_n(' ', self.indent));
            }
            self.code.push_str(line);
            self.code.push('\n');
        }
    }

    /// Writes `head { ... }`.
    pub(super) fn block(&mut self, head: impl AsRef<str>, body: impl FnOnce(&mut Self)) {
        self.line(format!("{} {{", head.as_ref()));
        let empty = self.code.len();
        self.indent += 4;
        body(self);
        self.indent -= 4;
        if self.code.len() == empty {
            self.code.insert(empty - 1, '}');
        } else {
            self.line("}");
        }
    }

    /// Writes `::tickwire_thrift::name!(head { entries });`.
    pub(super) fn invoke(&mut self, name: &str, head: &str, entries: impl Iterator<Item = String>) {
        let entries = enclose(&format!("::tickwire_thrift::{name}!({head} {{"), entries, "});");
        self.line(entries);
    }

    /// Writes an IDL comment, or any other text, as a doc comment.
    pub(super) fn doc(&mut self, comment: &str) {
        for line in docs::lines(comment) {
            self.line(format!("/// {line}").trim_end());
        }
    }

    /// One of [`LIBRARY`]'s names.
    pub(super) fn library(&self, name: &str) -> String {
        let (module, _) = LIBRARY.iter().find(|(_, own)| *own == name).expect("a listed name");
        let path = format!("{module}::{name}");
        if self.program.files[self.file].names.contains(name) {
            return path;
        }
        if !PRELUDE.contains(&name) {
            self.imports.borrow_mut().insert(path);
        }
        name.to_owned()
    }

    /// The path to a definition of any file.
    pub(super) fn path(&self, name: &Name) -> String {
        format!("{}{}", self.prefix(name.span.file), name.rust)
    }

    /// What comes before the name of something in `file`. No file refers to the root.
    pub(super) fn prefix(&self, file: usize) -> String {
        let module = &self.program.files[file].module;
        match self.file {
            own if own == file => String::new(),
            0 => format!("{module}::"),
            _ => format!("super::{module}::"),
        }
    }

    pub(super) fn ty(&self, ty: &Type) -> String {
        self.type_in(ty, false)
    }

    /// With its `Box`, but without its `Option`.
    pub(super) fn held_type(&self, field: &Field) -> String {
        let ty = self.ty(&field.ty);
        if field.boxed { format!("{}<{ty}>", self.library("Box")) } else { ty }
    }

    pub(super) fn field_type(&self, field: &Field) -> String {
        match field.presence {
            Presence::Optional => format!("{}<{}>", self.library("Option"), self.held_type(field)),
            Presence::Required | Presence::Defaulted => self.held_type(field),
        }
    }

    fn type_in(&self, ty: &Type, key: bool) -> String {
        let program = self.program;
        match ty {
            Type::Bool => "bool".to_owned(),
            Type::I8 => "i8".to_owned(),
            Type::I16 => "i16".to_owned(),
            Type::I32 => "i32".to_owned(),
            Type::I64 => "i64".to_owned(),
            Type::Double if key => self.library("Double"),
            Type::Double => "f64".to_owned(),
            Type::String => self.library("String"),
            Type::Binary => self.library("Bytes"),
            Type::Uuid => self.library("Uuid"),
            Type::List(element) => {
                format!("{}<{}>", self.library("Vec"), self.type_in(element, key))
            }
            Type::Set(element) => {
                format!("{}<{}>", self.library("BTreeSet"), self.type_in(element, true))
            }
            Type::Map(of, to) => {
                format!(
                    "{}<{}, {}>",
                    self.library("BTreeMap"),
                    self.type_in(of, true),
                    self.type_in(to, key)
                )
            }
            // The alias says `f64`, which has no order.
            Type::Typedef(_) if key && program.has_double(ty) => {
                self.type_in(program.underlying(ty), key)
            }
            Type::Typedef(index) => self.path(&program.typedefs[*index].name),
            Type::Enum(index) => self.path(&program.enums[*index].name),
            Type::Struct(index) => self.path(&program.structs[*index].name),
        }
    }
}

/// `entries` with commas, between `open` and `close`: on one line if that is short.
pub(super) fn enclose(open: &str, entries: impl Iterator<Item = String>, close: &str) -> String {
    let entries: Vec<_> = entries.collect();
    let pad = if open.ends_with('{') && !entries.is_empty() { " " } else { "" };
    let line = format!("{open}{pad}{}{pad}{close}", entries.join(", "));
    if entries.is_empty() || line.len() <= WIDTH && !line.contains('\n') {
        return line;
    }
    format!("{open}\n    {}\n{close}", entries.join(",\n").replace('\n', "\n    "))
}

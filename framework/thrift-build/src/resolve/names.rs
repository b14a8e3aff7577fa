//! Gives each name of the IDL a name in Rust: conventional, legal and unlike its neighbours'.

use std::collections::{BTreeMap, BTreeSet};

use heck::{ToShoutySnakeCase, ToSnakeCase, ToUpperCamelCase};

use crate::error::Result;
use crate::model::Name;
use crate::syntax::Named;

/// Of every edition, the reserved ones included.
const KEYWORDS: [&str; 48] = [
    "abstract", "as", "async", "await", "become", "box", "break", "const", "continue", "do", "dyn",
    "else", "enum", "extern", "false", "final", "fn", "for", "gen", "if", "impl", "in", "let",
    "loop", "macro", "match", "mod", "move", "mut", "override", "priv", "pub", "ref", "return",
    "static", "struct", "trait", "true", "try", "type", "typeof", "unsafe", "unsized", "use",
    "virtual", "where", "while", "yield",
];

/// Keywords that `r#` does not turn into names.
const NEVER_RAW: [&str; 4] = ["Self", "crate", "self", "super"];

#[derive(Clone, Copy, Debug)]
pub(crate) enum Case {
    Camel,
    Snake,
    Shouty,
}

impl Case {
    fn convert(self, name: &str) -> String {
        // Only a file's name can hold anything else.
        let mut name = name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        if !name.trim_start_matches('_').starts_with(|c: char| c.is_ascii_alphabetic()) {
            name.insert_str(0, "n_");
        }
        let name = match self {
            Self::Camel => name.to_upper_camel_case(),
            Self::Snake => name.to_snake_case(),
            Self::Shouty => name.to_shouty_snake_case(),
        };
        if NEVER_RAW.contains(&name.as_str()) { name + "_" } else { name }
    }
}

/// The Rust names that are taken in one place.
#[derive(Clone, Debug, Default)]
pub(crate) struct Namespace {
    taken: BTreeSet<String>,
    /// The last number tried after each name.
    numbered: BTreeMap<String, usize>,
}

impl Namespace {
    pub(crate) fn reserving<'a>(names: impl IntoIterator<Item = &'a str>) -> Self {
        let taken =
            names.into_iter().map(|name| name.trim_start_matches("r#").to_owned()).collect();
        Self { taken, ..Self::default() }
    }

    pub(crate) fn contains(&self, name: &str) -> bool {
        self.taken.contains(name)
    }

    /// Takes `name` in `case`, with a number from 2 after it if it is not free.
    pub(crate) fn claim(&mut self, name: &str, case: Case) -> String {
        let base = case.convert(name);
        let mut name = base.clone();
        while !self.taken.insert(name.clone()) {
            let number = self.numbered.entry(base.clone()).or_insert(1);
            *number += 1;
            let separator = if matches!(case, Case::Camel) { "" } else { "_" };
            name = format!("{}{separator}{number}", base.trim_end_matches('_'));
        }
        if KEYWORDS.contains(&name.as_str()) { format!("r#{name}") } else { name }
    }

    /// Names each of `items`, of which no two may be called alike in the IDL. One that is already
    /// spelled as Rust would spell it has the first claim to its name.
    pub(super) fn claim_all<'a, T: 'a>(
        &mut self,
        items: impl IntoIterator<Item = &'a Named<T>>,
        case: Case,
    ) -> Result<Vec<Name>> {
        let (mut names, mut seen) = (Vec::new(), BTreeMap::new());
        for Named { name, doc, .. } in items {
            if let Some(first) = seen.insert(&name.text, name.span) {
                let fault = name.span.fault(format!("`{}` is defined twice", name.text));
                return Err(fault.see(first, "first defined here"));
            }
            let (idl, doc) = (name.text.clone(), doc.clone());
            names.push(Name { rust: case.convert(&idl), idl, doc, span: name.span });
        }
        let (exact, converted): (Vec<_>, Vec<_>) =
            names.iter_mut().partition(|name| name.rust == name.idl);
        for name in exact.into_iter().chain(converted) {
            name.rust = self.claim(&name.idl, case);
        }
        Ok(names)
    }
}

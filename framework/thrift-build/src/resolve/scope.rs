//! What a name means in a file: one of its own definitions, or `prefix.Name` for an included one.

use std::collections::BTreeMap;

use super::Resolver;
use crate::error::Fault;
use crate::model::Item;
use crate::sources::Span;

pub(super) type Table<'a> = BTreeMap<&'a str, Item>;

pub(super) struct Scope<'a> {
    pub(super) includes: &'a BTreeMap<String, usize>,
    /// Services too.
    pub(super) types: Table<'a>,
    pub(super) constants: Table<'a>,
}

#[derive(Clone, Copy)]
pub(super) enum Among {
    Types,
    Constants,
}

impl<'a> Resolver<'a> {
    /// What `name` means in the file that holds `span`.
    pub(super) fn find(&self, among: Among, name: &str, span: Span) -> Option<Item> {
        let (file, name) = match name.rsplit_once('.') {
            Some((prefix, name)) => (*self.scopes[span.file].includes.get(prefix)?, name),
            None => (span.file, name),
        };
        self.table(among, file).get(name).copied()
    }

    /// The fault that `name` is no known `what`, with a guess at what was meant, from the names in
    /// sight and `others`.
    pub(super) fn unknown(
        &self,
        (among, what): (Among, &str),
        name: &str,
        span: Span,
        others: impl IntoIterator<Item = String>,
    ) -> Box<Fault> {
        let mut known: Vec<_> =
            self.table(among, span.file).keys().map(|&own| own.to_owned()).collect();
        for (prefix, file) in self.scopes[span.file].includes {
            known.extend(self.table(among, *file).keys().map(|name| format!("{prefix}.{name}")));
        }
        known.extend(others);
        let fault = span.fault(format!("unknown {what} `{name}`"));
        if let Some(full) = known.iter().find(|full| full.ends_with(&format!(".{name}"))) {
            return fault.help(format!("did you mean `{full}`?"));
        }
        match (among, name.rsplit_once('.')) {
            (Among::Types, Some((prefix, _)))
                if !self.scopes[span.file].includes.contains_key(prefix) =>
            {
                fault.help(format!("this file does not include \"{prefix}.thrift\""))
            }
            _ => fault.suggest(name, known),
        }
    }

    fn table(&self, among: Among, file: usize) -> &Table<'a> {
        match among {
            Among::Types => &self.scopes[file].types,
            Among::Constants => &self.scopes[file].constants,
        }
    }
}

//! Services: two traits, a processor, a client, and enums for what functions throw.

use std::collections::{BTreeMap, BTreeSet};

use super::module::{Module, enclose};
use crate::model::{Field, Function, Presence, Program, Service, Type};
use crate::resolve::Case;

/// The Rust names that a service needs beside its own. Where the IDL has taken one, it is numbered.
pub(super) struct Companions {
    async_trait: String,
    processor: String,
    client: String,
    /// For each function, its enum if it throws several exceptions.
    errors: Vec<Option<String>>,
}

impl Companions {
    /// Those of each of the program's services.
    pub(super) fn of(program: &Program) -> Vec<Self> {
        let mut namespaces: Vec<_> = program.files.iter().map(|file| file.names.clone()).collect();
        let of_service = |Service { name, functions, .. }: &Service| {
            let mut claim = |wanted: String| namespaces[name.span.file].claim(&wanted, Case::Camel);
            let service = &name.idl;
            Self {
                async_trait: claim(format!("async_{service}")),
                processor: claim(format!("{service}_processor")),
                client: claim(format!("{service}_client")),
                errors: (functions.iter())
                    .map(|function| {
                        let wanted = format!("{service}_{}_error", function.name.idl);
                        (function.throws.len() > 1).then(|| claim(wanted))
                    })
                    .collect(),
            }
        };
        program.services.iter().map(of_service).collect()
    }
}

/// A service, as it is spelled from the module being written.
struct View<'a> {
    service: &'a Service,
    names: &'a Companions,
    /// The path to the module of the service that it extends, that service, and its names.
    parent: Option<(String, &'a Service, &'a Companions)>,
}

impl View<'_> {
    fn functions(&self) -> impl Iterator<Item = (&Function, Option<&str>)> {
        self.service.functions.iter().zip(self.names.errors.iter().map(Option::as_deref))
    }

    fn parent(
        &self,
        name: impl for<'a> Fn(&'a Service, &'a Companions) -> &'a str,
    ) -> Option<String> {
        self.parent.as_ref().map(|(path, service, names)| format!("{path}{}", name(service, names)))
    }
}

impl Module<'_> {
    pub(super) fn service(&mut self, index: usize, companions: &[Companions]) {
        let services = &self.program.services;
        let parent = services[index].extends.map(|parent| {
            (self.prefix(services[parent].name.span.file), &services[parent], &companions[parent])
        });
        let view = View { service: &services[index], names: &companions[index], parent };
        self.handler_trait(&view, false);
        self.line("");
        self.handler_trait(&view, true);
        self.line("");
        self.processor(&view);
        self.line("");
        self.client(&view);
        self.errors(&view);
    }

    fn handler_trait(&mut self, view: &View<'_>, is_async: bool) {
        let View { service, names, .. } = view;
        let (name, parent) = if is_async {
            let plain = &service.name.rust;
            self.line(format!("/// [`{plain}`], for handlers whose methods are `async fn`s."));
            (&names.async_trait, view.parent(|_, names| &names.async_trait))
        } else {
            self.doc(&service.name.doc);
            (&service.name.rust, view.parent(|service, _| &service.name.rust))
        };
        let shareable = || format!("{} + {} + 'static", self.library("Send"), self.library("Sync"));
        self.block(format!("pub trait {name}: {}", parent.unwrap_or_else(shareable)), |out| {
            for (function, error) in view.functions() {
                let own = ["&self".to_owned(), format!("_: &{}", out.library("Request"))];
                let arguments = function.args.iter();
                let arguments =
                    arguments.map(|arg| format!("{}: {}", arg.name.rust, out.field_type(arg)));
                let mut result =
                    format!("::tickwire_thrift::Result<{}>", out.results(function, error));
                if is_async {
                    result = format!("impl {}<Output = {result}>", out.library("Future"));
                }
                let open = format!("fn {}(", function.name.rust);
                let signature = enclose(&open, own.into_iter().chain(arguments), ")");
                out.doc(&function.name.doc);
                out.line(format!("{signature} -> {result};"));
            }
        });
    }

    fn processor(&mut self, view: &View<'_>) {
        let View { service: Service { name, functions, .. }, names, .. } = view;
        let Companions { processor, async_trait, .. } = names;
        self.line(format!(
            "/// What a server needs to serve a [`{}`] or an [`{async_trait}`].",
            name.rust
        ));
        self.line(format!(
            "#[derive(Clone, Debug)]\npub struct {processor}(::tickwire_thrift::Processor);"
        ));
        let extends = extends(view.parent(|_, names| &names.processor));
        let head = format!("{processor} {:?} {} {async_trait}{extends}", name.idl, name.rust);
        let entries = functions.iter().map(|function| {
            let default = |arg: &Field| match &arg.default {
                Some(value) if arg.presence != Presence::Required => {
                    format!(" = {}", self.field_value(arg, value))
                }
                _ => String::new(),
            };
            format!("{} {}", function.name.rust, description(function, default))
        });
        self.invoke("thrift_processor", &head, entries.collect::<Vec<_>>().into_iter());
    }

    fn client(&mut self, view: &View<'_>) {
        let View { service, names: Companions { client, .. }, .. } = view;
        let parent = view.parent(|_, names| &names.client);
        let held = parent.as_ref().map_or(String::new(), |parent| format!(", {parent}"));
        self.line(format!(
            "/// Calls a [`{}`]. Each method returns a call to `wait` for, `.await` or `start`.",
            service.name.rust
        ));
        self.line(format!(
            "#[derive(Clone, Debug)]\npub struct {client}(::tickwire_thrift::Client{held});"
        ));
        self.line(format!("::tickwire_thrift::thrift_client!({client}{});", extends(parent)));
        self.block(format!("impl {client}"), |out| {
            // If the IDL has taken the name, `From` does the same.
            if service.functions.iter().all(|function| function.name.rust != "new") {
                out.line("/// Makes its calls through `client`.");
                out.block("pub fn new(client: ::tickwire_thrift::Client) -> Self", |out| {
                    out.line("::std::convert::From::from(client)");
                });
            }
            for (function, error) in view.functions() {
                let arguments = function.args.iter();
                let arguments =
                    arguments.map(|arg| format!("{}: {}", arg.name.rust, out.borrowed(arg)));
                let open = format!("pub fn {}(", function.name.rust);
                let signature =
                    enclose(&open, ["&self".to_owned()].into_iter().chain(arguments), ")");
                let call = format!("{}<{}>", out.library("Call"), out.results(function, error));
                out.doc(&function.name.doc);
                // So that machine code is made only for the functions that a program calls.
                out.line("#[inline]");
                out.block(format!("{signature} -> {call}"), |out| {
                    let (service, rest) =
                        (&service.name.idl, description(function, |_| String::new()));
                    out.line(format!(
                        "::tickwire_thrift::thrift_call!(self.0, {service:?} {rest})"
                    ));
                });
            }
        });
    }

    /// Functions that throw alike share one enum, under a name for each.
    fn errors(&mut self, view: &View<'_>) {
        let mut written = BTreeMap::new();
        for (function, name) in view.functions() {
            let Some(name) = name else { continue };
            let variants = self.variants(&function.throws);
            self.line("");
            self.doc(&format!("What {}.{} throws.", view.service.name.idl, function.name.idl));
            let ids = function.throws.iter().map(|field| field.id);
            let first = *written.entry(Vec::from_iter(ids.zip(variants.clone()))).or_insert(name);
            if first != name {
                self.line(format!("pub type {name} = {first};"));
                continue;
            }
            let variants = || function.throws.iter().zip(&variants);
            self.line("#[derive(Clone, Debug, PartialEq)]");
            self.block(format!("pub enum {name}"), |out| {
                for (field, (variant, ty, _)) in variants() {
                    out.doc(&field.name.doc);
                    out.line(format!("{variant}({ty}),"));
                }
            });
            let entries = variants().map(|(field, (variant, ty, is_unique))| match is_unique {
                true => format!("{}: {variant}({ty})", field.id),
                false => format!("{}: {variant}", field.id),
            });
            self.invoke("thrift_throws", name, entries);
        }
    }

    /// Each variant's name and type, and whether no other has that type. Variants are named after
    /// their exceptions, since fields tend to be called `e1` and `e2`, unless two would be alike.
    fn variants(&self, throws: &[Field]) -> Vec<(String, String, bool)> {
        let program = self.program;
        let exceptions: Vec<_> =
            throws.iter().filter_map(|field| program.as_struct(&field.ty)).collect();
        let name = |exception: &usize| &program.structs[*exception].name.rust;
        let are_distinct = BTreeSet::from_iter(exceptions.iter().map(name)).len() == throws.len();
        let variant = |(field, exception): (&Field, &usize)| {
            let variant = if are_distinct { name(exception) } else { &field.name.rust };
            let is_unique = exceptions.iter().filter(|other| *other == exception).count() == 1;
            (variant.clone(), self.ty(&field.ty), is_unique)
        };
        throws.iter().zip(&exceptions).map(variant).collect()
    }

    /// What a function returns and what it throws, as the parameters of a `Result` or a `Call`.
    fn results(&self, function: &Function, error: Option<&str>) -> String {
        let returns = function.returns.as_ref().map_or("()".to_owned(), |ty| self.ty(ty));
        match error.map(str::to_owned).or_else(|| Some(self.ty(&function.throws.first()?.ty))) {
            Some(throws) => format!("{returns}, {throws}"),
            None => returns,
        }
    }

    /// The type that a client takes for an argument, which it only has to encode.
    fn borrowed(&self, arg: &Field) -> String {
        let ty = match self.program.underlying(&arg.ty) {
            Type::String => "&str".to_owned(),
            Type::Binary => "&[u8]".to_owned(),
            Type::List(element) => format!("&[{}]", self.ty(element)),
            Type::Set(_) | Type::Map(..) | Type::Struct(_) => format!("&{}", self.ty(&arg.ty)),
            _ => self.ty(&arg.ty),
        };
        match arg.presence {
            Presence::Optional => format!("{}<{ty}>", self.library("Option")),
            Presence::Required | Presence::Defaulted => ty,
        }
    }
}

fn extends(parent: Option<String>) -> String {
    parent.map_or(String::new(), |parent| format!(" extends {parent}"))
}

/// A function as `thrift_processor` and `thrift_call` read it.
fn description(function: &Function, default: impl Fn(&Field) -> String) -> String {
    let only_exception = if let [only] = &function.throws[..] { only.id } else { 0 };
    let arguments = function.args.iter().map(|arg| {
        let mode = match arg.presence {
            Presence::Required => "required",
            Presence::Optional => "optional",
            Presence::Defaulted => "field",
        };
        format!("{}: {mode} {}{}", arg.id, arg.name.rust, default(arg))
    });
    let arguments = arguments.collect::<Vec<_>>().join(", ");
    format!("{:?} {} {only_exception} ({arguments})", function.name.idl, function.oneway)
}

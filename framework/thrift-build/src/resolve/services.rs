//! Services: what they extend, and their functions.

use super::fields::Owner;
use super::scope::Among;
use super::{Case, Namespace, Resolver, graph};
use crate::MAX_DEPTH;
use crate::error::Result;
use crate::model::{Function, Item, Name, Service, StructKind};
use crate::syntax::{self, Word};

impl Resolver<'_> {
    pub(super) fn services(&mut self) -> Result<()> {
        for (name, written) in &self.services {
            let extends =
                written.extends.as_ref().map(|parent| self.service(parent)).transpose()?;
            self.program.services.push(Service {
                name: name.clone(),
                extends,
                functions: Vec::new(),
            });
        }
        let parents = self.program.services.iter().map(|service| Vec::from_iter(service.extends));
        let order = graph::order(&parents.collect::<Vec<_>>()).map_err(|index| {
            let Name { idl, span, .. } = &self.services[index].0;
            span.fault(format!("the service `{idl}` extends itself"))
        })?;
        for index in order {
            self.program.services[index].functions = self.functions(index)?;
        }
        Ok(())
    }

    fn service(&self, Word { text, span }: &Word) -> Result<usize> {
        match self.find(Among::Types, text, *span) {
            Some(Item::Service(index)) => Ok(index),
            Some(_) => Err(span.fault(format!("`{text}` is a type, not a service"))),
            None => Err(self.unknown((Among::Types, "service"), text, *span, [])),
        }
    }

    /// The functions of a service whose ancestors have theirs.
    fn functions(&self, index: usize) -> Result<Vec<Function>> {
        let (Name { idl, span, .. }, written) = &self.services[index];
        if self.program.lineage(index).count() > MAX_DEPTH {
            return Err(span.fault(format!("`{idl}` extends services more than {MAX_DEPTH} deep")));
        }
        let inherited = self.program.lineage(index).flat_map(|service| &service.functions);
        let inherited: Vec<_> = inherited.map(|function| &function.name).collect();
        let mut namespace = Namespace::reserving(inherited.iter().map(|name| name.rust.as_str()));
        let names = namespace.claim_all(&written.functions, Case::Snake)?;
        let resolve = |(name, written): (Name, &syntax::Named<_>)| {
            if let Some(first) = inherited.iter().find(|first| first.idl == name.idl) {
                let fault = name.span.fault(format!("`{idl}` already inherits `{}`", name.idl));
                return Err(fault.see(first.span, "first defined here"));
            }
            self.function(name, &written.item)
        };
        names.into_iter().zip(&written.functions).map(resolve).collect()
    }

    fn function(&self, name: Name, written: &syntax::Function) -> Result<Function> {
        let answer =
            written.returns.iter().chain(written.throws.iter().map(|field| &field.item.ty)).next();
        if let (true, Some(answer)) = (written.oneway, answer) {
            let cause = "a oneway function gets no answer, so it cannot return or throw anything";
            return Err(answer.span.fault(cause));
        }
        let returns = written.returns.as_ref().map(|ty| self.ty(ty)).transpose()?;
        let args =
            self.with_defaults(self.fields(&written.args, Owner::Arguments)?, &written.args)?;
        let throws = self.fields(&written.throws, Owner::Throws)?;
        for (field, written) in throws.iter().zip(&written.throws) {
            let kind =
                self.program.as_struct(&field.ty).map(|index| self.program.structs[index].kind);
            if kind != Some(StructKind::Exception) {
                let cause = format!(
                    "`{}` is not an exception, so it cannot be thrown",
                    self.spell(&field.ty)
                );
                return Err(written.item.ty.span.fault(cause));
            }
        }
        Ok(Function { name, oneway: written.oneway, returns, args, throws })
    }
}

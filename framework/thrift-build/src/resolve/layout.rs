//! What follows from the whole graph of structs: which fields are boxed, which traits each struct
//! can have, and whether its default value is finite.

use super::graph;
use crate::error::Result;
use crate::model::{Field, Name, Presence, Program, Struct, StructKind, Type, Value};

/// A struct that would be larger than this boxes its optional structs. One with dozens, of which
/// one is set, would otherwise fill lists and stacks with empty room.
const MAX_INLINE: usize = 2048;

/// About the size of anything but a struct.
const FIELD_SIZE: usize = 24;

pub(super) fn lay_out(program: &mut Program) -> Result<()> {
    let defaults_order = order_by_defaults(program)?;
    box_cycles(program);
    let sizes = box_large(program);
    for index in defaults_order {
        let heaps =
            program.structs[index].fields.iter().map(|field| default_heap(program, field, &sizes));
        program.structs[index].default_heap =
            heaps.fold(0, usize::saturating_add).min(i32::MAX as usize);
    }
    mark_doubles_and_keys(program);
    Ok(())
}

/// The structs, each after those whose default is part of its own.
fn order_by_defaults(program: &Program) -> Result<Vec<usize>> {
    let needs = edges(program, |field| {
        let mut needs = Vec::new();
        match &field.default {
            Some(default) => {
                each_value(default, &mut |value| needs.extend(completed_from(program, value)))
            }
            None if field.presence == Presence::Optional => {}
            None => needs.extend(program.as_struct(&field.ty)),
        }
        needs
    });
    graph::order(&needs).map_err(|index| {
        let Name { idl, span, .. } = &program.structs[index].name;
        (span.fault(format!("every `{idl}` would hold another, without end")))
            .help("make a field on the way back to it optional, with no default")
    })
}

/// Boxes each optional field that leads back to its owner. Every cycle has one by now.
fn box_cycles(program: &mut Program) {
    for group in graph::components(&edges(program, |field| Vec::from_iter(inline(program, field))))
    {
        for index in &group {
            box_optionals(program, *index, |target| group.binary_search(&target).is_ok());
        }
    }
}

/// Returns about how large each struct is.
fn box_large(program: &mut Program) -> Vec<usize> {
    let mut sizes = vec![0; program.structs.len()];
    let order = graph::components(&edges(program, |field| Vec::from_iter(inline(program, field))));
    for index in order.into_iter().flatten() {
        if size(program, index, &sizes) > MAX_INLINE {
            box_optionals(program, index, |_| true);
        }
        sizes[index] = size(program, index, &sizes);
    }
    sizes
}

fn box_optionals(program: &mut Program, index: usize, wanted: impl Fn(usize) -> bool) {
    let mut fields = std::mem::take(&mut program.structs[index].fields);
    for field in fields.iter_mut().filter(|field| field.presence == Presence::Optional) {
        field.boxed |= program.as_struct(&field.ty).is_some_and(&wanted);
    }
    program.structs[index].fields = fields;
}

fn size(program: &Program, index: usize, sizes: &[usize]) -> usize {
    let Struct { kind, fields, .. } = &program.structs[index];
    let fields =
        fields.iter().map(|field| inline(program, field).map_or(FIELD_SIZE, |held| sizes[held]));
    fields.fold(0, if *kind == StructKind::Union { usize::max } else { usize::saturating_add })
}

/// About what a field's default allocates, given that of the structs that it needs.
fn default_heap(program: &Program, field: &Field, sizes: &[usize]) -> usize {
    let heap_of = |index: usize| program.structs[index].default_heap;
    let mut heap = 0;
    match (&field.default, program.as_struct(&field.ty)) {
        (Some(default), _) => each_value(default, &mut |value| {
            let own = match value {
                Value::String(text) => text.len(),
                Value::List(items) | Value::Set(items) => items.len() * FIELD_SIZE,
                Value::Map(entries) => entries.len() * 2 * FIELD_SIZE,
                Value::Struct(index, _) => sizes[*index].saturating_add(heap_of(*index)),
                _ => 0,
            };
            heap = own.saturating_add(heap);
        }),
        (None, Some(index)) if field.presence != Presence::Optional => {
            heap = heap_of(index).saturating_add(if field.boxed { sizes[index] } else { 0 });
        }
        (None, _) => {}
    }
    heap
}

fn mark_doubles_and_keys(program: &mut Program) {
    let holds = edges(program, |field| structs_in(program, &field.ty, false));
    for group in graph::components(&holds) {
        let has_double = group.iter().any(|index| {
            program.structs[*index].fields.iter().any(|field| program.has_double(&field.ty))
                || holds[*index].iter().any(|held| program.structs[*held].has_double)
        });
        group.iter().for_each(|index| program.structs[*index].has_double = has_double);
    }

    let functions = program.services.iter().flat_map(|service| &service.functions);
    let fields = (program.structs.iter().flat_map(|owner| &owner.fields))
        .chain(functions.clone().flat_map(|function| &function.args));
    let types = (fields.map(|field| &field.ty))
        .chain(functions.filter_map(|function| function.returns.as_ref()))
        .chain(program.typedefs.iter().map(|typedef| &typedef.ty))
        .chain(program.constants.iter().map(|constant| &constant.ty));
    let mut in_key = vec![false; holds.len()];
    for key in types.flat_map(|ty| structs_in(program, ty, true)) {
        graph::visit(&holds, key, &mut in_key);
    }
    program.structs.iter_mut().zip(in_key).for_each(|(owner, in_key)| owner.in_key = in_key);
}

fn edges(program: &Program, of_field: impl Fn(&Field) -> Vec<usize>) -> Vec<Vec<usize>> {
    program.structs.iter().map(|owner| owner.fields.iter().flat_map(&of_field).collect()).collect()
}

/// The struct that lies within `field` itself, with no pointer between.
fn inline(program: &Program, field: &Field) -> Option<usize> {
    program.as_struct(&field.ty).filter(|_| !field.boxed)
}

fn structs_in(program: &Program, ty: &Type, only_keys: bool) -> Vec<usize> {
    let mut found = Vec::new();
    program.leaves(ty, false, &mut |leaf, in_key| {
        found.extend(program.as_struct(leaf).filter(|_| in_key || !only_keys));
    });
    found
}

/// The struct whose default supplies what `value` leaves out, if it leaves anything out.
fn completed_from(program: &Program, value: &Value) -> Option<usize> {
    let Value::Struct(index, given) = value else { return None };
    (!program.structs[*index].is_complete(given)).then_some(*index)
}

fn each_value(value: &Value, visit: &mut impl FnMut(&Value)) {
    visit(value);
    match value {
        Value::List(items) | Value::Set(items) => {
            items.iter().for_each(|item| each_value(item, visit))
        }
        Value::Map(entries) => {
            entries
                .iter()
                .flat_map(|(key, value)| [key, value])
                .for_each(|part| each_value(part, visit));
        }
        Value::Struct(_, fields) => fields.iter().for_each(|(_, field)| each_value(field, visit)),
        _ => {}
    }
}

//! Random values of the generated types, and what each should be on the wire.

use proptest::collection::{btree_map, btree_set, vec};
use proptest::option;
use proptest::prelude::*;
use thrift::protocol::TType;
use tickwire_idl_checks::everything::geometry::Point;
use tickwire_idl_checks::everything::units::Axis;
use tickwire_idl_checks::everything::{Choice, Colour, Everything, Scalars};
use tickwire_thrift::wire::{Bytes, Double, Uuid};

use crate::tree::{Tree, integer};

fn text() -> impl Strategy<Value = String> {
    vec(any::<char>(), 0..6).prop_map(String::from_iter)
}

fn binary() -> impl Strategy<Value = Bytes> {
    prop_oneof![9 => vec(any::<u8>(), 0..6), 1 => vec(any::<u8>(), 126..130)].prop_map(Bytes::from)
}

fn colour() -> impl Strategy<Value = Colour> {
    (-3..12).prop_map(Colour::from)
}

fn scalars() -> impl Strategy<Value = Scalars> {
    let numbers = (any::<(bool, i8, f64, u128)>(), [integer(), integer(), integer()]);
    (numbers, text(), binary(), colour()).prop_map(|(numbers, text, raw, colour)| {
        let ((flag, tiny, real, id), [small, medium, large]) = numbers;
        let (small, medium, id) = (small as i16, medium as i32, Uuid::from_u128(id));
        Scalars { flag, tiny, small, medium, large, real, text, raw, id, colour }
    })
}

fn choice() -> impl Strategy<Value = Choice> {
    let leaf = prop_oneof![
        any::<bool>().prop_map(Choice::Flag),
        text().prop_map(Choice::Text),
        scalars().prop_map(Choice::Scalars),
        any::<f64>().prop_map(Choice::Real),
    ];
    leaf.prop_recursive(2, 4, 2, |inner| {
        prop_oneof![
            vec(inner.clone(), 0..3).prop_map(Choice::Several),
            inner.prop_map(|choice| Choice::Wrapped(choice.into())),
        ]
    })
}

pub(crate) fn everything() -> impl Strategy<Value = Everything> {
    let double = || any::<f64>().prop_map(Double);
    let point = (any::<[f64; 2]>(), 0..5).prop_map(|([x, y], axis)| Point {
        x,
        y,
        facing: Some(Axis::from(axis)),
    });
    let containers = (
        vec(any::<bool>(), 0..18),
        btree_set(any::<i16>(), 0..18),
        btree_map(text(), vec(integer(), 0..3), 0..3),
        btree_map(double(), btree_set(vec(double(), 0..2), 0..3), 0..3),
        btree_map(point, colour(), 0..3),
        btree_set(choice(), 0..3),
        btree_map(any::<bool>(), binary(), 0..2),
    );
    let others =
        (scalars(), any::<(Option<bool>, bool, Option<i32>)>(), option::of(choice()), text());
    let flat = (containers, others).prop_map(|(containers, others)| {
        let (flags, smalls, series, by_double, by_struct, choices, far) = containers;
        let (scalars, (flag, zero, negative), choice, unnumbered) = others;
        let (children, next) = Default::default();
        Everything {
            scalars,
            flag,
            flags,
            smalls,
            series,
            by_double,
            by_struct,
            choices,
            choice,
            children,
            next,
            far,
            zero,
            negative,
            unnumbered,
        }
    });
    let flat = flat.boxed();
    (flat.clone(), vec(flat.clone(), 0..2), option::of(flat))
        .prop_map(|(own, children, next)| Everything { children, next: next.map(Box::new), ..own })
}

fn each<T>(items: impl IntoIterator<Item = T>, tree: impl Fn(T) -> Tree) -> Vec<Tree> {
    items.into_iter().map(tree).collect()
}

fn map<T>(
    types: [TType; 2],
    entries: impl IntoIterator<Item = T>,
    entry: impl Fn(T) -> [Tree; 2],
) -> Tree {
    Tree::Map(types, entries.into_iter().map(entry).collect())
}

pub(crate) fn scalars_tree(value: &Scalars) -> Tree {
    let values = [
        Tree::Bool(value.flag),
        Tree::I8(value.tiny),
        Tree::I16(value.small),
        Tree::I32(value.medium),
        Tree::I64(value.large),
        Tree::Double(value.real),
        Tree::text(&value.text),
        Tree::Bytes(value.raw.to_vec()),
        Tree::Uuid(value.id),
        Tree::I32(value.colour.number()),
    ];
    Tree::Struct((1..).zip(values).collect())
}

fn choice_tree(value: &Choice) -> Tree {
    Tree::Struct(vec![match value {
        Choice::Flag(flag) => (1, Tree::Bool(*flag)),
        Choice::Text(text) => (2, Tree::text(text)),
        Choice::Scalars(scalars) => (3, scalars_tree(scalars)),
        Choice::Several(several) => (4, Tree::List(TType::Struct, each(several, choice_tree))),
        Choice::Wrapped(wrapped) => (5, choice_tree(wrapped)),
        Choice::Real(real) => (6, Tree::Double(*real)),
        Choice::Unrecognized(_) => unreachable!("none is generated"),
    }])
}

fn point_tree(Point { x, y, facing }: &Point) -> Tree {
    Tree::Struct(vec![
        (1, Tree::Double(*x)),
        (2, Tree::Double(*y)),
        (3, Tree::I32(facing.unwrap().into())),
    ])
}

pub(crate) fn everything_tree(value: &Everything) -> Tree {
    let longs = |list: &Vec<i64>| Tree::List(TType::I64, each(list.iter().copied(), Tree::I64));
    let doubles =
        |list: &Vec<Double>| Tree::List(TType::Double, each(list, |real| Tree::Double(real.0)));
    let series = map([TType::String, TType::List], &value.series, |(key, list)| {
        [Tree::text(key), longs(list)]
    });
    let by_double = map([TType::Double, TType::Set], &value.by_double, |(key, set)| {
        [Tree::Double(key.0), Tree::Set(TType::List, each(set, doubles))]
    });
    let by_struct = map([TType::Struct, TType::I32], &value.by_struct, |(key, colour)| {
        [point_tree(key), Tree::I32(colour.number())]
    });
    let far = map([TType::Bool, TType::String], &value.far, |(key, raw)| {
        [Tree::Bool(*key), Tree::Bytes(raw.to_vec())]
    });
    let fields = [
        (-8, Some(Tree::text(&value.unnumbered))),
        (-7, value.negative.map(Tree::I32)),
        (0, Some(Tree::Bool(value.zero))),
        (1, Some(scalars_tree(&value.scalars))),
        (2, value.flag.map(Tree::Bool)),
        (3, Some(Tree::List(TType::Bool, each(value.flags.iter().copied(), Tree::Bool)))),
        (4, Some(Tree::Set(TType::I16, each(value.smalls.iter().copied(), Tree::I16)))),
        (5, Some(series)),
        (6, Some(by_double)),
        (7, Some(by_struct)),
        (8, Some(Tree::Set(TType::Struct, each(&value.choices, choice_tree)))),
        (9, value.choice.as_ref().map(choice_tree)),
        (10, Some(Tree::List(TType::Struct, each(&value.children, everything_tree)))),
        (11, value.next.as_deref().map(everything_tree)),
        (300, Some(far)),
    ];
    Tree::Struct(fields.into_iter().filter_map(|(id, tree)| Some((id, tree?))).collect())
}

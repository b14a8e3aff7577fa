//! What generated code looks like, and what it does.

use std::collections::{BTreeMap, BTreeSet};

use thrift::protocol::TType;
use tickwire_idl_checks::everything::geometry::Point;
use tickwire_idl_checks::everything::units::Axis;
use tickwire_idl_checks::everything::*;
use tickwire_idl_checks::{awkward, inventory};
use tickwire_thrift::wire::{Double, Protocol};

use crate::tree::Tree;
use crate::{PROTOCOLS, snapshot};

#[test]
fn the_output_reads_well() {
    let code = include_str!(concat!(env!("OUT_DIR"), "/inventory.rs"));
    snapshot("generated_types", &code[code.find("mod inventory").unwrap()..]);
    assert_eq!(inventory::Item::default().amount, 1.0);
}

#[test]
fn comments_stay_text() {
    let code = include_str!(concat!(env!("OUT_DIR"), "/awkward.rs"));
    let from = code[..code.find("a fence").unwrap()].rfind("\n\n").unwrap();
    snapshot(
        "generated_comments",
        &code[from..code.find("::tickwire_thrift::thrift_struct!(Documented").unwrap()],
    );
}

#[test]
fn names_that_collide_or_are_keywords_keep_their_own_fields() {
    let numbered =
        |values: &[i32]| Tree::Struct((1..).zip(values.iter().copied().map(Tree::I32)).collect());
    let bytes = numbered(&[1, 2, 3, 4, 5, 6]).bytes(Protocol::Binary);
    let colliding = awkward::UserId2 { foo_bar_3: 1, foo_bar_4: 2, foo_bar: 3, foo_bar_2: 4 };
    assert_eq!(Protocol::Binary.decode(&bytes), Ok(colliding));
    let keywords = awkward::Self_ { self_: 1, super_: 2, crate_: 3, r#type: 4, n: 5, n_1: 6 };
    assert_eq!(Protocol::Binary.decode(&bytes), Ok(keywords));
    assert_eq!(awkward::Ok::from(2), awkward::Ok::Unrecognized2);
    assert_eq!((awkward::PI, awkward::PI_2 as i32, awkward::MATCH.as_slice()), (3, 3, &[1][..]));
}

#[test]
fn constants_have_their_values() {
    assert_eq!((ANSWER, LEAST, NARROWED, FROM_ENUM, YES), (42, i64::MIN, 60i16, 10, true));
    assert_eq!((WHOLE, SMALL, RAW, FAVOURITE), (3.0, -0.0005, "é\r".as_bytes(), Colour::Green));
    assert!(TEXT.starts_with("tab\t, back\\slash, é"));
    assert_eq!(ID.to_string(), "00112233-4455-6677-8899-aabbccddeeff");
    assert_eq!(*REALS, BTreeSet::from([Double(1.5), Double(2.0)]));
    assert!(NONE.is_empty());
    assert_eq!(*NESTED, BTreeMap::from([(vec![Double(1.0), Double(2.0)], 3.0)]));
    let point = |x, facing| Point { x, y: 0.0, facing: Some(facing) };
    assert_eq!(*PATH, [point(0.0, Axis::Z), point(1.5, Axis::X)]);
    assert_eq!(*CHOSEN, Choice::Wrapped(Choice::Several(vec![Choice::Flag(true)]).into()));
}

#[test]
fn enums_count_on_and_keep_unknown_numbers() {
    let numbers: Vec<_> = Colour::VALUES.iter().map(|colour| colour.number()).collect();
    assert_eq!(numbers, [-2, -1, 0, 10, i32::MAX]);
    assert_eq!(Colour::from_name("ORANGE"), Some(Colour::Orange));
    assert_eq!(Colour::from_name("Orange"), None);
    assert_eq!(format!("{} {}", Colour::Lime, Colour::from(5)), "GREEN 5");
    assert!(Colour::Yellow < Colour::from(5) && Colour::from(5) < Colour::Green);
    assert_eq!((Colour::default(), Axis::default()), (Colour::Yellow, Axis::Unrecognized(0)));
}

#[test]
fn a_field_that_is_absent_or_of_another_type_takes_its_default() {
    let expected = Defaults {
        number: 42,
        text: Some("it's \"so\"\n".into()),
        colours: vec![Colour::Green, Colour::Red, Colour::Yellow],
        point: Some(Point { x: 0.0, y: 0.0, facing: Some(Axis::Z) }),
        needed: false,
        preferred: Some(Preferred::Second("two".into())),
        colour: Colour::Yellow,
    };
    let sent = Tree::Struct(vec![(1, Tree::Bool(true)), (2, Tree::I64(1)), (5, Tree::Bool(false))]);
    for protocol in PROTOCOLS {
        assert_eq!(protocol.decode(&sent.bytes(protocol)).as_ref(), Ok(&expected));
    }
    assert_eq!(Defaults::default(), Defaults { needed: true, ..expected });
}

#[test]
fn a_field_that_comes_replaces_its_default_and_any_earlier_value_whole() {
    let point = |id| Tree::Struct(vec![(id, Tree::Double(5.0))]);
    // An empty container's element type means nothing.
    let no_colours = Tree::List(TType::String, Vec::new());
    let empty_union = Tree::Struct(Vec::new());
    let sent = Tree::Struct(vec![
        (3, no_colours),
        (4, point(1)),
        (4, point(2)),
        (5, Tree::Bool(true)),
        (6, empty_union),
    ]);
    for protocol in PROTOCOLS {
        let read: Defaults = protocol.decode(&sent.bytes(protocol)).unwrap();
        assert_eq!(read.colours, []);
        assert_eq!(read.point, Some(Point { y: 5.0, ..Point::default() }));
        assert!(
            matches!(read.preferred, Some(Preferred::Unrecognized(field)) if field.id().is_none())
        );
    }
}

#[test]
fn a_union_prefers_the_field_that_it_knows() {
    let sent =
        Tree::Struct(vec![(1, Tree::I8(0)), (2, Tree::text("known")), (99, Tree::Bool(true))]);
    for protocol in PROTOCOLS {
        assert_eq!(protocol.decode(&sent.bytes(protocol)), Ok(Choice::Text("known".into())));
    }
}

#[test]
fn keys_with_doubles_have_a_total_order() {
    let points = [f64::NAN, 0.0, f64::NAN, -0.0, -1.0].map(|x| Point { x, ..Point::default() });
    let sorted: Vec<_> =
        BTreeSet::from(points).iter().map(|point| format!("{:?}", point.x)).collect();
    assert_eq!(sorted, ["-1.0", "-0.0", "0.0", "NaN"]);
    let several =
        |reals: &[f64]| Choice::Several(reals.iter().copied().map(Choice::Real).collect());
    let ascending = [
        Choice::Flag(true),
        several(&[1.0]),
        several(&[1.0, 0.0]),
        several(&[2.0]),
        Choice::default(),
    ];
    assert!(ascending.is_sorted_by(|a, b| a.cmp(b).is_lt() && b.cmp(a).is_gt()));
}

#[test]
fn an_exception_is_an_error() {
    let error = tickwire::Error::other(Refused { reason: "full".into(), cause: None });
    assert_eq!(error.to_string(), r#"Refused { reason: "full", cause: None }"#);
}

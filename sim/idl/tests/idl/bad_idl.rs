//! Each way for one file to be wrong, and the message that it gets.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use tickwire_idl_checks::{PHRASES, check_compiler};
use tickwire_thrift_build::{Compiler, Error, Location};

use crate::{seeded, snapshot};

fn compile(idl: impl AsRef<[u8]>) -> Result<(), Error> {
    Compiler::new().generate_from("bad.thrift", idl.as_ref()).map(drop)
}

fn reports(name: &str, cases: &[&str]) {
    let reports: Vec<_> =
        cases.iter().map(|idl| compile(idl).expect_err(idl).to_string()).collect();
    snapshot(name, &reports.join("\n\n"));
}

#[test]
fn bad_syntax() {
    reports(
        "idl_syntax_errors",
        &[
            "strcut A {}",
            "struct A {\n  1: i32 a\n",
            "struct A {\n  1: i32 a\nstruct B {}",
            "struct A {\n  1 i32 a\n}",
            "struct A {\n\t1: i32\n\t2: i32 b\n}",
            "struct A { 1: list<i32 a }",
            "struct a.B {}",
            "enum E { A = 1.5 }",
            "include other.thrift",
            "/** never closed\nstruct A {}",
            "const string S = \"open\nconst i32 I = 1",
            "const string S = 'a\\qb'",
            "const string S = “curly”",
            "const i32 I = 12abc",
            "const double D = 1e999",
            "/* é */ struct Größe {}",
        ],
    );
}

#[test]
fn bad_definitions() {
    reports(
        "idl_definition_errors",
        &[
            "struct User {}\nstruct A { 1: Usr user }",
            "struct A { 1: String name }",
            "struct A { 1: float ratio }",
            "struct A { 1: shared.Id id }",
            "struct A { 1: void nothing }",
            "service S {}\ntypedef S T",
            "struct string {}",
            "struct A {}\nenum A {}",
            "struct A {\n  1: i32 a\n  2: i64 a\n}",
            "struct A {\n  1: i32 a\n  1: i32 b\n}",
            "struct A { 32768: i32 a }",
            "enum E { A, A }",
            "enum E { A = 0x7fffffff, B }",
            "typedef list<B> A\ntypedef A B",
            "struct A { 1: required B b }\nstruct B { 1: required A a }",
            "struct A { 1: optional A next = {} }",
            "union U { 1: i32 a = 1, 2: i32 b = 2 }",
            "service S extends T {}\nservice T extends S {}",
            "struct A {}\nservice S extends A {}",
            "service S { void f(), void f(1: i32 a) }",
            "service S { void f() }\nservice T extends S { void f() }",
            "service S { oneway i32 f() }",
            "struct A {}\nservice S { void f() throws (1: A a) }",
            "exception A {}\nservice S { void f() throws (0: A a) }",
        ],
    );
}

#[test]
fn bad_values() {
    reports(
        "idl_value_errors",
        &[
            "const i8 I = 128",
            "const i64 I = 9223372036854775808",
            "const i32 I = 1.5",
            "const bool B = 2",
            "const list<string> L = ['a', 2]",
            "const uuid U = '1234'",
            "const i32 LIMIT = 1\nconst i32 I = LIMT",
            "const i32 A = B\nconst i32 B = A",
            "const i32 BIG = 1000\nstruct A { 1: i8 small = BIG }",
            "enum E { FIRST }\nconst E A = E.FRIST",
            "enum E { FIRST }\nconst E A = 1",
            "struct A { 1: i32 count }\nconst A B = { 'cuont': 1 }",
            "struct A { 1: i32 a }\nconst A B = { 'a': 1, 'a': 2 }",
            "union U { 1: i32 a, 2: i32 b }\nconst U B = { 'a': 1, 'b': 2 }",
        ],
    );
}

#[test]
fn an_error_gives_its_place_in_characters() {
    let error = compile("\u{feff}\r\n/* é */ struct 1").unwrap_err();
    assert_eq!(error.cause(), "expected the type's name, found `1`");
    assert_eq!(
        error.location(),
        Some(&Location { file: "bad.thrift".into(), line: 2, column: 16 })
    );
}

#[test]
fn bytes_that_are_not_utf8_pass_only_in_a_comment() {
    compile(b"/** caf\xe9 */ struct A {} # \xff").unwrap();
    assert_eq!(
        compile(b"const string S = 'caf\xe9'").unwrap_err().cause(),
        "this is not UTF-8 text"
    );
}

/// `first`, and then a line for each number from 1 to `count`.
fn chain(first: &str, count: usize, line: impl Fn(usize, usize) -> String) -> String {
    (1..=count).fold(format!("{first}\n"), |idl, own| idl + &line(own, own - 1) + "\n")
}

#[test]
fn what_nests_or_multiplies_without_bound_is_refused() {
    let too_deep = "this nests more than 64 deep";
    let doubling_values = |own, last| {
        format!("typedef list<T{last}> T{own} const T{own} C{own} = [C{last}, C{last}, C{last}]")
    };
    for (idl, cause) in [
        (format!("typedef {}", "list<".repeat(100_000)), too_deep),
        (format!("const i32 C = {}", "[{".repeat(100_000)), too_deep),
        (format!("struct A {}", "{ 1: i32 a xsd_attrs ".repeat(10_000)), too_deep),
        (
            chain("typedef i8 T0", 99, |own, last| format!("typedef list<T{last}> T{own}")),
            "`T65` nests more than 64 deep",
        ),
        (
            chain("typedef i8 T0", 60, |own, last| format!("typedef map<T{last}, T{last}> T{own}")),
            "`T8` stands for more than 1000 types",
        ),
        (
            chain("typedef i8 T0", 5000, |own, last| format!("typedef T{last} T{own}")),
            "`T1000` stands for more than 1000 types",
        ),
        (
            chain("const i8 C0 = 0", 99, |own, last| format!("const i8 C{own} = C{last}")),
            "this value nests more than 64 deep",
        ),
        (
            chain(
                &format!("typedef string T0 const T0 C0 = '{}'", "x".repeat(1000)),
                30,
                doubling_values,
            ),
            "written out, the constants take more than 16 MiB",
        ),
        (
            chain("service S0 {}", 99, |own, last| format!("service S{own} extends S{last} {{}}")),
            "`S64` extends services more than 64 deep",
        ),
    ] {
        let error = compile(idl).unwrap_err();
        assert_eq!(error.cause(), cause);
        assert!(error.to_string().len() < 2000, "{error}");
    }
}

#[test]
fn a_long_ring_of_structs_compiles() {
    let ring = chain("struct S0 { 1: S5000 next }", 5000, |own, last| {
        format!("struct S{own} {{ 1: S{last} next }}")
    });
    compile(ring).unwrap();
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn no_text_upsets_the_compiler(input in vec(prop_oneof![any::<u8>(), 128..128 + PHRASES.len() as u8], 0..12)) {
        check_compiler(&input);
    }

    #[test]
    fn no_damage_to_a_file_upsets_the_compiler(at: Index, length in 0..8usize, insert in vec(any::<u8>(), 0..2)) {
        let mut idl = include_bytes!("../../idl/inventory.thrift").to_vec();
        let at = at.index(idl.len() - length);
        idl.splice(at..at + length, insert);
        check_compiler(&idl);
    }
}

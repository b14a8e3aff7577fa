//! What holds for the compiler on any input.

use tickwire_thrift_build::Compiler;

/// What the bytes from 128 up stand for, so that a few random ones often make an IDL that parses.
pub const PHRASES: [&str; 40] = [
    "struct A { 1: ",
    "struct B { 1: required ",
    "union C { 1: ",
    "exception D { ",
    "enum E { X, Y = ",
    "typedef ",
    "const ",
    "service S { ",
    "service T extends S { oneway ",
    "A ",
    "B ",
    "C ",
    "D ",
    "E ",
    "E.X ",
    "K ",
    "i32 ",
    "double ",
    "string ",
    "uuid ",
    "void ",
    "optional ",
    "list<",
    "set<",
    "map<",
    "map<A, double> ",
    "> ",
    "a }\n",
    "a = ",
    "a, 2: ",
    "K = ",
    "f(1: ",
    "a) ",
    "throws (1: ",
    "{ 'a': ",
    "{} ",
    "[1, ",
    "}\n",
    "/** é */",
    "0x7fffffff ",
];

/// Compiles `input`, as it is and with its [`PHRASES`] written out.
///
/// # Panics
///
/// If the compiler does, if an error has no place in the file, or if a byte-order mark and CRLF
/// change the outcome.
pub fn check_compiler(input: &[u8]) {
    let compile = |bytes: &[u8]| {
        // The folder does not exist, so a relative include finds nothing.
        let outcome = Compiler::new().generate_from("missing/input.thrift", bytes);
        outcome.map(|generated| generated.code().to_owned()).map_err(|error| {
            assert!(error.to_string().contains("input.thrift:"), "{error}");
            (error.cause().to_owned(), error.location().expect("each fault has a place").clone())
        })
    };
    let _ = compile(input);

    let mut text = String::new();
    for &byte in input.iter().filter(|byte| **byte != b'\r') {
        match byte.checked_sub(128) {
            Some(phrase) => text += PHRASES[usize::from(phrase) % PHRASES.len()],
            None => text.push(byte.into()),
        }
    }
    let outcome = compile(text.as_bytes());
    if let Err((_, place)) = &outcome {
        let line = text.split('\n').nth(place.line - 1).expect("the line exists");
        assert!(place.column <= line.chars().count() + 1);
    }
    assert_eq!(compile(format!("\u{feff}{}", text.replace('\n', "\r\n")).as_bytes()), outcome);
}

//! The handler of `mirror.thrift`. `interop/thrift` has the same in Python and Java.

use std::collections::{BTreeMap, BTreeSet};

use tickwire::bytes::Bytes;
use tickwire::sync::Mutex;
use tickwire_thrift::{Error, Request, Result};

use crate::mirror::basics::{Base, Colour, Point, Refused};
use crate::mirror::{Choice, Everything, Greeter, Mirror, MirrorFailError, Missing, Tree};

/// A [`Mirror`] and a [`Greeter`].
#[derive(Debug, Default)]
pub struct Reflector {
    notes: Mutex<Vec<String>>,
}

/// The value that each language builds for itself, so that a mistake made both ways still shows.
pub fn sample() -> Everything {
    let leaf = Tree { label: "leaf".into(), children: Vec::new() };
    let by_colour = BTreeMap::from([(Colour::Green, BTreeSet::from([-1, 1 << 40]))]);
    Everything {
        yes: true,
        no: false,
        tiny: i8::MIN,
        small: i16::MIN,
        medium: i32::MAX,
        large: i64::MIN,
        real: -1234.5678e-9,
        text: "张三 é 🦀".into(),
        blob: Bytes::from_static(&[0, 0xff, 0x80, 0x0a]),
        colour: Colour::Blue,
        stamp: 1_800_000_000_000,
        point: Some(Point { x: -3, y: 4 }),
        choice: Some(Choice::Number(-64)),
        tree: Some(Tree { label: "root".into(), children: vec![leaf] }),
        flags: vec![true, false, true],
        tags: ["a".into(), String::new()].into(),
        names: [(-1, "minus".into()), (1, "plus".into())].into(),
        nested: [("deep".into(), vec![by_colour, BTreeMap::new()])].into(),
        by_real: [(0.5.into(), Bytes::from_static(b"half"))].into(),
        many: (-10..10).map(|n| n * 1000).collect(),
        ..Everything::default()
    }
}

impl Base for Reflector {
    fn ping(&self, _: &Request) -> Result<()> {
        Ok(())
    }

    fn add(&self, _: &Request, a: i32, b: i64) -> Result<i64> {
        Ok(b.wrapping_add(a.into()))
    }
}

impl Mirror for Reflector {
    fn sample(&self, _: &Request) -> Result<Everything> {
        Ok(sample())
    }

    fn is_sample(&self, _: &Request, value: Everything) -> Result<bool> {
        Ok(value == sample())
    }

    fn reflect(&self, _: &Request, value: Everything) -> Result<Everything> {
        Ok(value)
    }

    fn reverse(&self, _: &Request, bytes: Bytes) -> Result<Bytes> {
        Ok(bytes.iter().rev().copied().collect())
    }

    fn fail(&self, _: &Request, how: i32) -> Result<(), MirrorFailError> {
        match how {
            1 => Err(Refused { why: "不行".into(), code: 403 }.into()),
            2 => Err(Missing { keys: vec!["a".into(), "b".into()] }.into()),
            3 => Err(Error::other("an undeclared failure")),
            _ => Ok(()),
        }
    }

    fn note(&self, _: &Request, text: String) -> Result<()> {
        self.notes.lock().push(text);
        Ok(())
    }

    fn take_notes(&self, _: &Request) -> Result<Vec<String>> {
        Ok(std::mem::take(&mut self.notes.lock()))
    }
}

impl Greeter for Reflector {
    fn greet(&self, _: &Request, name: String) -> Result<String> {
        Ok(format!("hello, {name}"))
    }
}

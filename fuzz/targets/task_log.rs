//! The task log's reader, on a simulated disk. Records get right checksums, or the fuzzer would
//! never get past them; then any bytes of any file can be harmed.

#![no_main]

// Its crate would bring the whole test suite into this build.
#[path = "../../sim/delay/src/image.rs"]
mod image;

use arbitrary::Arbitrary;
use image::{Image, Standing};
use tickwire_sim::Simulation;

/// Numbers and ids are small, so that records often meet.
#[derive(Arbitrary, Clone, Debug)]
enum Step {
    Put { id: u8, body: Vec<u8> },
    Task { number: u8, due: u64, attempts: u32, id: u8, reason: Option<String> },
    Update { number: u8, due: u64, attempts: u32 },
    Remove { number: u8 },
    Synced,
    Record { kind: u8, payload: Vec<u8> },
    BeginSegment,
    Overwrite { file: u8, at: u16, bytes: Vec<u8> },
    Resize { file: u8, len: u16 },
    Move { file: u8, first: u8 },
}

fn take(image: &mut Image, step: Step) {
    let standing =
        |number: u8, due, attempts| Standing { number: (number % 16).into(), due, attempts };
    let names: Vec<_> = image.files.keys().cloned().collect();
    let name = |file: u8| names[usize::from(file) % names.len()].clone();
    match step {
        Step::Put { id, body } => _ = image.put(&id.to_string(), &body),
        Step::Task { number, due, attempts, id, reason } => {
            image.task(standing(number, due, attempts), &id.to_string(), reason.as_deref(), b"");
        }
        Step::Update { number, due, attempts } => _ = image.update(standing(number, due, attempts)),
        Step::Remove { number } => _ = image.remove((number % 16).into()),
        Step::Synced => _ = image.synced(),
        Step::Record { kind, payload } => _ = image.record(kind % 8, &payload),
        Step::BeginSegment => _ = image.begin_segment(),
        Step::Overwrite { file, at, bytes } => {
            let file = image.files.entry(name(file)).or_default();
            let at = usize::from(at) % (file.len() + 1);
            file.splice(at..file.len().min(at + bytes.len()), bytes);
        }
        Step::Resize { file, len } => {
            image.files.entry(name(file)).or_default().resize(usize::from(len) % 2048, 0);
        }
        Step::Move { file, first } => {
            let bytes = image.files.remove(&name(file)).unwrap_or_default();
            image.files.insert(Image::segment((first % 16).into()), bytes);
        }
    }
}

libfuzzer_sys::fuzz_target!(|steps: Vec<Step>| {
    let mut image = Image::default();
    steps.into_iter().for_each(|step| take(&mut image, step));
    let open = move |_: &_| {
        // A refusal is a right answer. `open` itself checks what either answer implies.
        let _ = image.open("/tmp/tasks".as_ref());
        Ok(())
    };
    Simulation::new(open).run(0).unwrap();
});

//! `put`: one thread reads and parses lines, while the other waits for the store.

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, Read};

use tickwire::sync::mpsc::{self, Receiver, Sender};
use tickwire::{Error, ErrorKind, Result, thread};
use tickwire_delay::{MAX_BATCH, MAX_BODY, Queue, Task};

use crate::lines::{parse_task, write_id};
use crate::output::Output;
use crate::remark;

/// Room for the longest body with every byte escaped in six.
const MAX_LINE: usize = 8 * MAX_BODY;

/// A batch ends once its lines come to this many bytes.
const MAX_BATCH_BYTES: usize = 16 << 20;

const READ_SIZE: usize = 64 << 10;

/// How many reads' worth of lines are parsed ahead.
const READS_AHEAD: usize = 8;

struct Line {
    number: u64,
    len: usize,
    task: Task,
}

/// The lines of one read; or, last of all, what ended the input early.
type Parsed = Result<Vec<Line>>;

struct Input {
    parsed: Receiver<Parsed>,
    ready: VecDeque<Line>,
    failure: Option<Error>,
}

pub(crate) fn run(queue: &Queue, in_flight: usize, output: &mut Output) -> Result<()> {
    let (sender, parsed) = mpsc::sync_channel(READS_AHEAD);
    thread::Builder::new().name("input").spawn(move || {
        let read = thread::catch_panic("reading", || read_lines(&sender)).flatten();
        read.or_else(|error| sender.send(Err(error)))
    })?;
    let mut input = Input { parsed, ready: VecDeque::new(), failure: None };
    let (mut numbers, mut ids) = (Vec::new(), Vec::new());
    loop {
        let tasks = input.next_batch(in_flight.min(MAX_BATCH), &mut numbers);
        let (Some(first), Some(last)) = (numbers.first(), numbers.last()) else {
            return input.failure.map_or(Ok(()), Err);
        };
        let puts = queue.put_all(tasks).wait().map_err(|error| {
            error.context(format_args!("line {first} and those after it may not have been put"))
        })?;
        ids.clear();
        for (put, number) in puts.iter().zip(&numbers) {
            write_id(&put.id, &mut ids);
            if put.is_duplicate {
                remark(format_args!(
                    "line {number}: {:?} is pending already, and stays as it was",
                    put.id
                ));
            }
        }
        output
            .print(&ids)
            .map_err(|error| error.context(format_args!("stopped after line {last}")))?;
    }
}

impl Input {
    /// Up to `max` tasks and their line numbers. It waits only for the first; none means the end.
    fn next_batch(&mut self, max: usize, numbers: &mut Vec<u64>) -> Vec<Task> {
        numbers.clear();
        let (mut tasks, mut bytes) = (Vec::with_capacity(max), 0);
        while tasks.len() < max && bytes < MAX_BATCH_BYTES {
            if let Some(line) = self.ready.pop_front() {
                bytes += line.len;
                numbers.push(line.number);
                tasks.push(line.task);
                continue;
            }
            match if tasks.is_empty() {
                self.parsed.recv().ok()
            } else {
                self.parsed.try_recv().ok()
            } {
                Some(Ok(lines)) => self.ready = lines.into(),
                Some(Err(error)) => self.failure = Some(error),
                None => break,
            }
        }
        tasks
    }
}

/// Sends on what it has before any read that may block, so that a slow writer's ids come promptly.
fn read_lines(sender: &Sender<Parsed>) -> Result<()> {
    let mut input = BufReader::with_capacity(READ_SIZE, io::stdin().lock());
    let (mut bytes, mut lines) = (Vec::new(), Vec::new());
    for number in 1.. {
        let read = read_line(&mut input, number, &mut bytes).map(|line| lines.extend(line));
        if read.is_err() || !input.buffer().contains(&b'\n') {
            let is_heard = sender.send(Ok(std::mem::take(&mut lines))).is_ok();
            if !is_heard || read.is_err() || bytes.is_empty() {
                return read;
            }
        }
    }
    Ok(())
}

/// `None` for a blank line, and at the end, when it leaves `bytes` empty.
fn read_line(input: &mut impl BufRead, number: u64, bytes: &mut Vec<u8>) -> Result<Option<Line>> {
    let bad = |cause| Error::new(ErrorKind::InvalidInput, format!("line {number}: {cause}"));
    bytes.clear();
    let len = input.take(MAX_LINE as u64 + 1).read_until(b'\n', bytes);
    let len = len.map_err(|error| bad(format!("cannot read standard input: {error}")))?;
    if len > MAX_LINE {
        return Err(bad(format!("it has over {MAX_LINE} bytes; a body's limit is {MAX_BODY}")));
    }
    let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes).trim_ascii_end();
    let task = (!text.is_empty()).then(|| parse_task(text)).transpose().map_err(bad)?;
    Ok(task.map(|task| Line { number, len, task }))
}

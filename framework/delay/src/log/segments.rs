//! The log as a row of segment files: appending, syncing, reading back, and dropping the oldest.
//!
//! A failure to find room refuses one record and harms nothing. Any other failure to write or sync
//! leaves the disk in doubt, so the log stops for good, and only recovery can make it safe again.
//! A stopped log touches no file: the manifest may by then vouch for a segment that it thinks open.

use std::collections::{BTreeMap, VecDeque};

use tickwire::bytes::Bytes;
use tickwire::fs::{self, File};
use tickwire::{Error, Result, buggify, sometimes};

use super::LogOptions;
use super::directory::{Directory, Manifest, damaged, segment_name};
use super::record::{Frame, Record, SYNCED_LEN, Stored};

/// Beyond this, records are written without waiting for the end of their batch.
const MAX_BUFFERED: usize = 1 << 20;

/// How many older segments are kept open for reading.
const MAX_READERS: usize = 256;

static ZEROS: [u8; 1 << 16] = [0; _];

pub(super) struct Log {
    directory: Directory,
    options: LogOptions,
    /// Oldest first. The last is the one being written.
    segments: VecDeque<Segment>,
    /// The [`Place::segment`] of the oldest.
    dropped: u32,
    readers: BTreeMap<u32, File>,
    tail: Tail,
    /// The newest records, which are not in the file yet.
    buffer: Vec<u8>,
    /// Whether a change has been appended since the last sync.
    is_dirty: bool,
    /// The bytes of all the segments, and of those that belong to tasks which are still there.
    bytes: u64,
    live_bytes: u64,
    failure: Option<Error>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Segment {
    /// The sequence number that it starts with.
    pub(super) first: u64,
    /// The bytes of its records.
    pub(super) len: u64,
    /// The bytes of those that are the latest full record of a task.
    pub(super) live: u64,
}

/// The end of the newest segment.
pub(super) struct Tail {
    pub(super) file: File,
    /// The file's length. Zeros follow the records, since a sync that need not also store a new
    /// length takes half the time, and since space that is ours cannot run out.
    pub(super) filled: u64,
    pub(super) next_sequence: u64,
    /// Whether all is synced, and no record says so yet.
    pub(super) owes_proof: bool,
}

/// Where a record lies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Place {
    /// Counted from the oldest at the time of opening.
    pub(super) segment: u32,
    pub(super) offset: u32,
    pub(super) len: u32,
}

/// Whether a record may use the last of the space, which is kept for finishing tasks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Reserve {
    Keep,
    Use,
}

/// A task's record, read back.
pub(super) struct Fetched<'a> {
    pub(super) task: Stored<'a>,
    pub(super) body: Bytes,
}

impl Log {
    pub(super) fn new(
        directory: Directory,
        options: LogOptions,
        segments: VecDeque<Segment>,
        tail: Tail,
    ) -> Self {
        Self {
            bytes: segments.iter().map(|segment| segment.len).sum(),
            live_bytes: segments.iter().map(|segment| segment.live).sum(),
            directory,
            options,
            segments,
            dropped: 0,
            readers: BTreeMap::new(),
            tail,
            buffer: Vec::new(),
            is_dirty: false,
            failure: None,
        }
    }

    /// Fails once the log has stopped.
    pub(super) fn check(&self) -> Result<()> {
        self.failure.clone().map_or(Ok(()), Err)
    }

    /// A number that is higher than that of every task so far.
    pub(super) fn next_number(&self) -> u64 {
        self.tail.next_sequence
    }

    pub(super) fn segment_size(&self) -> u64 {
        self.options.segment_size
    }

    pub(super) fn salt(&self) -> u32 {
        self.directory.manifest.salt
    }

    /// The bytes that tasks need, and the rest.
    pub(super) fn live_and_garbage(&self) -> (u64, u64) {
        (self.live_bytes, self.bytes - self.live_bytes)
    }

    /// The oldest segment and its [`Place::segment`], unless it is still being written.
    pub(super) fn oldest(&self) -> Option<(u32, Segment)> {
        (self.segments.len() > 1).then(|| (self.dropped, self.segments[0]))
    }

    /// The bytes that can be appended with no new space.
    pub(super) fn room(&self) -> u64 {
        self.tail.filled - self.end()
    }

    /// Adds a record, which is durable after the next [`sync`](Self::sync). A task's record counts
    /// as live until it is [forgotten](Self::forget).
    pub(super) fn append(&mut self, record: &Record<'_>, reserve: Reserve) -> Result<Place> {
        self.check()?;
        if self.buffer.len() >= MAX_BUFFERED || buggify!("the log writes part of a batch") {
            self.write()?;
        }
        self.make_room(record.len(), reserve)?;
        self.push_proof();
        self.is_dirty = true;
        Ok(self.push(record))
    }

    /// Notes that a task's record has been replaced or removed.
    pub(super) fn forget(&mut self, place: Place) {
        self.segments[place.segment.wrapping_sub(self.dropped) as usize].live -=
            u64::from(place.len);
        self.live_bytes -= u64::from(place.len);
    }

    /// Hands the records so far to the system, so that they survive a kill.
    pub(super) fn write(&mut self) -> Result<()> {
        self.vital(|log| {
            if !log.buffer.is_empty() {
                log.tail.file.write_all_at(&log.buffer, log.written())?;
                log.buffer.clear();
            }
            Ok(())
        })
    }

    /// Makes the records so far survive a power cut.
    pub(super) fn sync(&mut self) -> Result<()> {
        self.write()?;
        if self.is_dirty {
            self.vital(|log| Ok(log.tail.file.sync_data()?))?;
            (self.is_dirty, self.tail.owes_proof) = (false, true);
        }
        Ok(())
    }

    pub(super) fn owes_proof(&self) -> bool {
        self.tail.owes_proof
    }

    /// Records the last sync now, where the next batch would. Until then, damage to the last batch
    /// cannot be told from a torn write.
    pub(super) fn prove(&mut self) -> Result<()> {
        self.check()?;
        self.push_proof();
        self.write()
    }

    /// Leaves the files with every record proven, and no zeros.
    pub(super) fn close(mut self) -> Result<()> {
        self.sync()?;
        if self.tail.owes_proof || self.room() > 0 {
            self.prove()?;
            self.tail.file.set_len(self.end())?;
            self.tail.file.sync_all()?;
        }
        Ok(())
    }

    /// Reads the record of task `number`, and hands it to `visit`.
    pub(super) fn fetch<T>(
        &mut self,
        number: u64,
        place: Place,
        visit: impl FnOnce(&mut Self, Fetched<'_>) -> Result<T>,
    ) -> Result<T> {
        let bytes = Bytes::from(self.read(place)?);
        match Frame::parse(self.salt(), &bytes).and_then(|frame| frame.record()) {
            Some(Record::Task(task)) if task.standing.number == number => {
                visit(self, Fetched { task, body: bytes.slice_ref(task.body) })
            }
            _ => Err(self.damaged_at(place.segment, place.offset.into())),
        }
    }

    pub(super) fn read(&mut self, Place { segment, offset, len }: Place) -> Result<Vec<u8>> {
        let file = if segment == self.newest() {
            if u64::from(offset) >= self.written() {
                self.write()?;
            }
            &self.tail.file
        } else {
            if !self.readers.contains_key(&segment) {
                if self.readers.len() == MAX_READERS {
                    self.readers.pop_first();
                }
                let file = File::open(self.directory.segment(self.segment(segment).first))?;
                self.readers.insert(segment, file);
            }
            &self.readers[&segment]
        };
        let mut bytes = vec![0; len as usize];
        file.read_exact_at(&mut bytes, offset.into())?;
        Ok(bytes)
    }

    pub(super) fn damaged_at(&self, segment: u32, offset: u64) -> Error {
        let path = self.directory.segment(self.segment(segment).first);
        damaged(format_args!("the record at byte {offset} of {path:?} has changed on the disk"))
    }

    /// Ends the newest segment, which has a record, and begins one with `room` bytes to spare.
    pub(super) fn rotate(&mut self, room: u64) -> Result<()> {
        self.check()?;
        let first = self.tail.next_sequence;
        let path = self.directory.segment(first);
        let file =
            File::options().read(true).write(true).create(true).truncate(true).open(&path)?;
        let mut next = Tail { file, filled: 0, next_sequence: first, owes_proof: false };
        if let Err(error) = next.fill(room + self.reserve(), 0) {
            // If this fails too, recovery removes the file.
            let _ = fs::remove_file(path);
            return Err(error);
        }
        self.write()?;
        // The manifest vouches for every segment but the newest, so it comes last.
        self.vital(|log| {
            log.tail.file.set_len(log.end())?;
            log.tail.file.sync_all()?;
            next.file.sync_all()?;
            fs::sync_dir(log.directory.path())?;
            log.directory.store(Manifest { newest: first, ..log.directory.manifest })
        })
        .inspect_err(|_| sometimes!("the log stops as it begins a segment"))?;
        (self.tail, self.is_dirty) = (next, false);
        self.segments.push_back(Segment { first, len: 0, live: 0 });
        Ok(())
    }

    /// Deletes the [oldest](Self::oldest) segment, in which no task is left.
    pub(super) fn drop_oldest(&mut self) -> Result<()> {
        // Whatever replaced its tasks must be durable first.
        self.sync()?;
        let (gone, oldest) = (self.segments[0], self.segments[1].first);
        self.vital(|log| log.directory.store(Manifest { oldest, ..log.directory.manifest }))?;
        self.segments.pop_front();
        self.readers.remove(&self.dropped);
        self.dropped = self.dropped.wrapping_add(1);
        self.bytes -= gone.len;
        fs::remove_file(self.directory.segment(gone.first)).map_err(|error| {
            let name = segment_name(gone.first);
            Error::from(error).context(format_args!("{name} stays until the next opening"))
        })
    }

    fn make_room(&mut self, len: usize, reserve: Reserve) -> Result<()> {
        // A proof can come before the record, and another after it.
        let least = (len + 2 * SYNCED_LEN) as u64;
        let end = self.end();
        let found = if end >= self.segment_size() {
            self.rotate(least)
        } else {
            // A busy log takes space in long steps, and a small one stays small.
            let ahead = end.min(self.segment_size() / 16);
            self.tail.fill(end + least + self.reserve(), ahead)
        };
        if found.is_err() && self.failure.is_none() {
            let may_go_on = reserve == Reserve::Use && self.room() >= least;
            sometimes!(may_go_on, "a full disk leaves room to finish a task");
            sometimes!(!may_go_on, "a full disk refuses a record");
            if may_go_on {
                return Ok(());
            }
        }
        found
    }

    fn push_proof(&mut self) {
        // Only after recovery can room be lacking, and no task depends on the proof.
        let end = self.end() + SYNCED_LEN as u64;
        if std::mem::take(&mut self.tail.owes_proof) && self.tail.fill(end, 0).is_ok() {
            self.push(&Record::Synced);
        }
    }

    fn push(&mut self, record: &Record<'_>) -> Place {
        let len = record.len() as u64;
        let place = Place { segment: self.newest(), offset: self.end() as u32, len: len as u32 };
        record.encode(self.salt(), self.tail.next_sequence, &mut self.buffer);
        self.tail.next_sequence += 1;
        let live = if matches!(record, Record::Task(_)) { len } else { 0 };
        let last = self.segments.len() - 1;
        self.segments[last].len += len;
        self.segments[last].live += live;
        self.bytes += len;
        self.live_bytes += live;
        place
    }

    /// Runs a step whose failure stops the log.
    fn vital(&mut self, step: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        self.check()?;
        self.failure = step(self).err();
        self.check()
    }

    fn reserve(&self) -> u64 {
        (self.segment_size() / 64).max(256)
    }

    fn segment(&self, segment: u32) -> &Segment {
        &self.segments[segment.wrapping_sub(self.dropped) as usize]
    }

    fn newest(&self) -> u32 {
        self.dropped.wrapping_add(self.segments.len() as u32 - 1)
    }

    fn end(&self) -> u64 {
        self.segments[self.segments.len() - 1].len
    }

    fn written(&self) -> u64 {
        self.end() - self.buffer.len() as u64
    }
}

impl Tail {
    /// Makes the file at least `len` long. If it must grow, it tries for `ahead` bytes more.
    fn fill(&mut self, len: u64, ahead: u64) -> Result<()> {
        let goal = if self.filled < len { len + ahead } else { 0 };
        while self.filled < goal {
            let zeros = &ZEROS[..(goal - self.filled).min(ZEROS.len() as u64) as usize];
            match self.file.write_at(zeros, self.filled) {
                Ok(0) => return Err(std::io::Error::from(std::io::ErrorKind::WriteZero).into()),
                Ok(count) => self.filled += count as u64,
                Err(_) if self.filled >= len => break,
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }
}

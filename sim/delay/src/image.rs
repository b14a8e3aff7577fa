//! A store's files, written from the manual's description of the format and not by the store's code.
//!
//! Tests damage an image in known ways, and the fuzzer in any way.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use tickwire::{ErrorKind, EventLoopGroup, Result, fs};
use tickwire_delay::{Listed, LogOptions, State, Store, Task};

const SALT: u32 = 0x5a17_5a17;

/// The only queue that [`Image::open`] looks at.
pub const QUEUE: &str = "q";

/// The contents of a directory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Image {
    /// By name.
    pub files: BTreeMap<String, Vec<u8>>,
    next_sequence: u64,
    newest: u64,
}

impl Default for Image {
    /// A store with no record.
    fn default() -> Self {
        let mut image = Self { files: BTreeMap::new(), next_sequence: 1, newest: 1 };
        image.begin_segment();
        image
    }
}

impl Image {
    /// The name of the segment that starts with this sequence number.
    pub fn segment(first: u64) -> String {
        format!("{first:020}.seg")
    }

    /// Has the next records go to a new segment.
    pub fn begin_segment(&mut self) -> &mut Self {
        self.newest = self.next_sequence;
        self.files.entry(Self::segment(self.newest)).or_default();
        let numbers = [1, self.newest].map(u64::to_le_bytes).concat();
        let mut manifest =
            [b"TWDELAY\n", &[1, SALT].map(u32::to_le_bytes).concat()[..], &numbers].concat();
        manifest.extend(crc32fast::hash(&manifest).to_le_bytes());
        self.files.insert("manifest".into(), manifest);
        self
    }

    /// The bytes of the newest segment.
    pub fn tail(&mut self) -> &mut Vec<u8> {
        self.files.entry(Self::segment(self.newest)).or_default()
    }

    /// Adds a record with a right checksum, whatever its payload.
    pub fn record(&mut self, kind: u8, payload: &[u8]) -> &mut Self {
        let (len, sequence) = (payload.len() as u32, self.next_sequence);
        let covered = [&len.to_le_bytes()[..], &[kind], &sequence.to_le_bytes(), payload].concat();
        let mut checksum = crc32fast::Hasher::new_with_initial(SALT);
        checksum.update(&covered);
        self.tail().extend(checksum.finalize().to_le_bytes().into_iter().chain(covered));
        self.next_sequence += 1;
        self
    }

    /// Adds the record that all before it had been synced.
    pub fn synced(&mut self) -> &mut Self {
        self.record(1, &[])
    }

    /// Adds a task of [`QUEUE`], which is dead if it has a `reason`.
    pub fn task(
        &mut self,
        standing: Standing,
        id: &str,
        reason: Option<&str>,
        body: &[u8],
    ) -> &mut Self {
        let (kind, reason) = reason.map_or((2, ""), |reason| (3, reason));
        let lengths = [[QUEUE.len() as u8, id.len() as u8], (reason.len() as u16).to_le_bytes()];
        let texts = [QUEUE, id, reason].concat();
        self.record(
            kind,
            &[&standing.bytes()[..], &lengths.concat(), texts.as_bytes(), body].concat(),
        )
    }

    /// Adds a new task that was due long ago.
    pub fn put(&mut self, id: &str, body: &[u8]) -> &mut Self {
        self.task(Standing { number: self.next_sequence, due: 0, attempts: 0 }, id, None, body)
    }

    /// Adds a change of a task's due time and attempts.
    pub fn update(&mut self, standing: Standing) -> &mut Self {
        self.record(4, &standing.bytes())
    }

    /// Adds the removal of a task.
    pub fn remove(&mut self, number: u64) -> &mut Self {
        self.record(5, &number.to_le_bytes())
    }

    /// Writes the files to the new directory `dir`, opens them, and gives the tasks or the refusal.
    ///
    /// # Panics
    ///
    /// If a refusal changed a file. If a store that opened cannot take a put, or has other tasks
    /// after compaction and a second opening.
    pub fn open(&self, dir: &Path) -> Result<Vec<Listed>> {
        fs::create_dir_all(dir)?;
        self.files.iter().try_for_each(|(name, bytes)| fs::write(dir.join(name), bytes))?;
        let group = EventLoopGroup::builder().threads(1).tasks_only().build()?;
        let open = || Store::open_log(&group, dir, LogOptions::default().segment_size(512)).wait();
        let store = open().inspect_err(|error| {
            use io::ErrorKind::{InvalidData, Unsupported};
            assert!(matches!(error.kind(), ErrorKind::Io(InvalidData | Unsupported)), "{error:?}");
            assert!(read_files(dir).unwrap() == self.files, "a refusal changed the files");
        })?;
        let tasks = list(&store).unwrap();
        let churn = store.queue("churn")?;
        churn.put(Task::new(vec![1; 2000]).id("garbage")).wait().unwrap();
        churn.cancel("garbage").wait().unwrap();
        store.close().wait().unwrap();
        assert_eq!(list(&open().unwrap()).unwrap(), tasks);
        Ok(tasks)
    }
}

/// What both a task's record and an update begin with.
#[derive(Clone, Copy, Debug)]
pub struct Standing {
    /// Names the task.
    pub number: u64,
    /// Milliseconds since 1970.
    pub due: u64,
    /// Its deliveries so far.
    pub attempts: u32,
}

impl Standing {
    fn bytes(self) -> Vec<u8> {
        [&self.number.to_le_bytes()[..], &self.due.to_le_bytes(), &self.attempts.to_le_bytes()]
            .concat()
    }
}

fn list(store: &Store) -> Result<Vec<Listed>> {
    let queue = store.queue(QUEUE)?;
    let list = |state| queue.list(state, None, 10_000).wait().map(|page| page.tasks);
    Ok([list(State::Waiting)?, list(State::Dead)?].concat())
}

fn read_files(dir: &Path) -> io::Result<BTreeMap<String, Vec<u8>>> {
    let read = |entry: fs::DirEntry| {
        Ok((entry.file_name().display().to_string(), fs::read(entry.path())?))
    };
    fs::read_dir(dir)?.map(|entry| entry.and_then(read)).collect()
}

//! Calls on files, in a fresh directory.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind, Read as _, Seek as _, SeekFrom, Write as _};
use std::path::PathBuf;

use tempfile::TempDir;
use tickwire::fs::{self, File};
use tickwire_sim::Sim;

use crate::comparison::{Call, ok};

type Name = &'static str;

/// The first number is the place of an open file.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Op {
    /// The mode has a letter each for read, write, append, truncate, create and new.
    Open(usize, Name, &'static str),
    Close(usize),
    Read(usize, usize, Option<u64>),
    /// Writes a run of one letter.
    Write(usize, char, usize, Option<u64>),
    Seek(usize, SeekFrom),
    Resize(usize, u64),
    Sync(usize),
    Length(usize),
    Lock(usize),
    Share(usize),
    Unlock(usize),
    MakeDir(Name),
    RemoveDir(Name),
    Remove(Name),
    Rename(Name, Name),
    List(Name),
    Look(Name),
}

pub(crate) struct Bench {
    root: PathBuf,
    files: BTreeMap<usize, File>,
    _real: Option<TempDir>,
}

impl Bench {
    /// A `*` stands for a name that is too long.
    fn path(&self, name: Name) -> PathBuf {
        self.root.join(name.replace('*', &"x".repeat(256)))
    }

    fn file(&self, at: usize) -> io::Result<&File> {
        self.files.get(&at).ok_or(ErrorKind::NotConnected.into())
    }
}

/// As in `a3 .2 b1`, with a dot for zero.
fn runs(bytes: &[u8]) -> String {
    let letter = |byte: u8| if byte == 0 { '.' } else { byte.into() };
    let runs = bytes.chunk_by(u8::eq).map(|run| format!("{}{}", letter(run[0]), run.len()));
    runs.collect::<Vec<_>>().join(" ")
}

fn describe(metadata: fs::Metadata) -> String {
    if metadata.is_dir() { "directory".into() } else { metadata.len().to_string() }
}

/// The system's own error, without the path that `tickwire::fs` adds.
fn bare(error: io::Error) -> io::Error {
    let error = tickwire::Error::from(error);
    let errno = error.downcast_ref().and_then(io::Error::raw_os_error);
    errno.map_or_else(|| error.into(), io::Error::from_raw_os_error)
}

impl Call for Op {
    type Bench = Bench;

    fn prepare(sim: Option<Sim>) -> io::Result<Bench> {
        let real = sim.is_none().then(tempfile::tempdir).transpose()?;
        let root = real.as_ref().map_or("/tmp".into(), |real| real.path().into());
        Ok(Bench { root, files: BTreeMap::new(), _real: real })
    }

    fn make(&self, bench: &mut Bench) -> io::Result<String> {
        self.attempt(bench).map_err(bare)
    }
}

impl Op {
    fn attempt(self, bench: &mut Bench) -> io::Result<String> {
        match self {
            Self::Open(at, name, mode) => {
                let mut options = File::options();
                let [read, write, append, truncate, create, new] =
                    ['r', 'w', 'a', 't', 'c', 'n'].map(|letter| mode.contains(letter));
                options.read(read).write(write).append(append);
                options.truncate(truncate).create(create).create_new(new);
                Ok(ok(bench.files.insert(at, options.open(bench.path(name))?)))
            }
            Self::Close(at) => Ok(ok(bench.files.remove(&at))),
            Self::Read(at, most, offset) => {
                let mut buffer = vec![1; most];
                let count = match offset {
                    Some(offset) => bench.file(at)?.read_at(&mut buffer, offset)?,
                    None => bench.file(at)?.read(&mut buffer)?,
                };
                Ok(runs(&buffer[..count]))
            }
            Self::Write(at, letter, count, offset) => {
                let bytes = vec![letter as u8; count];
                let count = match offset {
                    Some(offset) => bench.file(at)?.write_at(&bytes, offset)?,
                    None => bench.file(at)?.write(&bytes)?,
                };
                Ok(count.to_string())
            }
            // Each file system has its own idea of a place in a directory.
            Self::Seek(at, _) if bench.file(at)?.metadata()?.is_dir() => Ok("directory".into()),
            Self::Seek(at, to) => Ok(bench.file(at)?.seek(to)?.to_string()),
            Self::Resize(at, len) => bench.file(at)?.set_len(len).map(ok),
            Self::Sync(at) => bench.file(at)?.sync_data().map(ok),
            Self::Length(at) => bench.file(at)?.metadata().map(describe),
            Self::Lock(at) => Ok(bench.file(at)?.try_lock().map(ok)?),
            Self::Share(at) => Ok(bench.file(at)?.try_lock_shared().map(ok)?),
            Self::Unlock(at) => bench.file(at)?.unlock().map(ok),
            Self::MakeDir(name) => fs::create_dir(bench.path(name)).map(ok),
            Self::RemoveDir(name) => fs::remove_dir(bench.path(name)).map(ok),
            Self::Remove(name) => fs::remove_file(bench.path(name)).map(ok),
            Self::Rename(from, to) => fs::rename(bench.path(from), bench.path(to)).map(ok),
            Self::List(name) => {
                let entries = fs::read_dir(bench.path(name))?;
                let names = entries.map(|entry| Ok(entry?.file_name().display().to_string()));
                let mut names = names.collect::<io::Result<Vec<_>>>()?;
                names.sort();
                Ok(names.join(" "))
            }
            Self::Look(name) => fs::metadata(bench.path(name)).map(describe),
        }
    }
}

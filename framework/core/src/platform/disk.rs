//! Files and directories, as a backend supplies them. They behave as Linux's do, and calls block.

use std::ffi::OsString;
use std::io::{self, SeekFrom};
use std::path::Path;

use super::Wait;

/// The file system of the caller's host.
pub trait Disk: Sync {
    /// Opens a file, or a directory for reading. `mode` is one that std's `OpenOptions` accepts.
    fn open(&self, path: &Path, mode: OpenMode) -> io::Result<Box<dyn OpenFile>>;

    /// What `path` leads to.
    fn metadata(&self, path: &Path) -> io::Result<Metadata>;

    /// The names in a directory, without `.` and `..`, in any order.
    fn list(&self, path: &Path) -> io::Result<Vec<OsString>>;

    /// Makes a directory whose parent exists.
    fn create_dir(&self, path: &Path) -> io::Result<()>;

    /// Removes an empty directory.
    fn remove_dir(&self, path: &Path) -> io::Result<()>;

    /// Removes a file's name. Whoever has it open can go on using it.
    fn remove_file(&self, path: &Path) -> io::Result<()>;

    /// Moves a file or directory, in place of whatever is at `to`.
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
}

/// An open file or directory. Dropping it closes it and releases its lock.
///
/// A read or write is at `offset` if there is one, and otherwise at the cursor, which it moves.
pub trait OpenFile: Send + Sync {
    /// Reads into `buffer`, and returns the number of bytes; zero is the end of the file.
    fn read(&self, buffer: &mut [u8], offset: Option<u64>) -> io::Result<usize>;

    /// Writes a prefix of `bytes`, and returns its length.
    fn write(&self, bytes: &[u8], offset: Option<u64>) -> io::Result<usize>;

    /// Moves the cursor, and returns its distance from the start.
    fn seek(&self, to: SeekFrom) -> io::Result<u64>;

    /// Cuts the file, or extends it with zeros.
    fn set_len(&self, len: u64) -> io::Result<()>;

    /// `fsync`.
    fn sync_all(&self) -> io::Result<()>;

    /// `fdatasync`.
    fn sync_data(&self) -> io::Result<()>;

    /// What it is now.
    fn metadata(&self) -> io::Result<Metadata>;

    /// Takes a lock as `flock` does. Without `wait`, a conflict is [`io::ErrorKind::WouldBlock`].
    fn lock(&self, lock: Lock, wait: Option<Wait>) -> io::Result<()>;

    /// Releases its lock, if it has one.
    fn unlock(&self) -> io::Result<()>;
}

/// How to open a file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs, reason = "the fields are those of `OpenOptions`")]
pub struct OpenMode {
    pub read: bool,
    pub write: bool,
    pub append: bool,
    pub truncate: bool,
    pub create: bool,
    pub create_new: bool,
}

/// An advisory lock on a whole file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lock {
    /// One of any number.
    Shared,
    /// The only one.
    Exclusive,
}

/// The kind and size of a file or directory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Metadata {
    kind: FileKind,
    len: u64,
}

/// What a path leads to, after symbolic links.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileKind {
    /// A regular file.
    File,
    /// A directory.
    Directory,
    /// A device, a pipe or a socket.
    Other,
}

#[expect(clippy::len_without_is_empty, reason = "it mirrors std")]
impl Metadata {
    /// For a backend to make.
    pub fn new(kind: FileKind, len: u64) -> Self {
        Self { kind, len }
    }

    /// Whether it is a regular file.
    pub fn is_file(&self) -> bool {
        self.kind == FileKind::File
    }

    /// Whether it is a directory.
    pub fn is_dir(&self) -> bool {
        self.kind == FileKind::Directory
    }

    /// A file's size in bytes. That of a directory means nothing.
    pub fn len(&self) -> u64 {
        self.len
    }
}

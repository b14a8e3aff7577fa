//! Open files.

use std::fmt;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use super::{Metadata, TryLockError, cannot, disk};
use crate::inbox;
use crate::platform::{Lock, OpenFile, OpenMode, Wait};

/// An open file. Dropping it closes it and releases its lock, and syncs nothing.
///
/// Threads can share one. They share its cursor too, which the calls that end in `_at` leave alone.
pub struct File {
    inner: Box<dyn OpenFile>,
    path: PathBuf,
}

/// How to open a [`File`]. Everything is off at first.
#[derive(Clone, Debug, Default)]
pub struct OpenOptions(OpenMode);

impl File {
    /// Opens a file for reading.
    pub fn open(path: impl AsRef<Path>) -> io::Result<Self> {
        Self::options().read(true).open(path)
    }

    /// Opens a file for writing, and makes or empties it.
    pub fn create(path: impl AsRef<Path>) -> io::Result<Self> {
        Self::options().write(true).create(true).truncate(true).open(path)
    }

    /// Makes a file for reading and writing, and fails if it exists.
    pub fn create_new(path: impl AsRef<Path>) -> io::Result<Self> {
        Self::options().read(true).write(true).create_new(true).open(path)
    }

    /// The same as [`OpenOptions::new`].
    pub fn options() -> OpenOptions {
        OpenOptions::new()
    }

    /// Reads at `offset`, and returns the number of bytes; zero is the end of the file.
    pub fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        self.inner.read(buffer, Some(offset)).map_err(cannot("read", &self.path))
    }

    /// Fills `buffer` from `offset`, or fails with [`ErrorKind::UnexpectedEof`].
    pub fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        At(&*self.inner, offset).read_exact(buffer).map_err(cannot("read", &self.path))
    }

    /// Writes a prefix of `bytes` at `offset`, and returns its length. On Linux, a file that was
    /// opened to append ignores the offset.
    pub fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<usize> {
        self.inner.write(bytes, Some(offset)).map_err(cannot("write", &self.path))
    }

    /// Writes all of `bytes` at `offset`. After an error, any prefix may have been written.
    pub fn write_all_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        At(&*self.inner, offset).write_all(bytes).map_err(cannot("write", &self.path))
    }

    /// Cuts the file, or extends it with zeros. The cursor stays.
    pub fn set_len(&self, len: u64) -> io::Result<()> {
        self.inner.set_len(len).map_err(cannot("resize", &self.path))
    }

    /// Makes the file's bytes and length survive a power cut. Its name needs
    /// [`sync_dir`](super::sync_dir).
    ///
    /// After a failure the bytes may be lost though they can still be read, and though a second
    /// call succeeds. Only writing them again makes them safe.
    pub fn sync_all(&self) -> io::Result<()> {
        self.inner.sync_all().map_err(cannot("sync", &self.path))
    }

    /// As [`sync_all`](Self::sync_all), but it may skip the file's times, which can be quicker.
    pub fn sync_data(&self) -> io::Result<()> {
        self.inner.sync_data().map_err(cannot("sync", &self.path))
    }

    /// Its kind and size.
    pub fn metadata(&self) -> io::Result<Metadata> {
        self.inner.metadata().map_err(cannot("look at", &self.path))
    }

    /// Blocks until no other open file has a lock on this one, and takes it. Locks are advisory,
    /// and end with their process. It fails on an event loop.
    #[track_caller]
    pub fn lock(&self) -> io::Result<()> {
        self.wait_for_lock(Lock::Exclusive)
    }

    /// As [`lock`](Self::lock), for a lock that others of its kind can share.
    #[track_caller]
    pub fn lock_shared(&self) -> io::Result<()> {
        self.wait_for_lock(Lock::Shared)
    }

    /// As [`lock`](Self::lock), but it does not wait.
    pub fn try_lock(&self) -> Result<(), TryLockError> {
        self.lock_now(Lock::Exclusive)
    }

    /// As [`lock_shared`](Self::lock_shared), but it does not wait.
    pub fn try_lock_shared(&self) -> Result<(), TryLockError> {
        self.lock_now(Lock::Shared)
    }

    /// Releases its lock, if it has one.
    pub fn unlock(&self) -> io::Result<()> {
        self.inner.unlock().map_err(cannot("unlock", &self.path))
    }

    #[track_caller]
    fn wait_for_lock(&self, lock: Lock) -> io::Result<()> {
        inbox::check_may_block("waiting for a file lock")?;
        self.inner.lock(lock, Some(Wait::new("a file lock"))).map_err(cannot("lock", &self.path))
    }

    fn lock_now(&self, lock: Lock) -> Result<(), TryLockError> {
        self.inner.lock(lock, None).map_err(|error| match error.kind() {
            ErrorKind::WouldBlock => TryLockError::WouldBlock,
            _ => TryLockError::Error(cannot("lock", &self.path)(error)),
        })
    }
}

impl OpenOptions {
    /// Options that allow nothing yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Allows reading.
    pub fn read(&mut self, read: bool) -> &mut Self {
        self.0.read = read;
        self
    }

    /// Allows writing.
    pub fn write(&mut self, write: bool) -> &mut Self {
        self.0.write = write;
        self
    }

    /// Allows writing, and puts every write at the end.
    pub fn append(&mut self, append: bool) -> &mut Self {
        self.0.append = append;
        self
    }

    /// Empties a file that exists.
    pub fn truncate(&mut self, truncate: bool) -> &mut Self {
        self.0.truncate = truncate;
        self
    }

    /// Makes the file if it does not exist.
    pub fn create(&mut self, create: bool) -> &mut Self {
        self.0.create = create;
        self
    }

    /// Makes the file, and fails if it exists.
    pub fn create_new(&mut self, create_new: bool) -> &mut Self {
        self.0.create_new = create_new;
        self
    }

    /// Opens the file.
    pub fn open(&self, path: impl AsRef<Path>) -> io::Result<File> {
        let path = path.as_ref();
        let opened = self.check().and_then(|()| disk().open(path, self.0));
        Ok(File { inner: opened.map_err(cannot("open", path))?, path: path.into() })
    }

    fn check(&self) -> io::Result<()> {
        let OpenMode { read, write, append, truncate, create, create_new } = self.0;
        let problem = match (write || append, truncate || create || create_new) {
            (false, true) => "creating or truncating needs `write` or `append`",
            (false, false) if !read => "it needs one of `read`, `write` and `append`",
            _ if append && truncate && !create_new => "`append` rules out `truncate`",
            _ => return Ok(()),
        };
        Err(io::Error::new(ErrorKind::InvalidInput, problem))
    }
}

/// A cursor of one's own.
struct At<'a>(&'a dyn OpenFile, u64);

impl Read for At<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer, Some(self.1)).inspect(|count| self.1 += *count as u64)
    }
}

impl Write for At<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes, Some(self.1)).inspect(|count| self.1 += *count as u64)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

macro_rules! impl_io {
    ($($file:ty),*) => {$(
        impl Read for $file {
            fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
                self.inner.read(buffer, None).map_err(cannot("read", &self.path))
            }
        }

        impl Write for $file {
            fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
                self.inner.write(bytes, None).map_err(cannot("write", &self.path))
            }

            /// It does nothing, as in std: see [`File::sync_data`].
            fn flush(&mut self) -> io::Result<()> {
                Ok(())
            }
        }

        impl Seek for $file {
            fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
                self.inner.seek(to).map_err(cannot("seek in", &self.path))
            }
        }
    )*};
}

impl_io!(File, &File);

impl fmt::Debug for File {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("File").field(&self.path).finish()
    }
}

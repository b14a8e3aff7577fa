//! std's files.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
#[cfg(unix)]
use std::os::unix::fs::FileExt;
use std::path::Path;

use super::Os;
use crate::platform::{Disk, FileKind, Lock, Metadata, OpenFile, OpenMode, Wait};

impl Disk for Os {
    fn open(&self, path: &Path, mode: OpenMode) -> io::Result<Box<dyn OpenFile>> {
        let mut options = File::options();
        options.read(mode.read).write(mode.write).append(mode.append);
        options.truncate(mode.truncate).create(mode.create).create_new(mode.create_new);
        Ok(Box::new(options.open(path)?))
    }

    fn metadata(&self, path: &Path) -> io::Result<Metadata> {
        fs::metadata(path).map(describe)
    }

    fn list(&self, path: &Path) -> io::Result<Vec<OsString>> {
        fs::read_dir(path)?.map(|entry| Ok(entry?.file_name())).collect()
    }

    fn create_dir(&self, path: &Path) -> io::Result<()> {
        fs::create_dir(path)
    }

    fn remove_dir(&self, path: &Path) -> io::Result<()> {
        fs::remove_dir(path)
    }

    fn remove_file(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)
    }
}

fn describe(metadata: fs::Metadata) -> Metadata {
    let kind = match () {
        () if metadata.is_file() => FileKind::File,
        () if metadata.is_dir() => FileKind::Directory,
        () => FileKind::Other,
    };
    Metadata::new(kind, metadata.len())
}

impl OpenFile for File {
    fn read(&self, buffer: &mut [u8], offset: Option<u64>) -> io::Result<usize> {
        match offset {
            None => Read::read(&mut &*self, buffer),
            #[cfg(unix)]
            Some(offset) => self.read_at(buffer, offset),
            #[cfg(not(unix))]
            Some(_) => Err(io::ErrorKind::Unsupported.into()),
        }
    }

    fn write(&self, bytes: &[u8], offset: Option<u64>) -> io::Result<usize> {
        match offset {
            None => Write::write(&mut &*self, bytes),
            #[cfg(unix)]
            Some(offset) => self.write_at(bytes, offset),
            #[cfg(not(unix))]
            Some(_) => Err(io::ErrorKind::Unsupported.into()),
        }
    }

    fn seek(&self, to: SeekFrom) -> io::Result<u64> {
        Seek::seek(&mut &*self, to)
    }

    fn set_len(&self, len: u64) -> io::Result<()> {
        Self::set_len(self, len)
    }

    fn sync_all(&self) -> io::Result<()> {
        Self::sync_all(self)
    }

    fn sync_data(&self) -> io::Result<()> {
        Self::sync_data(self)
    }

    fn metadata(&self) -> io::Result<Metadata> {
        Self::metadata(self).map(describe)
    }

    fn lock(&self, lock: Lock, wait: Option<Wait>) -> io::Result<()> {
        match (lock, wait) {
            (Lock::Exclusive, Some(_)) => Self::lock(self),
            (Lock::Shared, Some(_)) => self.lock_shared(),
            (Lock::Exclusive, None) => Ok(self.try_lock()?),
            (Lock::Shared, None) => Ok(self.try_lock_shared()?),
        }
    }

    fn unlock(&self) -> io::Result<()> {
        Self::unlock(self)
    }
}

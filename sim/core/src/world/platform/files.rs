//! The handles that a program holds on simulated files.

use std::ffi::OsString;
use std::io::{self, SeekFrom};
use std::path::Path;

use tickwire::platform::{Disk, Lock, Metadata, OpenFile, OpenMode, Wait};

use super::Simulated;
use super::sockets::{call, close};
use crate::world::disk::FileKey;
use crate::world::host::HostId;
use crate::world::poller::bad_descriptor;
use crate::world::threads::blocking;
use crate::world::{NEVER, RunId, World, with};

/// One host's disk in one run.
#[derive(Clone, Copy)]
struct Drive(RunId, HostId);

struct FileHandle(Drive, FileKey);

impl Drive {
    fn local() -> Self {
        with(|world| Self(world.id, world.scheduler.running_host))
    }

    /// Makes a call that the kernel answers from memory.
    fn at_once<T>(self, body: impl FnOnce(&mut World, HostId) -> io::Result<T>) -> io::Result<T> {
        call(self.0, |world| body(world, self.1))
    }

    /// Makes a call that takes time, and has its effect at the end of that.
    fn slowly<T>(
        self,
        syncs: bool,
        body: impl FnOnce(&mut World, HostId) -> io::Result<T>,
    ) -> io::Result<T> {
        let ready = self.at_once(|world, host| Ok(world.disk_ready_at(host, syncs)))?;
        // A destructor may write during an unwind, when no other thread should run.
        if !std::thread::panicking() {
            blocking::wait_until(ready, Wait::new("the disk"), |_| false);
        }
        self.at_once(body)
    }
}

impl Disk for Simulated {
    fn open(&self, path: &Path, mode: OpenMode) -> io::Result<Box<dyn OpenFile>> {
        let drive = Drive::local();
        let key = drive.slowly(false, |world, host| world.open_file(host, path, mode))?;
        Ok(Box::new(FileHandle(drive, key)))
    }

    fn metadata(&self, path: &Path) -> io::Result<Metadata> {
        Drive::local().slowly(false, |world, host| world.path_metadata(host, path))
    }

    fn list(&self, path: &Path) -> io::Result<Vec<OsString>> {
        Drive::local().slowly(false, |world, host| world.list(host, path))
    }

    fn create_dir(&self, path: &Path) -> io::Result<()> {
        Drive::local().slowly(false, |world, host| world.create_dir(host, path))
    }

    fn remove_dir(&self, path: &Path) -> io::Result<()> {
        Drive::local().slowly(false, |world, host| world.remove_path(host, path, true))
    }

    fn remove_file(&self, path: &Path) -> io::Result<()> {
        Drive::local().slowly(false, |world, host| world.remove_path(host, path, false))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        Drive::local().slowly(false, |world, host| world.rename(host, from, to))
    }
}

impl OpenFile for FileHandle {
    fn read(&self, buffer: &mut [u8], offset: Option<u64>) -> io::Result<usize> {
        self.0.slowly(false, |world, host| world.read_file(host, self.1, buffer, offset))
    }

    fn write(&self, bytes: &[u8], offset: Option<u64>) -> io::Result<usize> {
        self.0.slowly(false, |world, host| world.write_file(host, self.1, bytes, offset))
    }

    fn seek(&self, to: SeekFrom) -> io::Result<u64> {
        self.0.at_once(|world, host| world.seek(host, self.1, to))
    }

    fn set_len(&self, len: u64) -> io::Result<()> {
        self.0.slowly(false, |world, host| world.resize_file(host, self.1, len))
    }

    fn sync_all(&self) -> io::Result<()> {
        let mark = self.0.at_once(|world, host| world.begin_sync(host, self.1))?;
        self.0.slowly(true, |world, host| world.finish_sync(host, self.1, mark))
    }

    fn sync_data(&self) -> io::Result<()> {
        self.sync_all()
    }

    fn metadata(&self) -> io::Result<Metadata> {
        self.0.at_once(|world, host| world.file_metadata(host, self.1))
    }

    fn lock(&self, lock: Lock, wait: Option<Wait>) -> io::Result<()> {
        let Self(drive, key) = *self;
        let is_held = |outcome: &io::Result<()>| {
            outcome.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
        };
        let first = drive.at_once(|world, host| world.lock_file(host, key, lock, false));
        let Some(wait) = wait.filter(|_| is_held(&first)) else { return first };
        let mut outcome = first;
        blocking::wait_until(NEVER, wait, |world| {
            outcome = world.lock_file(drive.1, key, lock, true);
            !is_held(&outcome)
        });
        // Only a killed thread leaves that wait with the lock still held.
        if is_held(&outcome) { Err(bad_descriptor()) } else { outcome }
    }

    fn unlock(&self) -> io::Result<()> {
        self.0.at_once(|world, host| world.unlock_file(host, self.1))
    }
}

impl Drop for FileHandle {
    fn drop(&mut self) {
        let Self(Drive(run, host), key) = *self;
        close(run, |world| world.close_file(host, key));
    }
}

//! The system calls on an open file, with Linux's results.

use std::io::{self, SeekFrom};
use std::path::Path;
use std::rc::Rc;

use slotmap::new_key_type;
use tickwire::platform::{Lock, Metadata, OpenMode};

use super::tree::Node;
use super::{Disk, DiskEvent, errno};
use crate::world::World;
use crate::world::host::HostId;
use crate::world::poller::bad_descriptor;
use crate::world::trace::PAYLOAD_HEAD;

/// The longest file of ext4.
const LONGEST_FILE: u64 = (1 << 44) - 4096;

new_key_type! { pub(in crate::world) struct FileKey; }

pub(super) struct Descriptor {
    pub(super) node: Node,
    /// As it was opened, for the trace.
    path: Rc<[u8]>,
    mode: OpenMode,
    cursor: u64,
    lock: Option<Lock>,
    /// The failed syncs of the file that it has heard of.
    failures: u32,
}

impl Descriptor {
    fn writes(&self) -> bool {
        self.mode.write || self.mode.append
    }
}

/// Offsets are signed in the kernel.
fn check_range(offset: u64, count: usize) -> io::Result<()> {
    if offset.saturating_add(count as u64) > i64::MAX as u64 { errno(libc::EINVAL) } else { Ok(()) }
}

impl Disk {
    fn open(&mut self, path: &Path, mode: OpenMode) -> io::Result<(FileKey, DiskEvent)> {
        let (node, created) = self.find_or_create(path, mode)?;
        if mode.truncate && !created {
            self.resize(&node, 0)?;
        }
        let event = match () {
            () if created => DiskEvent::Created,
            () if mode.truncate => DiskEvent::Resized { len: 0 },
            () => DiskEvent::Opened,
        };
        let failures = node.content().map_or(0, |content| content.failures);
        let path = path.as_os_str().as_encoded_bytes().into();
        Ok((
            self.open.insert(Descriptor { node, path, mode, cursor: 0, lock: None, failures }),
            event,
        ))
    }

    fn read(
        &mut self,
        key: FileKey,
        buffer: &mut [u8],
        at: Option<u64>,
    ) -> io::Result<(u64, usize)> {
        let open = &mut self.open[key];
        if !open.mode.read {
            return errno(libc::EBADF);
        }
        let offset = at.unwrap_or(open.cursor);
        check_range(offset, buffer.len())?;
        let Some(content) = open.node.content() else { return errno(libc::EISDIR) };
        if self.failing.reads {
            return errno(libc::EIO);
        }
        let count = content.read(buffer, offset);
        if at.is_none() {
            open.cursor += count as u64;
        }
        Ok((offset, count))
    }

    fn write(&mut self, key: FileKey, bytes: &[u8], at: Option<u64>) -> io::Result<(u64, usize)> {
        let (free, writable) = (self.free(), self.check_writable());
        let open = &mut self.open[key];
        let Some(mut content) = open.node.content().filter(|_| open.writes()) else {
            return errno(libc::EBADF);
        };
        let asked = at.unwrap_or(open.cursor);
        check_range(asked, bytes.len())?;
        let offset = if open.mode.append { content.len() } else { asked };
        if bytes.is_empty() {
            return Ok((offset, 0));
        }
        if offset >= LONGEST_FILE {
            return errno(libc::EFBIG);
        }
        writable?;
        let (before, most) = (content.sectors(), (LONGEST_FILE - offset).min(bytes.len() as u64));
        let count = content.write(&bytes[..most as usize], offset, free);
        if count == 0 {
            return errno(libc::ENOSPC);
        }
        self.used += content.sectors() - before;
        if at.is_none() {
            open.cursor = offset + count as u64;
        }
        Ok((offset, count))
    }

    fn resize(&mut self, node: &Node, len: u64) -> io::Result<()> {
        let Some(mut content) = node.content() else { return errno(libc::EINVAL) };
        check_range(len, 0)?;
        if len > LONGEST_FILE {
            return errno(libc::EFBIG);
        }
        self.check_writable()?;
        self.used -= content.sectors();
        content.set_len(len);
        self.used += content.sectors();
        Ok(())
    }

    fn sync(&mut self, key: FileKey, mark: u64) -> io::Result<()> {
        let open = &mut self.open[key];
        let Some(mut content) = open.node.content() else {
            if self.failing.syncs {
                return errno(libc::EIO);
            }
            self.journal.store(&open.node, mark);
            return Ok(());
        };
        if self.failing.syncs {
            content.fail_to_store(mark)
        } else {
            content.store(mark)
        }
        let heard = std::mem::replace(&mut open.failures, content.failures);
        if heard == content.failures { Ok(()) } else { errno(libc::EIO) }
    }
}

impl World {
    fn descriptor(&mut self, host: HostId, key: FileKey) -> io::Result<&mut Descriptor> {
        self.disk(host).open.get_mut(key).ok_or_else(bad_descriptor)
    }

    pub(in crate::world) fn open_file(
        &mut self,
        host: HostId,
        path: &Path,
        mode: OpenMode,
    ) -> io::Result<FileKey> {
        let opened = self.hosts[host].open_descriptor().and_then(|()| {
            self.disk(host).open(path, mode).inspect_err(|_| self.hosts[host].close_descriptor())
        });
        let path = path.as_os_str().as_encoded_bytes();
        self.note_disk(host, opened, |(_, event)| *event, path).map(|(key, _)| key)
    }

    pub(in crate::world) fn close_file(&mut self, host: HostId, key: FileKey) {
        if self.unlock_file(host, key).is_ok() {
            let disk = self.disk(host);
            disk.open.remove(key).inspect(|open| disk.reclaim(&open.node));
            self.hosts[host].close_descriptor();
        }
    }

    pub(in crate::world) fn read_file(
        &mut self,
        host: HostId,
        key: FileKey,
        buffer: &mut [u8],
        at: Option<u64>,
    ) -> io::Result<usize> {
        let path = self.descriptor(host, key)?.path.clone();
        let read = self.disk(host).read(key, buffer, at);
        let event = |&(offset, count): &_| DiskEvent::Read { offset, bytes: count as u64 };
        self.note_disk(host, read, event, &path).map(|(_, count)| count)
    }

    pub(in crate::world) fn write_file(
        &mut self,
        host: HostId,
        key: FileKey,
        bytes: &[u8],
        at: Option<u64>,
    ) -> io::Result<usize> {
        let mut data = self.descriptor(host, key)?.path.to_vec();
        let written = self.disk(host).write(key, bytes, at);
        if let Ok((_, count)) = written {
            data.push(0);
            data.extend(&bytes[..count.min(PAYLOAD_HEAD)]);
        }
        let event = |&(offset, count): &_| DiskEvent::Wrote { offset, bytes: count as u64 };
        self.note_disk(host, written, event, &data).map(|(_, count)| count)
    }

    pub(in crate::world) fn seek(
        &mut self,
        host: HostId,
        key: FileKey,
        to: SeekFrom,
    ) -> io::Result<u64> {
        let open = self.descriptor(host, key)?;
        let cursor = match to {
            SeekFrom::Start(offset) => Some(offset),
            SeekFrom::Current(step) => open.cursor.checked_add_signed(step),
            SeekFrom::End(step) => open.node.metadata().len().checked_add_signed(step),
        };
        let Some(cursor @ ..=LONGEST_FILE) = cursor else { return errno(libc::EINVAL) };
        open.cursor = cursor;
        Ok(cursor)
    }

    pub(in crate::world) fn resize_file(
        &mut self,
        host: HostId,
        key: FileKey,
        len: u64,
    ) -> io::Result<()> {
        let open = self.descriptor(host, key)?;
        let (node, path, writes) = (open.node.clone(), open.path.clone(), open.writes());
        let resized = if writes { self.disk(host).resize(&node, len) } else { errno(libc::EINVAL) };
        self.note_disk(host, resized, |()| DiskEvent::Resized { len }, &path)
    }

    pub(in crate::world) fn file_metadata(
        &mut self,
        host: HostId,
        key: FileKey,
    ) -> io::Result<Metadata> {
        Ok(self.descriptor(host, key)?.node.metadata())
    }

    /// What a sync will cover. It need not cover what other threads write while it takes its time.
    pub(in crate::world) fn begin_sync(&mut self, host: HostId, key: FileKey) -> io::Result<u64> {
        let mark = self.descriptor(host, key)?.node.content().map(|content| content.mark());
        Ok(mark.unwrap_or_else(|| self.disk(host).journal.mark()))
    }

    pub(in crate::world) fn finish_sync(
        &mut self,
        host: HostId,
        key: FileKey,
        mark: u64,
    ) -> io::Result<()> {
        let path = self.descriptor(host, key)?.path.clone();
        let synced = self.disk(host).sync(key, mark);
        self.note_disk(host, synced, |()| DiskEvent::Synced, &path)
    }

    /// Takes a lock, or else fails with `EWOULDBLOCK`. If the thread `waits`, the next release then
    /// wakes it.
    pub(in crate::world) fn lock_file(
        &mut self,
        host: HostId,
        key: FileKey,
        lock: Lock,
        waits: bool,
    ) -> io::Result<()> {
        let open = self.descriptor(host, key)?;
        if open.lock == Some(lock) {
            return Ok(());
        }
        let (node, path, running) = (open.node.clone(), open.path.clone(), self.scheduler.running);
        // `flock` lets go of a lock of the other kind first, whatever comes of the new one.
        self.unlock_file(host, key)?;
        let disk = self.disk(host);
        let mut held = disk.open.values().filter(|it| it.node == node).filter_map(|it| it.lock);
        if held.any(|held| held == Lock::Exclusive || lock == Lock::Exclusive) {
            if waits && !disk.waiters.contains(&running) {
                disk.waiters.push(running);
            }
            return errno(libc::EWOULDBLOCK);
        }
        disk.open[key].lock = Some(lock);
        self.note_disk(host, Ok(()), |()| DiskEvent::Locked, &path)
    }

    pub(in crate::world) fn unlock_file(&mut self, host: HostId, key: FileKey) -> io::Result<()> {
        if self.descriptor(host, key)?.lock.take().is_some() {
            for waiter in std::mem::take(&mut self.disk(host).waiters) {
                self.scheduler.wake(waiter);
            }
        }
        Ok(())
    }
}

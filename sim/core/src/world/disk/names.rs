//! The system calls on paths, with Linux's errors in Linux's order.

use std::ffi::OsString;
use std::io;
use std::path::Path;

use tickwire::platform::{Metadata, OpenMode};

use super::tree::{Node, Place};
use super::{Disk, DiskEvent, errno};
use crate::world::World;
use crate::world::choices::Class;
use crate::world::host::HostId;

impl Disk {
    /// The node that an open leads to, and whether that has made it.
    pub(super) fn find_or_create(
        &mut self,
        path: &Path,
        mode: OpenMode,
    ) -> io::Result<(Node, bool)> {
        let place = self.root.walk(path)?;
        let creates = mode.create || mode.create_new;
        if creates && place.ends_in_slash && place.is_entry() {
            return errno(libc::EISDIR);
        }
        match place.find()? {
            None if creates => Ok((self.create(&place, Node::file(), path)?, true)),
            Some(_) if mode.create_new => errno(libc::EEXIST),
            Some(Node::Directory(_)) if mode.write || mode.append => errno(libc::EISDIR),
            _ => Ok((place.existing()?, false)),
        }
    }

    fn create(&mut self, place: &Place<'_>, node: Node, path: &Path) -> io::Result<Node> {
        self.check_writable()?;
        if self.free() == 0 {
            return errno(libc::ENOSPC);
        }
        let what = format!("the creation of {}", path.display());
        self.journal.change(&[(place, Some(node.clone()))], what);
        Ok(node)
    }

    fn create_dir(&mut self, path: &Path) -> io::Result<()> {
        let place = self.root.walk(path)?;
        match place.find()? {
            Some(_) => errno(libc::EEXIST),
            None => self.create(&place, Node::directory(), path).map(drop),
        }
    }

    fn remove(&mut self, path: &Path, directory: bool) -> io::Result<()> {
        let place = self.root.walk(path)?;
        let node = place.existing()?;
        match (directory, node.is_directory()) {
            (false, true) => return errno(libc::EISDIR),
            (true, false) => return errno(libc::ENOTDIR),
            (true, true) if place.name == "." => return errno(libc::EINVAL),
            (true, true) if place.name.is_empty() => return errno(libc::EBUSY),
            (true, true) if !place.is_entry() || !node.entries().seen.is_empty() => {
                return errno(libc::ENOTEMPTY);
            }
            _ => self.check_writable()?,
        }
        self.journal.change(&[(&place, None)], format!("the removal of {}", path.display()));
        self.unname(&node);
        Ok(())
    }

    fn rename(&mut self, from: &Path, to: &Path, both: &str) -> io::Result<()> {
        let (from, to) = (self.root.walk(from)?, self.root.walk(to)?);
        if !from.is_entry() || !to.is_entry() {
            return errno(libc::EBUSY);
        }
        let Some(node) = from.find()? else { return errno(libc::ENOENT) };
        let replaced = to.find()?;
        match &replaced {
            _ if !node.is_directory() && (from.ends_in_slash || to.ends_in_slash) => {
                return errno(libc::ENOTDIR);
            }
            _ if to.ancestors.contains(&node) => return errno(libc::EINVAL),
            Some(old) if from.ancestors.contains(old) => return errno(libc::ENOTEMPTY),
            Some(old) if *old == node => return Ok(()),
            Some(Node::File(_)) if node.is_directory() => return errno(libc::ENOTDIR),
            Some(Node::Directory(_)) if !node.is_directory() => return errno(libc::EISDIR),
            Some(Node::Directory(old)) if !old.borrow().seen.is_empty() => {
                return errno(libc::ENOTEMPTY);
            }
            _ => self.check_writable()?,
        }
        self.journal.change(&[(&from, None), (&to, Some(node))], format!("the rename of {both}"));
        replaced.inspect(|old| self.unname(old));
        Ok(())
    }

    fn unname(&mut self, node: &Node) {
        if let Some(mut content) = node.content() {
            content.named = false;
        }
        self.reclaim(node);
    }
}

impl World {
    pub(in crate::world) fn path_metadata(
        &mut self,
        host: HostId,
        path: &Path,
    ) -> io::Result<Metadata> {
        Ok(self.disk(host).root.walk(path)?.existing()?.metadata())
    }

    /// The names come in a drawn order, since a real directory promises none.
    pub(in crate::world) fn list(
        &mut self,
        host: HostId,
        path: &Path,
    ) -> io::Result<Vec<OsString>> {
        let disk = self.disk(host);
        let mut names: Vec<_> = match disk.root.walk(path)?.existing()? {
            Node::File(_) => return errno(libc::ENOTDIR),
            Node::Directory(_) if disk.failing.reads => return errno(libc::EIO),
            Node::Directory(entries) => entries.borrow().seen.keys().cloned().collect(),
        };
        if self.disks.exact.is_none() {
            for last in (1..names.len()).rev() {
                names.swap(last, last - self.choices.up_to(Class::Disk, last as u64) as usize);
            }
        }
        Ok(names)
    }

    pub(in crate::world) fn create_dir(&mut self, host: HostId, path: &Path) -> io::Result<()> {
        let made = self.disk(host).create_dir(path);
        self.note_disk(host, made, |()| DiskEvent::Created, path.as_os_str().as_encoded_bytes())
    }

    pub(in crate::world) fn remove_path(
        &mut self,
        host: HostId,
        path: &Path,
        directory: bool,
    ) -> io::Result<()> {
        let removed = self.disk(host).remove(path, directory);
        self.note_disk(host, removed, |()| DiskEvent::Removed, path.as_os_str().as_encoded_bytes())
    }

    pub(in crate::world) fn rename(
        &mut self,
        host: HostId,
        from: &Path,
        to: &Path,
    ) -> io::Result<()> {
        let both = format!("{} to {}", from.display(), to.display());
        let renamed = self.disk(host).rename(from, to, &both);
        self.note_disk(host, renamed, |()| DiskEvent::Renamed, both.as_bytes())
    }
}

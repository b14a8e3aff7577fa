//! Files and directories, and the way to them.

use std::cell::{RefCell, RefMut};
use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::rc::Rc;

use tickwire::platform::{FileKind, Metadata};

use super::content::Content;
use super::errno;

const LONGEST_NAME: usize = 255;
const LONGEST_PATH: usize = 4095;

/// An inode. Two are equal if they are the same one.
#[derive(Clone)]
pub(super) enum Node {
    File(Rc<RefCell<Content>>),
    Directory(Rc<RefCell<Entries>>),
}

#[derive(Default)]
pub(super) struct Entries {
    pub(super) seen: BTreeMap<OsString, Node>,
    pub(super) stored: BTreeMap<OsString, Node>,
}

/// Where a path ends.
pub(super) struct Place<'a> {
    /// From the root down to the directory in which the name is looked up.
    pub(super) ancestors: Vec<Node>,
    /// The last component, which may be `.` or `..`, or empty for the root.
    pub(super) name: &'a OsStr,
    pub(super) ends_in_slash: bool,
}

impl Node {
    pub(super) fn file() -> Self {
        let node = Rc::new(RefCell::new(Content::default()));
        node.borrow_mut().named = true;
        Self::File(node)
    }

    pub(super) fn directory() -> Self {
        Self::Directory(Rc::default())
    }

    pub(super) fn is_directory(&self) -> bool {
        matches!(self, Self::Directory(_))
    }

    /// `None` for a directory.
    pub(super) fn content(&self) -> Option<RefMut<'_, Content>> {
        if let Self::File(content) = self { Some(content.borrow_mut()) } else { None }
    }

    pub(super) fn entries(&self) -> RefMut<'_, Entries> {
        let Self::Directory(entries) = self else { unreachable!("only a directory has entries") };
        entries.borrow_mut()
    }

    pub(super) fn metadata(&self) -> Metadata {
        match self.content() {
            Some(content) => Metadata::new(FileKind::File, content.len()),
            None => Metadata::new(FileKind::Directory, 4096),
        }
    }

    /// Follows all but the last component of `path` from this root, which is also the working
    /// directory.
    pub(super) fn walk<'a>(&self, path: &'a Path) -> io::Result<Place<'a>> {
        let bytes = path.as_os_str().as_bytes();
        match bytes.len() {
            _ if bytes.contains(&0) => {
                return Err(io::Error::new(io::ErrorKind::InvalidInput, "a path has no NUL byte"));
            }
            0 => return errno(libc::ENOENT),
            1..=LONGEST_PATH => {}
            _ => return errno(libc::ENAMETOOLONG),
        }
        let mut place =
            Place { ancestors: vec![self.clone()], name: OsStr::new(""), ends_in_slash: true };
        for name in bytes.split(|byte| *byte == b'/').filter(|name| !name.is_empty()) {
            let directory = place.existing()?;
            if place.is_entry() {
                place.ancestors.push(directory);
            } else if place.name == ".." && place.ancestors.len() > 1 {
                place.ancestors.pop();
            }
            place.name = OsStr::from_bytes(name);
        }
        place.ends_in_slash = bytes.ends_with(b"/");
        Ok(place)
    }
}

impl PartialEq for Node {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::File(a), Self::File(b)) => Rc::ptr_eq(a, b),
            (Self::Directory(a), Self::Directory(b)) => Rc::ptr_eq(a, b),
            _ => false,
        }
    }
}

impl Place<'_> {
    pub(super) fn directory(&self) -> &Node {
        self.ancestors.last().expect("every path starts at the root")
    }

    /// Whether the name is one that can be made or removed.
    pub(super) fn is_entry(&self) -> bool {
        !matches!(self.name.as_bytes(), b"" | b"." | b"..")
    }

    pub(super) fn find(&self) -> io::Result<Option<Node>> {
        match self.name.as_bytes() {
            b"" | b"." => Ok(Some(self.directory().clone())),
            b".." => Ok(Some(self.ancestors[self.ancestors.len().saturating_sub(2)].clone())),
            name if name.len() > LONGEST_NAME => errno(libc::ENAMETOOLONG),
            _ => Ok(self.directory().entries().seen.get(self.name).cloned()),
        }
    }

    pub(super) fn existing(&self) -> io::Result<Node> {
        match self.find()? {
            None => errno(libc::ENOENT),
            Some(Node::File(_)) if self.ends_in_slash => errno(libc::ENOTDIR),
            Some(node) => Ok(node),
        }
    }
}

//! Directories.

use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use super::{File, Metadata, cannot, disk, metadata, remove_file};

/// The entries that a directory had when [`read_dir`] was called, in no particular order.
#[derive(Debug)]
pub struct ReadDir {
    directory: PathBuf,
    names: std::vec::IntoIter<OsString>,
}

/// One name in a directory.
#[derive(Debug)]
pub struct DirEntry(PathBuf);

/// Lists a directory, without `.` and `..`.
pub fn read_dir(path: impl AsRef<Path>) -> io::Result<ReadDir> {
    let path = path.as_ref();
    let names = disk().list(path).map_err(cannot("list", path))?;
    Ok(ReadDir { directory: path.into(), names: names.into_iter() })
}

/// Makes a directory whose parent exists. A power cut can undo it until the parent is synced.
pub fn create_dir(path: impl AsRef<Path>) -> io::Result<()> {
    disk().create_dir(path.as_ref()).map_err(cannot("create the directory", path.as_ref()))
}

/// Makes a directory and its parents, unless they exist. It syncs none of them.
pub fn create_dir_all(path: impl AsRef<Path>) -> io::Result<()> {
    let path = path.as_ref();
    if path.as_os_str().is_empty() {
        return Ok(());
    }
    let made = match (create_dir(path), path.parent()) {
        (Err(error), Some(parent)) if error.kind() == ErrorKind::NotFound => {
            create_dir_all(parent).and_then(|()| create_dir(path))
        }
        (made, _) => made,
    };
    made.or_else(
        |error| if metadata(path).is_ok_and(|it| it.is_dir()) { Ok(()) } else { Err(error) },
    )
}

/// Removes an empty directory.
pub fn remove_dir(path: impl AsRef<Path>) -> io::Result<()> {
    disk().remove_dir(path.as_ref()).map_err(cannot("remove the directory", path.as_ref()))
}

/// Removes a directory and all that it holds. A symbolic link in it is removed, not followed.
///
/// It goes by paths, so unlike std's it is not for a tree that an untrusted user can change meanwhile.
pub fn remove_dir_all(path: impl AsRef<Path>) -> io::Result<()> {
    // A trailing slash would lead through a link.
    let path = path.as_ref().components().as_path();
    // This call follows no link, so only a true directory is entered.
    match remove_dir(path) {
        Err(error) if error.kind() == ErrorKind::DirectoryNotEmpty => {}
        removed => return removed,
    }
    for entry in read_dir(path)? {
        let path = entry?.path();
        match remove_dir_all(&path) {
            Err(error) if error.kind() == ErrorKind::NotADirectory => remove_file(path)?,
            removed => removed?,
        }
    }
    remove_dir(path)
}

/// Makes the creates, renames and removals in a directory survive a power cut. It says nothing for
/// the bytes of its files, or for its own name in its parent.
pub fn sync_dir(path: impl AsRef<Path>) -> io::Result<()> {
    File::open(path)?.sync_all()
}

impl Iterator for ReadDir {
    type Item = io::Result<DirEntry>;

    fn next(&mut self) -> Option<Self::Item> {
        self.names.next().map(|name| Ok(DirEntry(self.directory.join(name))))
    }
}

impl DirEntry {
    /// The directory's path, joined with the name.
    pub fn path(&self) -> PathBuf {
        self.0.clone()
    }

    /// The name alone.
    pub fn file_name(&self) -> OsString {
        self.0.file_name().unwrap_or_default().into()
    }

    /// What it leads to now. Unlike std's, it follows a symbolic link.
    pub fn metadata(&self) -> io::Result<Metadata> {
        metadata(&self.0)
    }
}

//! Files and directories, as in `std::fs`, on the real disk or a simulated one.
//!
//! Every call blocks, so a handler leaves them to
//! [`spawn_blocking`](crate::EventLoop::spawn_blocking). Errors have std's kinds, and name the path.
//!
//! A power cut keeps only what was synced for certain: a file's bytes by [`File::sync_data`], and
//! its name by [`sync_dir`]. So a file is replaced like this:
//!
//! ```
//! use std::io::Write;
//! use tickwire::fs::{self, File};
//!
//! # let dir = std::env::temp_dir().join(format!("tickwire-fs-{}", std::process::id()));
//! fs::create_dir_all(&dir)?;
//! let mut file = File::create(dir.join("state.new"))?;
//! file.write_all(b"term 7")?;
//! file.sync_all()?;
//! fs::rename(dir.join("state.new"), dir.join("state"))?;
//! fs::sync_dir(&dir)?;
//! assert_eq!(fs::read_to_string(dir.join("state"))?, "term 7");
//! # fs::remove_dir_all(&dir)?;
//! # Ok::<(), std::io::Error>(())
//! ```

mod dir;
mod file;

use std::io::{self, Read, Write};
use std::path::Path;

pub use dir::{
    DirEntry, ReadDir, create_dir, create_dir_all, read_dir, remove_dir, remove_dir_all, sync_dir,
};
pub use file::{File, OpenOptions};
pub use std::fs::TryLockError;

use crate::Error;
pub use crate::platform::Metadata;
use crate::platform::{self, Disk};

/// All the bytes of a file.
pub fn read(path: impl AsRef<Path>) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// All the text of a file, which must be UTF-8.
pub fn read_to_string(path: impl AsRef<Path>) -> io::Result<String> {
    String::from_utf8(read(&path)?)
        .map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error))
        .map_err(cannot("read", path.as_ref()))
}

/// Makes `contents` the whole of a file. It syncs nothing, and a crash can leave any part of it.
pub fn write(path: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> io::Result<()> {
    File::create(path)?.write_all(contents.as_ref())
}

/// The kind and size of what `path` leads to.
pub fn metadata(path: impl AsRef<Path>) -> io::Result<Metadata> {
    disk().metadata(path.as_ref()).map_err(cannot("look at", path.as_ref()))
}

/// Whether `path` leads to anything. It is an error if that cannot be told.
pub fn exists(path: impl AsRef<Path>) -> io::Result<bool> {
    match metadata(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
        found => found.map(|_| true),
    }
}

/// Moves a file or directory in one step, in place of whatever is at `to`. A power cut can undo it
/// until [`sync_dir`].
pub fn rename(from: impl AsRef<Path>, to: impl AsRef<Path>) -> io::Result<()> {
    let (from, to) = (from.as_ref(), to.as_ref());
    disk().rename(from, to).map_err(|error| {
        Error::from(error).context(format_args!("cannot rename {from:?} to {to:?}")).into()
    })
}

/// Removes a file's name. Whoever has it open can go on using it.
pub fn remove_file(path: impl AsRef<Path>) -> io::Result<()> {
    disk().remove_file(path.as_ref()).map_err(cannot("remove", path.as_ref()))
}

fn disk() -> &'static dyn Disk {
    platform::current().disk
}

fn cannot(verb: &'static str, path: &Path) -> impl FnOnce(io::Error) -> io::Error {
    move |error| Error::from(error).context(format_args!("cannot {verb} {path:?}")).into()
}

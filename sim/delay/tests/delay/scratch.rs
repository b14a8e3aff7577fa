//! A directory for a store, on either backend.

use std::path::PathBuf;

use tempfile::TempDir;
use tickwire::platform;

/// Its `path` does not exist yet.
pub(crate) struct Scratch {
    pub(crate) path: PathBuf,
    _real: Option<TempDir>,
}

impl Scratch {
    pub(crate) fn new() -> Self {
        let real = (!platform::is_entered()).then(|| TempDir::new().unwrap());
        let parent = real.as_ref().map_or("/tmp".as_ref(), TempDir::path);
        Self { path: parent.join("tasks"), _real: real }
    }
}

//! A store's directory: its lock, its manifest and the names of its segments.

use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tickwire::bytes::Buf;
use tickwire::fs::{self, File, TryLockError};
use tickwire::time::Instant;
use tickwire::{Error, ErrorKind, Result, random, thread};

use super::record::checksum;

const MANIFEST: &str = "manifest";
const MAGIC: &[u8; 8] = b"TWDELAY\n";
const VERSION: u32 = 1;
const MANIFEST_LEN: usize = 36;

/// The sequence number of a store's first record.
const FIRST_SEQUENCE: u64 = 1;

/// A process that has just been killed keeps its lock until its memory has been freed.
const LOCK_PATIENCE: Duration = Duration::from_millis(500);

/// A directory that this process has locked.
pub(super) struct Directory {
    path: PathBuf,
    /// The manifest, which also bears the lock.
    file: File,
    pub(super) manifest: Manifest,
}

/// Which segments make up the log. A segment is named for the sequence number that it starts with.
#[derive(Clone, Copy, Debug)]
pub(super) struct Manifest {
    pub(super) salt: u32,
    pub(super) oldest: u64,
    pub(super) newest: u64,
}

impl Directory {
    /// Locks the directory and reads its manifest. If there is no store yet, it makes one.
    pub(super) fn open(path: &Path) -> Result<Self> {
        fs::create_dir_all(path)?;
        let manifest_path = path.join(MANIFEST);
        if !fs::exists(&manifest_path)? {
            check_no_tasks(path)?;
        }
        let file = File::options().read(true).write(true).create(true).open(manifest_path)?;
        lock(&file)?;
        let mut bytes = vec![0; file.metadata()?.len().min(512) as usize];
        file.read_exact_at(&mut bytes, 0)?;
        let path = path.to_owned();
        if is_blank(&bytes) {
            return Self::create(path, file);
        }
        Ok(Self { path, file, manifest: Manifest::decode(&bytes)? })
    }

    /// The manifest comes last, so a store that has one is whole.
    fn create(path: PathBuf, file: File) -> Result<Self> {
        check_no_tasks(&path)?;
        File::create(segment_path(&path, FIRST_SEQUENCE))?.sync_all()?;
        fs::sync_dir(&path)?;
        // An earlier process may have made any of these, and died before it synced them.
        for parent in path.ancestors().skip(1) {
            match fs::sync_dir(Path::new(".").join(parent)) {
                // One that is closed to us, read-only or beyond syncing was not made for this store.
                Err(error) if is_foreign(&error) => {}
                synced => synced?,
            }
        }
        let salt = random::u64() as u32;
        let manifest = Manifest { salt, oldest: FIRST_SEQUENCE, newest: FIRST_SEQUENCE };
        let mut directory = Self { path, file, manifest };
        directory.store(manifest)?;
        Ok(directory)
    }

    /// Overwrites the manifest. It lies within one sector, so that is atomic, and needs no space.
    pub(super) fn store(&mut self, manifest: Manifest) -> Result<()> {
        self.file.write_all_at(&manifest.encode(), 0)?;
        self.file.sync_data()?;
        self.manifest = manifest;
        Ok(())
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    pub(super) fn segment(&self, first: u64) -> PathBuf {
        segment_path(&self.path, first)
    }

    pub(super) fn segments(&self) -> Result<Vec<u64>> {
        list_segments(&self.path)
    }
}

/// Closing would not do while a child process that is being started has a copy of the descriptor.
impl Drop for Directory {
    fn drop(&mut self) {
        let _ = self.file.unlock();
    }
}

impl Manifest {
    fn encode(&self) -> Vec<u8> {
        let mut bytes = MAGIC.to_vec();
        bytes.extend(VERSION.to_le_bytes());
        bytes.extend(self.salt.to_le_bytes());
        bytes.extend(self.oldest.to_le_bytes());
        bytes.extend(self.newest.to_le_bytes());
        bytes.extend(checksum(0, &bytes).to_le_bytes());
        bytes
    }

    fn decode(bytes: &[u8]) -> Result<Self> {
        let Some(mut fields) = bytes.strip_prefix(MAGIC) else {
            return Err(damaged("its file `manifest` is not that of a task log"));
        };
        // Before the checksum, which a later format may place elsewhere.
        if let Ok(version) = fields.try_get_u32_le()
            && version > VERSION
        {
            let message = format!(
                "it has format {version}, which is newer than format {VERSION} of this version \
                 of tickwire-delay; open it with a later one"
            );
            return Err(Error::new(ErrorKind::Io(io::ErrorKind::Unsupported), message));
        }
        let manifest = (bytes.len() == MANIFEST_LEN).then(|| Self {
            salt: fields.get_u32_le(),
            oldest: fields.get_u64_le(),
            newest: fields.get_u64_le(),
        });
        let is_sound = |it: &Self| it.encode() == bytes && it.oldest <= it.newest.min(1 << 62);
        manifest.filter(is_sound).ok_or_else(|| damaged("its manifest fails its checksum"))
    }
}

pub(super) fn damaged(how: impl Display) -> Error {
    Error::new(ErrorKind::Io(io::ErrorKind::InvalidData), format!("the log is damaged: {how}"))
}

pub(super) fn segment_name(first: u64) -> String {
    format!("{first:020}.seg")
}

pub(super) fn is_blank(bytes: &[u8]) -> bool {
    bytes.iter().all(|byte| *byte == 0)
}

fn lock(file: &File) -> Result<()> {
    let deadline = Instant::now() + LOCK_PATIENCE;
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(()),
            Err(TryLockError::Error(error)) => return Err(error.into()),
            Err(TryLockError::WouldBlock) if Instant::now() < deadline => {
                thread::sleep(LOCK_PATIENCE / 50)
            }
            Err(TryLockError::WouldBlock) => {
                let message = "it is locked: one process at a time can have a directory open";
                return Err(Error::new(ErrorKind::Io(io::ErrorKind::ResourceBusy), message));
            }
        }
    }
}

fn segment_path(directory: &Path, first: u64) -> PathBuf {
    directory.join(segment_name(first))
}

/// The segments' numbers, in order. Other files are not the log's, and are left alone.
fn list_segments(directory: &Path) -> Result<Vec<u64>> {
    let mut segments = Vec::new();
    for entry in fs::read_dir(directory)? {
        let name = entry?.file_name();
        let first = name.to_str().and_then(|name| name.strip_suffix(".seg")?.parse().ok());
        segments.extend(first.filter(|first| name == *segment_name(*first)));
    }
    segments.sort_unstable();
    Ok(segments)
}

/// Without a manifest, a segment with bytes in it must not be taken for a new store's.
fn check_no_tasks(directory: &Path) -> Result<()> {
    for first in list_segments(directory)? {
        if fs::metadata(segment_path(directory, first))?.len() > 0 {
            let name = segment_name(first);
            return Err(damaged(format_args!("{name} is there, but the manifest is missing")));
        }
    }
    Ok(())
}

fn is_foreign(error: &io::Error) -> bool {
    use io::ErrorKind::{InvalidInput, PermissionDenied, ReadOnlyFilesystem};
    matches!(error.kind(), PermissionDenied | ReadOnlyFilesystem | InvalidInput)
}

//! What `tickwire::fs` adds to the platform's calls. Those are compared in `sim/core/tests/fidelity`.

use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use tickwire::fs::{self, File, TryLockError};
use tickwire::{EventLoopGroup, Result, thread};
use tickwire_suite::{Transcript, apply, on_both, on_mio, pattern};

/// A fresh directory, on whichever disk is in charge.
struct Scratch(PathBuf);

impl Scratch {
    fn new() -> io::Result<Self> {
        let path = Path::new("/tmp").join(format!("tickwire-{:x}", tickwire::random::u64()));
        fs::create_dir(&path).map(|()| Self(path))
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}

#[apply(on_both)]
fn a_file_is_read_and_written_at_its_cursor_or_at_an_offset() -> Result<()> {
    let dir = Scratch::new()?;
    let (mut file, bytes) = (File::create_new(dir.0.join("log"))?, pattern(3000));
    file.write_all(&bytes)?;
    file.write_all_at(b"end", 4000)?;
    file.sync_data()?;
    assert_eq!((file.stream_position()?, file.metadata()?.len()), (3000, 4003));
    let mut middle = [1; 600];
    file.read_exact_at(&mut middle, 500)?;
    assert_eq!(middle, bytes[500..1100]);
    assert_eq!(file.read_exact_at(&mut middle, 3900).unwrap_err().kind(), ErrorKind::UnexpectedEof);
    let mut tail = Vec::new();
    file.seek(SeekFrom::End(-5))?;
    file.read_to_end(&mut tail)?;
    assert_eq!(tail, b"\0\0end");
    file.set_len(10)?;
    assert_eq!(fs::read(dir.0.join("log"))?, bytes[..10]);
    Ok(())
}

#[apply(on_both)]
fn trees_are_made_listed_and_removed() -> Result<()> {
    let dir = Scratch::new()?;
    let (top, deep) = (dir.0.join("a"), dir.0.join("a/b/c"));
    fs::create_dir_all(&deep)?;
    fs::create_dir_all(&deep)?;
    fs::write(deep.join("new"), "text")?;
    fs::rename(deep.join("new"), top.join("file"))?;
    fs::sync_dir(&top)?;
    assert_eq!(fs::read_to_string(top.join("file"))?, "text");
    assert_eq!(fs::create_dir_all(top.join("file")).unwrap_err().kind(), ErrorKind::AlreadyExists);
    let mut listed = Vec::new();
    for entry in fs::read_dir(&top)? {
        let entry = entry?;
        listed.push((entry.file_name(), entry.metadata()?.is_dir()));
    }
    listed.sort();
    assert_eq!(listed, [("b".into(), true), ("file".into(), false)]);
    fs::remove_dir_all(&top)?;
    assert!(!fs::exists(top)? && fs::exists(&dir.0)?);
    Ok(())
}

#[apply(on_mio)]
fn removing_a_tree_does_not_follow_its_links() -> Result<()> {
    let (doomed, kept) = (Scratch::new()?, Scratch::new()?);
    fs::write(kept.0.join("file"), "kept")?;
    std::os::unix::fs::symlink(&kept.0, doomed.0.join("link"))?;
    assert!(fs::remove_dir_all(doomed.0.join("link/")).is_err());
    fs::remove_dir_all(&doomed.0)?;
    assert_eq!(fs::read_to_string(kept.0.join("file"))?, "kept");
    Ok(())
}

#[apply(on_both)]
fn errors_keep_their_kind_and_name_the_path() -> Result<()> {
    let dir = Scratch::new()?;
    let path = dir.0.join("file");
    let error = File::open(&path).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::NotFound);
    assert_eq!(
        error.to_string(),
        format!("cannot open {path:?}: No such file or directory (os error 2)")
    );
    let error = File::options().read(true).create(true).open(&path).unwrap_err();
    assert!(error.to_string().ends_with("creating or truncating needs `write` or `append`"));
    fs::write(&path, b"\xff")?;
    assert_eq!(fs::read_to_string(&path).unwrap_err().kind(), ErrorKind::InvalidData);
    Ok(())
}

#[apply(on_both)]
fn a_lock_waits_for_its_holder_but_never_on_a_loop() -> Result<()> {
    let (dir, seen) = (Scratch::new()?, Transcript::new());
    let (holder, waiter) = (File::create(dir.0.join("lock"))?, File::open(dir.0.join("lock"))?);
    holder.lock()?;
    assert!(matches!(waiter.try_lock_shared(), Err(TryLockError::WouldBlock)));
    let locked = seen.noting("locked");
    let waiting = thread::spawn(move || waiter.lock().map(|()| locked()));
    seen.note("released");
    drop(holder);
    seen.expect(["released", "locked"]);
    waiting.join().unwrap()?;
    let (file, group) = (File::open(dir.0.join("lock"))?, EventLoopGroup::new(1)?);
    let error =
        tickwire::Error::from(group.next().submit(move || file.lock()).wait()?.unwrap_err());
    assert_eq!(error.kind(), tickwire::ErrorKind::WouldBlockLoop);
    Ok(())
}

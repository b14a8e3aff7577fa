//! Standard output, with its failures in plain sight.
//!
//! `take` acks what it has written, so it must know what was. std hides two ways to fail: it puts
//! `/dev/null` in place of an output that was closed, and it reports a write to a bad descriptor as
//! done.

#![allow(clippy::disallowed_types, reason = "this descriptor is inherited, and never simulated")]

use std::fs::File;
use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};

use tickwire::{Error, Result};

static WAS_CLOSED: AtomicBool = AtomicBool::new(false);

// SAFETY: the loader calls this before `main`, and so before std reopens the descriptor. The function
// ignores the loader's arguments, as the C convention allows, and needs nothing that `main` sets up.
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
#[unsafe(link_section = ".init_array")]
#[used]
static LOOK_BEFORE_MAIN: extern "C" fn() = {
    extern "C" fn look() {
        WAS_CLOSED.store(duplicate().is_err(), Ordering::Relaxed);
    }
    look
};

/// It has no buffer.
pub(crate) struct Output {
    file: File,
    /// The bytes that have been written.
    count: usize,
    is_broken_pipe: bool,
}

impl Output {
    pub(crate) fn new() -> Result<Self> {
        if WAS_CLOSED.load(Ordering::Relaxed) {
            return Err(Error::other("standard output is closed"));
        }
        Ok(Self { file: duplicate().map_err(cannot_write)?, count: 0, is_broken_pipe: false })
    }

    pub(crate) fn print(&mut self, bytes: &[u8]) -> Result<()> {
        self.write_all(bytes).map_err(cannot_write)
    }

    /// Writes `bytes` and, to a file, syncs them. It also says how many of them are safely out.
    pub(crate) fn deliver(&mut self, bytes: &[u8]) -> (usize, Result<()>) {
        let (before, written) = (self.count, self.print(bytes));
        let is_file = self.file.metadata().map(|metadata| metadata.is_file());
        match is_file.and_then(|is_file| if is_file { self.file.sync_data() } else { Ok(()) }) {
            Ok(()) => (self.count - before, written),
            Err(error) => (0, written.and(Err(cannot_write(error)))),
        }
    }

    pub(crate) fn has_lost_its_reader(&self) -> bool {
        self.is_broken_pipe
    }
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.file.write(bytes).inspect(|count| self.count += count);
        written.inspect_err(|error| self.is_broken_pipe = error.kind() == io::ErrorKind::BrokenPipe)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn duplicate() -> io::Result<File> {
    #[cfg(unix)]
    let owned = std::os::fd::AsFd::as_fd(&io::stdout()).try_clone_to_owned();
    #[cfg(windows)]
    let owned = std::os::windows::io::AsHandle::as_handle(&io::stdout()).try_clone_to_owned();
    owned.map(File::from)
}

fn cannot_write(error: io::Error) -> Error {
    Error::from(error).context("cannot write to standard output")
}

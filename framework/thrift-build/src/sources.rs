//! Finds, reads and parses a file and all that it includes.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use crate::MAX_DEPTH;
use crate::error::Result;
use crate::syntax::{self, Document, Word};

/// A range of bytes in one source's text.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Span {
    pub(crate) file: usize,
    pub(crate) start: usize,
    pub(crate) end: usize,
}

pub(crate) struct Source {
    pub(crate) path: PathBuf,
    /// With no byte-order mark, and each line ended by `\n` alone.
    pub(crate) text: String,
    pub(crate) document: Document,
    /// The files that it includes, by the prefix that their names take.
    pub(crate) includes: BTreeMap<String, usize>,
}

pub(crate) struct Sources<'a> {
    /// The root comes first.
    pub(crate) files: Vec<Source>,
    include_dirs: &'a [PathBuf],
    by_identity: BTreeMap<PathBuf, usize>,
    /// The chain of files whose includes are being loaded.
    open: Vec<usize>,
}

impl<'a> Sources<'a> {
    pub(crate) fn new(include_dirs: &'a [PathBuf]) -> Self {
        Self { files: Vec::new(), include_dirs, by_identity: BTreeMap::new(), open: Vec::new() }
    }

    pub(crate) fn load(&mut self, path: &Path, contents: &[u8]) -> Result<()> {
        let file = self.files.len();
        let (text, _, malformed) = encoding_rs::UTF_8.decode(contents);
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        let parsed = syntax::parse(file, &text, malformed);
        let (document, includes) = Default::default();
        self.files.push(Source { path: path.to_owned(), text, document, includes });
        self.by_identity.insert(identity(path), file);
        let document = parsed?;

        self.open.push(file);
        for include in &document.includes {
            let included = self.include(file, include)?;
            let prefix = stem(Path::new(&include.text));
            let earlier = self.files[file].includes.insert(prefix.clone(), included);
            if earlier.is_some_and(|earlier| earlier != included) {
                let cause = format!("two included files would both be called `{prefix}`");
                return Err(include.span.fault(cause));
            }
        }
        self.open.pop();
        self.files[file].document = document;
        Ok(())
    }

    fn include(&mut self, from: usize, include: &Word) -> Result<usize> {
        let path = self.find(from, include)?;
        if let Some(&file) = self.by_identity.get(&identity(&path)) {
            let Some(start) = self.open.iter().position(|open| *open == file) else {
                return Ok(file);
            };
            let cycle = self.open[start..].iter().chain([&file]);
            let cycle: Vec<_> =
                cycle.map(|file| self.files[*file].path.to_string_lossy()).collect();
            return Err(include
                .span
                .fault(format!("includes form a cycle: {}", cycle.join(" -> "))));
        }
        if self.open.len() > MAX_DEPTH {
            return Err(include.span.fault(format!("includes nest more than {MAX_DEPTH} deep")));
        }
        let contents = fs::read(&path).map_err(|error| {
            include.span.fault(format!("cannot read {}: {error}", path.display()))
        })?;
        let file = self.files.len();
        self.load(&path, &contents).map(|()| file)
    }

    fn find(&self, from: usize, include: &Word) -> Result<PathBuf> {
        let beside = self.files[from].path.parent().into_iter();
        let dirs = beside.chain(self.include_dirs.iter().map(PathBuf::as_path));
        let tried: Vec<_> = dirs.map(|dir| dir.join(&include.text)).collect();
        tried.iter().find(|path| path.is_file()).cloned().ok_or_else(|| {
            let tried: Vec<_> = tried.iter().map(|path| path.to_string_lossy()).collect();
            let help =
                format!("tried {}; add its folder with -I or `include_dir`", tried.join(", "));
            include
                .span
                .fault(format!("cannot find the included file {:?}", include.text))
                .help(help)
        })
    }
}

/// The same for all paths to one file.
pub(crate) fn identity(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}

pub(crate) fn stem(path: &Path) -> String {
    path.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}

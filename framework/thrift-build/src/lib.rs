//! Compiles Apache Thrift IDL to Rust for the `tickwire-thrift` crate. It runs no other program.
//!
//! In `build.rs`:
//!
//! ```no_run
//! fn main() -> Result<(), tickwire_thrift_build::Error> {
//!     tickwire_thrift_build::compile("kv.thrift")
//! }
//! ```
//!
//! Then, in any module, `include!(concat!(env!("OUT_DIR"), "/kv.rs"));`. Each file that the IDL
//! includes becomes a module there.

#![forbid(unsafe_code)]
#![allow(clippy::needless_doctest_main, reason = "a build script is its `main`")]

mod error;
mod generate;
mod model;
mod resolve;
mod sources;
mod syntax;

use std::path::{Path, PathBuf};
use std::{env, fs};

pub use error::{Error, Location};
use sources::Sources;

/// How deep types, values and includes may nest, which keeps the compiler within its stack.
const MAX_DEPTH: usize = 64;

/// For a build script: [`Compiler::compile`] with no include folders.
pub fn compile(file: impl AsRef<Path>) -> Result<(), Error> {
    Compiler::new().compile(file)
}

/// The compiler and its settings.
#[derive(Clone, Debug, Default)]
pub struct Compiler {
    include_dirs: Vec<PathBuf>,
}

impl Compiler {
    /// A compiler that looks for an include only beside the file that names it.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a folder to search for includes, after the including file's own and those added before.
    #[must_use]
    pub fn include_dir(mut self, dir: impl Into<PathBuf>) -> Self {
        self.include_dirs.push(dir.into());
        self
    }

    /// For a build script: compiles `NAME.thrift` and all that it includes to `$OUT_DIR/NAME.rs`,
    /// and has Cargo run the script again when one of them changes.
    pub fn compile(&self, file: impl AsRef<Path>) -> Result<(), Error> {
        let file = file.as_ref();
        let out_dir = env::var_os("OUT_DIR").ok_or_else(|| {
            Error::plain("OUT_DIR is not set; outside a build script, use `Compiler::generate`")
        })?;
        let generated = self.generate(file)?;
        for input in generated.inputs() {
            println!("cargo::rerun-if-changed={}", input.display());
        }
        generated.write(Path::new(&out_dir).join(format!("{}.rs", sources::stem(file))))
    }

    /// Compiles `file` and all that it includes.
    pub fn generate(&self, file: impl AsRef<Path>) -> Result<Generated, Error> {
        let file = file.as_ref();
        self.generate_from(file, &fs::read(file).map_err(|error| Error::io("read", file, &error))?)
    }

    /// As [`generate`](Self::generate), as if `file` held `contents`. It need not exist.
    pub fn generate_from(
        &self,
        file: impl AsRef<Path>,
        contents: &[u8],
    ) -> Result<Generated, Error> {
        let mut sources = Sources::new(&self.include_dirs);
        let program = (sources.load(file.as_ref(), contents))
            .and_then(|()| resolve::resolve(&sources))
            .map_err(|fault| fault.explain(&sources))?;
        let inputs = sources.files.into_iter().map(|source| source.path).collect();
        Ok(Generated { code: generate::generate(&program), inputs })
    }
}

/// The Rust for one IDL file and its includes.
#[derive(Clone, Debug)]
pub struct Generated {
    code: String,
    inputs: Vec<PathBuf>,
}

impl Generated {
    /// The code. It depends on nothing but the names and contents of the files.
    pub fn code(&self) -> &str {
        &self.code
    }

    /// The files that were read, the root first.
    pub fn inputs(&self) -> &[PathBuf] {
        &self.inputs
    }

    /// Writes the code to `path`, making its folder if need be. It refuses to overwrite an input.
    pub fn write(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        let path = path.as_ref();
        let target = sources::identity(path);
        if self.inputs.iter().any(|input| sources::identity(input) == target) {
            return Err(Error::plain(format!(
                "the output {} is one of the inputs",
                path.display()
            )));
        }
        (path.parent().map_or(Ok(()), fs::create_dir_all))
            .and_then(|()| fs::write(path, &self.code))
            .map_err(|error| Error::io("write", path, &error))
    }
}

//! Includes, encodings and the output file.

use std::fs;
use std::path::{Path, PathBuf};

use tempfile::TempDir;
use tickwire_thrift_build::{Compiler, Error, Generated};

use crate::snapshot;

struct Folder(TempDir);

impl Folder {
    fn with(files: impl IntoIterator<Item = (impl AsRef<Path>, impl AsRef<[u8]>)>) -> Self {
        let folder = Self(TempDir::new().unwrap());
        for (name, contents) in files {
            let path = folder.path(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, contents).unwrap();
        }
        folder
    }

    fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    fn generate(&self) -> Result<Generated, Error> {
        let compiler =
            Compiler::new().include_dir(self.path("first")).include_dir(self.path("second"));
        compiler.generate(self.path("root.thrift"))
    }

    fn report(&self, error: &Error) -> String {
        error.to_string().replace(&format!("{}/", self.0.path().display()), "")
    }
}

#[test]
fn an_include_is_sought_beside_its_includer_and_then_in_each_folder_and_read_once() {
    let folder = Folder::with([
        (
            "root.thrift",
            "include 'a.thrift' include 'b.thrift' include 'second/../first/b.thrift' include 'c.thrift'",
        ),
        ("a.thrift", ""),
        ("first/a.thrift", ""),
        ("first/b.thrift", "include 'a.thrift'"),
        ("second/b.thrift", "not IDL"),
        ("second/c.thrift", "include 'b.thrift' include 'x.thrift'"),
    ]);
    assert_eq!(
        folder.generate().unwrap_err().location().unwrap().file,
        folder.path("second/b.thrift")
    );
    fs::write(folder.path("second/c.thrift"), "include '../a.thrift'").unwrap();
    let generated = folder.generate().unwrap();
    let read = ["root.thrift", "a.thrift", "first/b.thrift", "first/a.thrift", "second/c.thrift"];
    assert_eq!(generated.inputs(), read.map(|name| folder.path(name)));
    let modules = generated.code().lines().filter_map(|line| line.trim().strip_prefix("pub mod "));
    assert_eq!(modules.collect::<Vec<_>>(), ["a {}", "b {}", "a_2 {}", "c {}"]);
}

#[test]
fn bad_includes() {
    let cases: [&[(&str, &str)]; 7] = [
        &[("root.thrift", "include 'gone.thrift'")],
        &[("root.thrift", "include './root.thrift'")],
        &[
            ("root.thrift", "include 'a.thrift'"),
            ("a.thrift", "include 'b.thrift'"),
            ("b.thrift", "\ninclude 'a.thrift'"),
        ],
        &[
            ("root.thrift", "include 'x/a.thrift'\ninclude 'y/a.thrift'"),
            ("x/a.thrift", ""),
            ("y/a.thrift", ""),
        ],
        &[("root.thrift", "include 'a.thrift'\ntypedef Id Key"), ("a.thrift", "typedef i32 Id")],
        &[
            ("root.thrift", "include 'a.thrift'\nconst i8 SMALL = a.BIG"),
            ("a.thrift", "const i32 BIG = 999"),
        ],
        &[("other.thrift", "")],
    ];
    let reports = cases.map(|files| {
        let folder = Folder::with(files.iter().copied());
        folder.report(&folder.generate().unwrap_err())
    });
    snapshot("idl_include_errors", &reports.join("\n\n"));
}

#[test]
fn includes_nest_only_so_deep() {
    let chain = (0..70).map(|n| (format!("{n}.thrift"), format!("include '{}.thrift'", n + 1)));
    let folder = Folder::with(chain.chain([("root.thrift".into(), "include '0.thrift'".into())]));
    assert_eq!(folder.generate().unwrap_err().cause(), "includes nest more than 64 deep");
}

#[test]
fn a_file_compiles_alike_however_an_editor_has_saved_it() {
    let clean = include_str!("../../idl/inventory.thrift").to_owned()
        + "/** two\n * lines */ const string S = 'é' # end";
    let code =
        |bytes: &[u8]| Folder::with([("root.thrift", bytes)]).generate().unwrap().code().to_owned();
    let windows = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
    let utf16: Vec<_> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for saved in [windows.as_bytes(), clean.replace('\n', "\r").as_bytes(), &utf16] {
        assert_eq!(code(saved), code(clean.as_bytes()));
    }
}

#[test]
fn the_output_never_replaces_an_input() {
    let folder = Folder::with([("root.thrift", "include 'a.thrift'"), ("a.thrift", "")]);
    let generated = folder.generate().unwrap();
    let error = generated.write(folder.path("./a.thrift")).unwrap_err();
    assert_eq!(folder.report(&error), "error: the output ./a.thrift is one of the inputs");
    generated.write(folder.path("new/out.rs")).unwrap();
    assert_eq!(fs::read_to_string(folder.path("new/out.rs")).unwrap(), generated.code());
}

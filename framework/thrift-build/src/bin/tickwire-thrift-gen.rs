//! The compiler as a command, for those who keep generated code in their repository.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use tickwire_thrift_build::Compiler;

/// Compiles a Thrift IDL file, and all that it includes, to one Rust file.
///
/// `include!` the output in any module of a crate that depends on tickwire-thrift.
#[derive(Parser)]
#[command(name = "tickwire-thrift-gen", version)]
struct Arguments {
    /// The IDL file
    #[arg(value_name = "FILE.thrift")]
    file: PathBuf,

    /// Where to write the Rust [default: standard output]
    #[arg(short, long, value_name = "OUT.rs")]
    output: Option<PathBuf>,

    /// A folder to search for includes, after the including file's own; may be repeated
    #[arg(short = 'I', long = "include", value_name = "DIR")]
    include_dirs: Vec<PathBuf>,
}

fn main() -> ExitCode {
    match run(Arguments::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    }
}

fn run(arguments: Arguments) -> Result<(), Box<dyn std::error::Error>> {
    let compiler = arguments.include_dirs.into_iter().fold(Compiler::new(), Compiler::include_dir);
    let generated = compiler.generate(arguments.file)?;
    match arguments.output {
        Some(path) => generated.write(path)?,
        None => io::stdout().write_all(generated.code().as_bytes())?,
    }
    Ok(())
}

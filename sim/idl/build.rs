//! Compiles the IDL files that the tests use.

use tickwire_thrift_build::{Compiler, Error};

fn main() -> Result<(), Error> {
    Compiler::new().include_dir("idl/library").compile("idl/everything.thrift")?;
    tickwire_thrift_build::compile("idl/awkward.thrift")?;
    tickwire_thrift_build::compile("idl/inventory.thrift")
}

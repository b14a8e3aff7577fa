//! Compiles the workload's IDL with Apache's compiler.

use std::process::Command;
use std::{env, fs};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=../traces.thrift");
    let out = env::var("OUT_DIR")?;
    let status =
        Command::new("thrift").args(["--gen", "rs", "-out", &out, "../traces.thrift"]).status()?;
    assert!(status.success(), "thrift failed");
    // The output opens with inner attributes, so it has to be a module's own file.
    Ok(fs::write(
        format!("{out}/module.rs"),
        "#[allow(warnings)] #[path = \"traces.rs\"] mod traces;",
    )?)
}

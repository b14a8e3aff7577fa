//! Compiles the IDL files.

fn main() -> Result<(), tickwire_thrift_build::Error> {
    ["kv", "mirror", "lab", "clashes"]
        .iter()
        .try_for_each(|name| tickwire_thrift_build::compile(format!("idl/{name}.thrift")))
}

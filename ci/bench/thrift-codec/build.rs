//! Compiles the workload's IDL.

fn main() -> Result<(), tickwire_thrift_build::Error> {
    tickwire_thrift_build::compile("traces.thrift")
}

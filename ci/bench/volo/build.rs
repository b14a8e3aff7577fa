//! Generates the service from the IDL that Tickwire's side uses.

fn main() {
    let builder = volo_build::Builder::thrift().add_service("../../../sim/services/idl/kv.thrift");
    builder.filename("kv.rs".into()).write().expect("the IDL compiles");
}

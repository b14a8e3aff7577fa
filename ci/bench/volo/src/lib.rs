//! The key-value service on volo-thrift.

include!(concat!(env!("OUT_DIR"), "/kv.rs"));

/// One thread, as Tickwire's side has.
pub fn runtime() -> tokio::runtime::Runtime {
    tokio::runtime::Builder::new_current_thread().enable_all().build().expect("a runtime")
}

//! Apache Thrift for Tickwire.

#![forbid(unsafe_code)]

pub mod wire;

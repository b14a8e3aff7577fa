//! Thrift servers and clients, on real sockets and in the simulator.

mod bad_input;
mod balancing;
mod calls;
mod chaos;
mod clients;
mod hooks;
mod lab;
mod models;
mod raw;
mod scenario;
mod shutdown;

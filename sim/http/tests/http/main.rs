//! Async streams, hyper on them, and Tickwire inside a tokio program.

mod beside_tokio;
mod chaos;
mod client;
mod listener;
mod server;
mod shutdown;
mod streams;
mod timeouts;
mod tls;

//! Addresses and socket options.

mod address;

pub use address::{Address, resolve};

pub use crate::platform::{KeepAlive, SocketOptions};

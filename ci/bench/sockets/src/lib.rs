//! What the peer servers and the load generator agree on: the frame format, and how a server starts.

pub mod kv;

use std::{
    io,
    net::{SocketAddr, TcpListener},
};

/// A frame is a big-endian length of this many bytes, then that much payload.
pub const HEADER: usize = 4;
/// The longest payload that a server accepts.
pub const MAX_FRAME: usize = 16 << 20;
/// How much a server asks for in one read.
pub const READ_SIZE: usize = 64 << 10;

/// Binds a non-blocking listener, and announces it as the `echo` example does.
pub fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let listener = TcpListener::bind(address)?;
    listener.set_nonblocking(true)?;
    println!("listening on {}", listener.local_addr()?);
    Ok(listener)
}

//! Addresses, socket options, and blocking sockets in place of `std::net`'s.
//!
//! ```
//! use std::io::{Read, Write};
//! use tickwire::net::{TcpListener, TcpStream};
//!
//! let listener = TcpListener::bind("127.0.0.1:0")?;
//! TcpStream::connect(listener.local_addr()?)?.write_all(b"hello")?;
//! let mut text = String::new();
//! listener.accept()?.0.read_to_string(&mut text)?;
//! assert_eq!(text, "hello");
//! # Ok::<(), std::io::Error>(())
//! ```

mod address;
mod listener;
mod opening;
mod patience;
mod stream;
mod udp;

pub use std::net::Shutdown;

pub use address::{Address, own_addresses, resolve};
pub use listener::TcpListener;
pub(crate) use opening::{BACKLOG_RETRY, Target, connect_progress, first_that_works, listen};
pub use stream::TcpStream;
pub use udp::UdpSocket;
pub(crate) use udp::oversized;

pub use crate::platform::{KeepAlive, SocketOptions, UdpOptions, UnixPeer};

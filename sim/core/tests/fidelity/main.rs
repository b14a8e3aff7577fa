//! The same calls on the real kernel and in the simulator, which must give the same answers.
//!
//! It is a binary of its own because some scripts lower the descriptor limit or start a process,
//! and every other script must stand aside for that.

#![cfg(target_os = "linux")]

mod comparison;
mod file_scripts;
mod files;
mod random;
mod sockets;
mod tcp_scripts;
mod udp_scripts;

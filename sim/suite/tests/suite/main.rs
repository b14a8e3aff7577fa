//! The framework's behaviour, a module for each topic. It is one binary, so that it links once.

mod files;
mod readme;
mod scenarios;
mod tasks;
mod udp;

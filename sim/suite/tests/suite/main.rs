//! The framework's behaviour, a module for each topic. It is one binary, so that it links once.

mod blocking_sockets;
mod channel_groups;
mod client_scenarios;
mod connections_under_chaos;
mod delay_queue;
mod delay_scenarios;
mod delimiters;
mod files;
mod idleness;
mod logging;
mod pool;
mod readme;
mod reconnecting;
mod scenarios;
mod tasks;
mod udp;

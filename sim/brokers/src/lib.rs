//! What the tests of the stores on Redis and RabbitMQ share with the fuzzer.

#![forbid(unsafe_code)]

pub mod resp;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/delay-servers.md")]
mod manual {}

//! The tests of the stores on Redis and RabbitMQ are in `tests/`. This compiles their manual.

#![forbid(unsafe_code)]

#[cfg(doctest)]
#[doc = include_str!("../../../docs/delay-servers.md")]
mod manual {}

//! Runs stock hyper and axum services, and hyper's client, on Tickwire's event loops. So they also
//! run in its simulator. HTTP/1 and HTTP/2 both work, and no tokio runtime is involved.
//!
//! ```
//! use axum::{Router, routing::get};
//! use http_body_util::BodyExt;
//! use tickwire_hyper::TowerToHyperService;
//!
//! let group = tickwire::EventLoopGroup::new(2)?;
//! let app = Router::new().route("/", get(async || "hello"));
//! let server = tickwire_hyper::serve(&group, "127.0.0.1:0", TowerToHyperService::new(app)).wait()?;
//!
//! let client = tickwire_hyper::client::<String>(&group);
//! let uri = format!("http://{}/", server.local_addr()).parse()?;
//! let response = group.next().spawn(client.get(uri)).wait()??;
//! let body = group.next().spawn(response.into_body().collect()).wait()??;
//! assert_eq!(body.to_bytes(), "hello");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! [`Http`] and [`Connector`] have the settings. [`Io`], [`Executor`], [`LocalExecutor`] and
//! [`Timer`] are the parts, for hyper's own connection builders.

#![forbid(unsafe_code)]

mod client;
mod executor;
mod io;
mod server;
mod timer;

pub use client::{Client, Connector, client};
pub use executor::{Executor, LocalExecutor};
pub use hyper_util::service::TowerToHyperService;
pub use io::Io;
pub use server::{Http, serve};
pub use timer::Timer;

/// hyper times only the head of an HTTP/1 request. This covers the rest: a body that stops coming,
/// a reply that never does, and an idle HTTP/2 or upgraded connection.
const SILENCE_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(300);

//! The service. Nothing in it is particular to Tickwire but the sleep.

use std::time::Duration;

use axum::Router;
use axum::body::Bytes;
use axum::extract::Path;
use axum::routing::{get, post};

/// What `/` answers.
pub const GREETING: &str = "Hello from Tickwire\n";

/// `GET /`, `POST /echo` and `GET /sleep/MILLISECONDS`.
pub fn routes() -> Router {
    Router::new()
        .route("/", get(async || GREETING))
        .route("/echo", post(async |body: Bytes| body))
        .route("/sleep/{milliseconds}", get(sleep))
}

async fn sleep(Path(milliseconds): Path<u16>) -> String {
    tickwire::future::sleep(Duration::from_millis(milliseconds.into())).await;
    format!("slept for {milliseconds} ms\n")
}

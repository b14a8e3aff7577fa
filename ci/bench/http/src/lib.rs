//! The hyper service that both servers run.

use std::{convert::Infallible, sync::LazyLock};

use bytes::Bytes;
use http_body_util::Full;
use hyper::{Request, Response, body::Incoming};

/// A response's body is a prefix of this.
pub static PAGE: LazyLock<Vec<u8>> =
    LazyLock::new(|| (0..1 << 20).map(|offset| (offset % 251) as u8).collect());

/// Answers `/SIZE` with that many bytes.
pub async fn answer(request: Request<Incoming>) -> Result<Response<Full<Bytes>>, Infallible> {
    let size = request.uri().path()[1..].parse().expect("the path is a size");
    Ok(Response::new(Full::new(Bytes::from_static(&PAGE[..size]))))
}

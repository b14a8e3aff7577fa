//! Connections as async byte streams, for libraries that are written against the `futures-io`
//! traits or, with the feature `tokio`, against tokio's.
//!
//! A [`Stream`] is the top stage of an ordinary channel. So servers and clients make it, with all
//! their settings, and any stages that pass bytes, such as TLS, can stand below it.
//!
//! ```
//! use futures_util::{AsyncReadExt, AsyncWriteExt};
//! use tickwire::stream::{Listener, Stream};
//!
//! let group = tickwire::EventLoopGroup::new(1)?;
//! let mut listener = Listener::bind(&group, "127.0.0.1:0").wait()?;
//! let connect = Stream::connect(&group, listener.local_addr());
//! let heard = group.next().spawn(async move {
//!     connect.await?.write_all(b"hello").await?;
//!     let mut text = String::new();
//!     listener.accept().await?.read_to_string(&mut text).await?;
//!     Ok::<_, tickwire::Error>(text)
//! });
//! assert_eq!(heard.wait()??, "hello");
//! # Ok::<(), tickwire::Error>(())
//! ```

mod bridge;
mod grace;
mod handle;
mod listener;
mod pipe;
mod silence;
mod traits;

pub use grace::Grace;
pub use handle::Stream;
pub use listener::Listener;

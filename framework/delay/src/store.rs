//! Opening a store: its location picks the kind.

use std::ffi::OsStr;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use tickwire::sync::atomic::{AtomicU64, Ordering};
use tickwire::{EventLoopGroup, Promise, Result, random};

use crate::backend::Backend;
use crate::limits::{check_name, invalid};
use crate::{LogOptions, Queue};

/// Where tasks are kept: a directory, a Redis server or a RabbitMQ broker.
///
/// It can be cloned and sent anywhere, and keeps its group running. It closes when the last clone,
/// queue and delivery have been dropped.
#[derive(Clone)]
pub struct Store(Arc<Open>);

struct Open {
    backend: Box<dyn Backend>,
    /// With the count, it makes ids that no other store's handle makes.
    id_prefix: u128,
    ids_made: AtomicU64,
    // Last, so that the backend closes while the loops still run.
    _group: EventLoopGroup,
}

/// What a store can do beyond putting, delivering, retrying and keeping dead tasks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Abilities {
    /// A put whose id is pending changes nothing.
    pub deduplicate: bool,
    /// Pending tasks can be cancelled and rescheduled.
    pub edit_pending: bool,
    /// Waiting and leased tasks can be listed.
    pub list_pending: bool,
}

impl Abilities {
    pub(crate) const ALL: Self = Self { deduplicate: true, edit_pending: true, list_pending: true };
}

impl Store {
    /// Opens the store at `location`, with the loops of `group` for its promises and connections.
    ///
    /// | Location | Store |
    /// |---|---|
    /// | A directory, made if it is missing | The embedded log |
    /// | `redis://…` | Redis, with the `redis` feature |
    /// | `amqp://…` | RabbitMQ, with the `amqp` feature |
    pub fn open(group: &EventLoopGroup, location: impl AsRef<OsStr>) -> Promise<Self> {
        let location = location.as_ref();
        let text = location.to_string_lossy();
        let refuse = |message: &str| group.next().completed(Err(invalid(message)));
        // No message repeats the location: a URL can hold a password.
        let backend = match scheme(&text).as_deref() {
            None => crate::log::open(group, Path::new(location), LogOptions::default()),
            #[cfg(feature = "redis")]
            Some("redis" | "rediss") => crate::redis::open(group, &text),
            #[cfg(not(feature = "redis"))]
            Some("redis" | "rediss") => refuse("Redis needs the `redis` feature of tickwire-delay"),
            #[cfg(feature = "amqp")]
            Some("amqp" | "amqps") => crate::amqp::open(group, &text),
            #[cfg(not(feature = "amqp"))]
            Some("amqp" | "amqps") => refuse("RabbitMQ needs the `amqp` feature of tickwire-delay"),
            Some(_) => refuse("a store is a directory, or a URL that begins redis:// or amqp://"),
        };
        Self::over(group, backend)
    }

    /// Opens the embedded log in `dir`, with settings of its own.
    pub fn open_log(
        group: &EventLoopGroup,
        dir: impl AsRef<Path>,
        options: LogOptions,
    ) -> Promise<Self> {
        Self::over(group, crate::log::open(group, dir.as_ref(), options))
    }

    /// The directory that `location` names, unless it is a URL.
    pub fn directory(location: &impl AsRef<OsStr>) -> Option<&Path> {
        scheme(&location.as_ref().to_string_lossy()).is_none().then(|| Path::new(location))
    }

    fn over(group: &EventLoopGroup, backend: Promise<Box<dyn Backend>>) -> Promise<Self> {
        let _group = group.clone();
        backend.map(move |backend| {
            let id_prefix = (u128::from(random::u64()) << 64 | u128::from(random::u64())) >> 32;
            Self(Arc::new(Open { backend, id_prefix, ids_made: AtomicU64::new(0), _group }))
        })
    }

    /// The queue with this name, which is any text of 1 to [`MAX_NAME`](crate::MAX_NAME) bytes. A
    /// queue need not be created.
    pub fn queue(&self, name: &str) -> Result<Queue> {
        check_name("queue's name", name)?;
        Ok(Queue { store: self.clone(), name: name.into() })
    }

    /// What this kind of store can do.
    pub fn abilities(&self) -> Abilities {
        self.backend().abilities()
    }

    /// Finishes the operations that it has accepted, and lets go of its directory or connections.
    /// Waiting claims and later calls fail with [`Closed`](tickwire::ErrorKind::Closed).
    pub fn close(&self) -> Promise<()> {
        self.backend().close()
    }

    pub(crate) fn backend(&self) -> &dyn Backend {
        &*self.0.backend
    }

    pub(crate) fn fresh_id(&self) -> String {
        let count = self.0.ids_made.fetch_add(1, Ordering::Relaxed);
        format!("{:024x}{count:08x}", self.0.id_prefix)
    }
}

/// The scheme, if `location` is meant as a URL. A mistyped one must not become a directory.
fn scheme(location: &str) -> Option<String> {
    let (scheme, rest) = location.split_once(':')?;
    let scheme = scheme.to_ascii_lowercase();
    let is_known = matches!(scheme.as_str(), "redis" | "rediss" | "amqp" | "amqps");
    let is_address = !location.contains('/')
        && location.rsplit(':').next().is_some_and(|port| port.parse::<u16>().is_ok());
    (is_known || is_address || rest.starts_with("//")).then_some(scheme)
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Store").finish_non_exhaustive()
    }
}

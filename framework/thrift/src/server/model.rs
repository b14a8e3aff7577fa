//! The five arrangements of threads.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use tickwire::{Error, ErrorKind, EventLoopGroup, Result, ServerBuilder, thread};

const POOL_THREADS: usize = 64;
const WORKERS_PER_CORE: usize = 4;

/// Which threads accept, read and run the handler. These are Apache Thrift's five servers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Model {
    /// One thread serves one connection at a time, and others wait. Handlers may block.
    Simple,
    /// Each connection has a thread to itself. While all are taken, new connections wait.
    /// Handlers may block.
    ThreadPool,
    /// One loop serves every connection and runs the handlers, which must not block.
    Nonblocking,
    /// One loop serves every connection. Handlers run on workers, and may block.
    HalfSyncHalfAsync,
    /// One loop accepts, and several serve the connections. Handlers run on workers and may
    /// block; with no workers they run on those loops, and must not.
    #[default]
    ThreadedSelector,
}

/// A model, and the numbers of threads that the user has chosen.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Plan {
    pub(super) model: Model,
    pub(super) threads: Option<usize>,
    pub(super) workers: Option<usize>,
}

/// The running threads of a server.
#[derive(Debug)]
pub(super) struct Groups {
    pub(super) io: EventLoopGroup,
    pub(super) acceptor: Option<EventLoopGroup>,
    pub(super) workers: Option<EventLoopGroup>,
    pub(super) one_connection_per_loop: bool,
}

impl Model {
    /// All five.
    pub const ALL: [Self; 5] = [
        Self::Simple,
        Self::ThreadPool,
        Self::Nonblocking,
        Self::HalfSyncHalfAsync,
        Self::ThreadedSelector,
    ];

    fn name(self) -> &'static str {
        match self {
            Self::Simple => "simple",
            Self::ThreadPool => "thread-pool",
            Self::Nonblocking => "nonblocking",
            Self::HalfSyncHalfAsync => "hsha",
            Self::ThreadedSelector => "threaded-selector",
        }
    }
}

impl Plan {
    /// `may_block` says whether any handler is a plain one.
    pub(super) fn start(self, may_block: bool, shutdown_timeout: Duration) -> Result<Groups> {
        use Model::{HalfSyncHalfAsync, Nonblocking, Simple, ThreadPool, ThreadedSelector};
        let Self { model, threads, workers } = self;
        let cores = thread::available_parallelism().get();
        let (threads, workers) = match (model, threads, workers) {
            (_, Some(0), _) => return Err(self.cannot("needs at least 1 thread (threads)")),
            (Simple | Nonblocking | HalfSyncHalfAsync, Some(2..), _) => {
                return Err(self.cannot("serves connections on 1 thread (threads)"));
            }
            (Simple | ThreadPool | Nonblocking, _, Some(1..)) => {
                return Err(self.cannot("has no workers (workers)"));
            }
            (HalfSyncHalfAsync, _, Some(0)) => {
                return Err(self.cannot("needs at least 1 worker (workers)"));
            }
            (Simple | Nonblocking, ..) => (1, 0),
            (ThreadPool, ..) => (threads.unwrap_or(POOL_THREADS), 0),
            (HalfSyncHalfAsync, ..) => (1, workers.unwrap_or(WORKERS_PER_CORE * cores)),
            (ThreadedSelector, ..) => {
                let usual = if may_block { WORKERS_PER_CORE * cores } else { 0 };
                (threads.unwrap_or(cores), workers.unwrap_or(usual))
            }
        };
        let group = |name, threads| {
            EventLoopGroup::builder().name(name).threads(threads).shutdown_timeout(shutdown_timeout)
        };
        let one_connection_per_loop = matches!(model, Simple | ThreadPool);
        let io = group("thrift-io", threads);
        let io = if one_connection_per_loop { io.may_block() } else { io };
        let acceptor =
            matches!(model, ThreadPool | ThreadedSelector).then(|| group("thrift-accept", 1));
        let workers = (workers > 0)
            .then(|| group("thrift-worker", workers).tasks_only().stall_warning(Duration::MAX));
        Ok(Groups {
            io: io.build()?,
            acceptor: acceptor.map(|group| group.build()).transpose()?,
            workers: workers.map(|group| group.build()).transpose()?,
            one_connection_per_loop,
        })
    }

    fn cannot(self, why: &str) -> Error {
        Error::new(ErrorKind::InvalidInput, format!("the {} model {why}", self.model))
    }
}

impl Groups {
    pub(super) fn listener(&self) -> ServerBuilder {
        let builder =
            tickwire::Server::builder(&self.io).boss(self.acceptor.as_ref().unwrap_or(&self.io));
        if self.one_connection_per_loop { builder.one_connection_per_loop() } else { builder }
    }
}

impl fmt::Display for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Model {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        Self::ALL.into_iter().find(|model| model.name() == name).ok_or_else(|| {
            let known = Self::ALL.map(Self::name).join(", ");
            Error::new(
                ErrorKind::InvalidInput,
                format!("{name:?} is not a model; use one of {known}"),
            )
        })
    }
}

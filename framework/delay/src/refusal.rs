//! The errors that are particular to delayed tasks.

use std::fmt;

use tickwire::Error;

/// Why a store turned an operation down. Nothing was changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Refusal {
    /// The lease has ended: it ran out, or its task was settled, cancelled or rescheduled.
    StaleLease,
    /// This kind of store has no way to do it.
    Unsupported {
        /// The kind of store, as in `RabbitMQ`.
        store: &'static str,
        /// What was asked, as in `cancel a task`.
        operation: &'static str,
    },
}

impl Refusal {
    /// The refusal behind `error`, if it is one.
    pub fn of(error: &Error) -> Option<Self> {
        error.downcast_ref().copied()
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::StaleLease => f.write_str(
                "the lease is stale: it ran out, or the task was settled, cancelled or rescheduled",
            ),
            Self::Unsupported { store, operation } => write!(f, "{store} cannot {operation}"),
        }
    }
}

impl std::error::Error for Refusal {}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        Self::other(refusal)
    }
}

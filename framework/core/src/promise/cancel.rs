//! Withdrawing an operation, through any number of combinators.

use std::sync::{Arc, LazyLock, Weak};

use super::cell::Cell;
use crate::inbox::Inbox;
use crate::{Error, ErrorKind, Result, unwind};

/// What a cancellation calls, on the cancelling thread.
pub(super) enum Hook {
    Withdraw(Withdrawal),
    Call(Box<dyn FnOnce() + Send>),
    /// The promise only waits for another, which decides.
    Upstream(Weak<dyn Source>),
}

/// A hook that needs no allocation, for timers.
pub(crate) struct Withdrawal {
    pub(crate) call: fn(&Inbox, [u64; 2]),
    pub(crate) key: [u64; 2],
}

pub(super) enum Standing {
    Withdrawable,
    TooLate,
    Ask(Weak<dyn Source>),
}

/// A promise of any type.
pub(super) trait Source: Send + Sync {
    fn standing(self: Arc<Self>, act: bool) -> Standing;
}

impl<T: Send + 'static> Source for Cell<T> {
    fn standing(self: Arc<Self>, act: bool) -> Standing {
        self.try_cancel(act)
    }
}

impl Hook {
    pub(super) fn call(self, home: &Inbox) {
        match self {
            Self::Withdraw(Withdrawal { call, key }) => call(home, key),
            Self::Call(hook) => drop(unwind::logged("a cancellation hook", hook)),
            Self::Upstream(source) => _ = follow(Standing::Ask(source), true),
        }
    }
}

pub(super) fn cancel<T: Send + 'static>(cell: &Arc<Cell<T>>) -> bool {
    match cell.try_cancel(true) {
        // The failure would reach this promise through listeners too, but only later.
        ask @ Standing::Ask(_) => {
            // If it does get here first, a combinator may have added to its message.
            let is_cancelled =
                |status: Result<()>| status.is_err_and(|it| it.kind() == ErrorKind::Cancelled);
            follow(ask, true)
                && (cell.complete(Err(error())) || cell.status().is_some_and(is_cancelled))
        }
        standing => follow(standing, true),
    }
}

pub(super) fn is_possible(source: Arc<dyn Source>) -> bool {
    follow(source.standing(false), false)
}

pub(super) fn withdraw(source: Arc<dyn Source>) -> bool {
    follow(source.standing(true), true)
}

fn follow(mut standing: Standing, act: bool) -> bool {
    while let Standing::Ask(source) = standing {
        standing = source.upgrade().map_or(Standing::TooLate, |source| source.standing(act));
    }
    matches!(standing, Standing::Withdrawable)
}

pub(super) fn error() -> Error {
    // Timers are cancelled by the million, so they share one.
    static CANCELLED: LazyLock<Error> =
        LazyLock::new(|| Error::new(ErrorKind::Cancelled, "the operation was cancelled"));
    CANCELLED.clone()
}

//! How a call can fail.

use std::convert::Infallible;
use std::{fmt, io};

use crate::wire::{ApplicationError, ApplicationErrorKind, Decode};

/// The result of a method that returns `T` and declares the exceptions `E`.
pub type Result<T, E = Infallible> = std::result::Result<T, Error<E>>;

/// Why a call has no result. Handlers return it, and clients get it.
///
/// In a handler, `?` converts a declared exception, an [`ApplicationError`], a [`tickwire::Error`]
/// and an [`io::Error`]. The first two reach the caller as they are. The text of the others goes to
/// the server's log, and the caller hears only of an internal error.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Error<E = Infallible> {
    /// An exception that the method declares.
    Declared(E),
    /// Thrift's own exception: the method is unknown, its handler failed, a hook refused it.
    Application(ApplicationError),
    /// The call has not run and never will, so it is safe to make again.
    NotRun(tickwire::Error),
    /// Any other failure, such as a lost connection or a deadline. The call may have run.
    Failed(tickwire::Error),
}

/// A type that an IDL defines as an `exception`.
pub trait Exception: Decode + std::error::Error {}

impl<E> Error<E> {
    /// Wraps a message or an error of the application's own.
    pub fn other(cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self::Failed(tickwire::Error::other(cause))
    }

    /// The same error for a method with other exceptions, as when a handler calls a backend.
    /// `convert` says what becomes of a declared one.
    pub fn or_declared<F>(self, convert: impl FnOnce(E) -> Error<F>) -> Error<F> {
        match self.into_declared() {
            Ok(exception) => convert(exception),
            Err(Error::Application(error)) => Error::Application(error),
            Err(Error::NotRun(cause)) => Error::NotRun(cause),
            Err(Error::Failed(cause)) => Error::Failed(cause),
        }
    }

    pub(crate) fn into_declared(self) -> Result<E> {
        match self {
            Self::Declared(exception) => Ok(exception),
            Self::Application(error) => Err(Error::Application(error)),
            Self::NotRun(cause) => Err(Error::NotRun(cause)),
            Self::Failed(cause) => Err(Error::Failed(cause)),
        }
    }

    pub(crate) fn application(kind: ApplicationErrorKind, message: impl fmt::Display) -> Self {
        Self::Application(ApplicationError::new(kind, message.to_string()))
    }
}

impl Error {
    /// The same error, for a method that declares exceptions.
    pub fn widen<E>(self) -> Error<E> {
        self.or_declared(|never| match never {})
    }
}

impl<E: fmt::Display> fmt::Display for Error<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Declared(exception) => exception.fmt(f),
            Self::Application(error) => error.fmt(f),
            Self::NotRun(cause) | Self::Failed(cause) => cause.fmt(f),
        }
    }
}

impl<E: std::error::Error> std::error::Error for Error<E> {}

impl<X: Exception, E: From<X>> From<X> for Error<E> {
    fn from(exception: X) -> Self {
        Self::Declared(exception.into())
    }
}

impl<E> From<ApplicationError> for Error<E> {
    fn from(error: ApplicationError) -> Self {
        Self::Application(error)
    }
}

impl<E> From<tickwire::Error> for Error<E> {
    fn from(cause: tickwire::Error) -> Self {
        Self::Failed(cause)
    }
}

impl<E> From<io::Error> for Error<E> {
    fn from(cause: io::Error) -> Self {
        Self::Failed(cause.into())
    }
}

/// An exception is wrapped, for [`tickwire::Error::downcast_ref`].
impl<E: std::error::Error + Send + Sync + 'static> From<Error<E>> for tickwire::Error {
    fn from(error: Error<E>) -> Self {
        match error {
            Error::Declared(exception) => Self::other(exception),
            Error::Application(error) => Self::other(error),
            Error::NotRun(cause) | Error::Failed(cause) => cause,
        }
    }
}

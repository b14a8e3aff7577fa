//! What hooks are told about a call.

use std::fmt;

use crate::Error;

/// One function of a service, by its names in the IDL. It displays as `Service.function`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Method {
    /// The service that declares it, which may be one that the served service extends.
    pub service: &'static str,
    /// The function.
    pub name: &'static str,
    /// Whether it is never answered.
    pub oneway: bool,
}

/// How a call ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome<'a> {
    /// It returned. For a client's oneway call: the system has taken its last byte.
    Returned,
    /// It threw an exception that it declares.
    Threw,
    /// It failed in any other way.
    Failed(&'a Error),
}

impl fmt::Display for Method {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.service, self.name)
    }
}

impl fmt::Display for Outcome<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Returned => f.write_str("returned"),
            Self::Threw => f.write_str("threw"),
            Self::Failed(error) => write!(f, "failed: {error}"),
        }
    }
}

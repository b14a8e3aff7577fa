//! What lies behind [`buggify!`](crate::buggify) and [`sometimes!`](crate::sometimes).

use super::ENTERED;

/// Hears of the marks that a program passes.
pub trait Explorer: Sync {
    /// Whether the `buggify!` at `mark` takes its rare path now.
    fn fires(&self, _mark: &'static Mark) -> bool {
        false
    }

    /// The condition of the `sometimes!` at `mark` holds.
    fn reached(&self, _mark: &'static Mark) {}
}

/// One use of either macro.
#[derive(Debug)]
pub struct Mark {
    /// What the program calls it.
    pub name: &'static str,
    /// The path of its module.
    pub module: &'static str,
    /// Its source file.
    pub file: &'static str,
    /// Its line there.
    pub line: u32,
}

#[doc(hidden)]
#[derive(Debug)]
pub struct Goal(pub &'static Mark);

inventory::collect!(Goal);

impl Mark {
    /// Every `sometimes!` that is linked into the program, in no fixed order.
    pub fn goals() -> impl Iterator<Item = &'static Self> {
        inventory::iter::<Goal>().map(|goal| goal.0)
    }

    #[doc(hidden)]
    #[inline]
    pub fn fires(&'static self) -> bool {
        ENTERED.get().is_some_and(|platform| platform.explorer.fires(self))
    }

    #[doc(hidden)]
    #[cold]
    pub fn reach(&'static self) {
        super::current().explorer.reached(self);
    }
}

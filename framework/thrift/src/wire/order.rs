//! A total order for doubles and for what holds them, since the IDL lets anything be a key.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::hash::{Hash, Hasher};

/// A `double` in a set or in a map's key. It compares as [`f64::total_cmp`] does, so NaN equals
/// itself, and -0.0 comes before 0.0.
#[derive(Clone, Copy, Debug, Default)]
pub struct Double(pub f64);

impl From<f64> for Double {
    fn from(value: f64) -> Self {
        Self(value)
    }
}

impl From<Double> for f64 {
    fn from(value: Double) -> Self {
        value.0
    }
}

impl fmt::Display for Double {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Hash for Double {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.to_bits().hash(state);
    }
}

crate::total_order!(Double, |a, b| a.0.total_cmp(&b.0));
crate::total_order!(eq Double);

/// The order of a generated type that is a key and holds a `double`, which rules out deriving it.
pub trait TotalOrder {
    /// Compares as [`Ord`] would, with each `f64` taken as a [`Double`].
    fn order(&self, other: &Self) -> Ordering;
}

impl TotalOrder for f64 {
    fn order(&self, other: &Self) -> Ordering {
        self.total_cmp(other)
    }
}

macro_rules! ordered {
    ($($rust:ty),*) => {$(
        impl TotalOrder for $rust {
            fn order(&self, other: &Self) -> Ordering {
                self.cmp(other)
            }
        }
    )*};
}

ordered!(bool, i8, i16, i32, i64, String, super::Bytes, super::Uuid, super::UnrecognizedField);

impl<T: Ord> TotalOrder for BTreeSet<T> {
    fn order(&self, other: &Self) -> Ordering {
        self.cmp(other)
    }
}

impl<T: TotalOrder> TotalOrder for Box<T> {
    fn order(&self, other: &Self) -> Ordering {
        T::order(self, other)
    }
}

impl<T: TotalOrder> TotalOrder for Option<T> {
    fn order(&self, other: &Self) -> Ordering {
        lexicographic(self.iter(), other.iter(), T::order)
    }
}

impl<T: TotalOrder> TotalOrder for Vec<T> {
    fn order(&self, other: &Self) -> Ordering {
        lexicographic(self.iter(), other.iter(), T::order)
    }
}

impl<K: Ord, V: TotalOrder> TotalOrder for BTreeMap<K, V> {
    fn order(&self, other: &Self) -> Ordering {
        lexicographic(self.iter(), other.iter(), |a, b| a.0.cmp(b.0).then_with(|| a.1.order(b.1)))
    }
}

fn lexicographic<I: ExactSizeIterator>(
    a: I,
    b: I,
    order: impl Fn(I::Item, I::Item) -> Ordering,
) -> Ordering {
    let by_length = a.len().cmp(&b.len());
    a.zip(b).map(|(a, b)| order(a, b)).find(|order| order.is_ne()).unwrap_or(by_length)
}

//! Randomness from the platform: the operating system's in production, the seed's in simulation.

use crate::platform;

/// Fills `bytes` with random data.
pub fn fill(bytes: &mut [u8]) {
    platform::current().entropy.fill(bytes);
}

/// A uniformly random number.
pub fn u64() -> u64 {
    let mut bytes = [0; 8];
    fill(&mut bytes);
    u64::from_le_bytes(bytes)
}

/// A random number below `bound`, or zero if `bound` is zero. The bias is at most `bound / 2^64`.
pub fn below(bound: u64) -> u64 {
    ((u128::from(u64()) * u128::from(bound)) >> 64) as u64
}

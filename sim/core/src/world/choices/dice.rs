//! Random numbers from a seed.
//!
//! The generator is SplitMix64, since it can be set to any key and time with one multiplication.
//! It is written out because kept regressions depend on every bit of it.

/// 2^64 over the golden ratio.
const STRIDE: u64 = 0x9e37_79b9_7f4a_7c15;

/// A probability, in parts of 2^32.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Odds(u64);

impl Odds {
    pub(crate) const NEVER: Self = Self(0);
    pub(crate) const ALWAYS: Self = Self(1 << 32);

    pub(crate) const fn one_in(count: u64) -> Self {
        Self(Self::ALWAYS.0 / count)
    }

    pub(crate) const fn per_million(parts: u32) -> Self {
        Self(Self::ALWAYS.0 * parts as u64 / 1_000_000)
    }

    pub(crate) fn new(probability: f64) -> Result<Self, String> {
        if !(0.0..=1.0).contains(&probability) {
            return Err(format!("a probability is from 0 to 1, and {probability} is not"));
        }
        Ok(Self((probability * Self::ALWAYS.0 as f64) as u64))
    }
}

#[derive(Clone)]
pub(crate) struct Dice(u64);

impl Dice {
    /// A key for each purpose that has nothing in common with those of nearby seeds.
    #[inline]
    pub(crate) fn key(seed: u64, purpose: u64) -> u64 {
        Self::at(Self(seed).next(), purpose).next()
    }

    /// The dice of `key` for one place, such as a time.
    #[inline(always)]
    pub(crate) fn at(key: u64, place: u64) -> Self {
        Self(key ^ place.wrapping_mul(0xd134_2543_de82_ef95))
    }

    #[inline(always)]
    pub(crate) fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(STRIDE);
        let word = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let word = (word ^ word >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        word ^ word >> 31
    }

    /// A uniform number from zero to `most`.
    #[inline(always)]
    pub(crate) fn up_to(&mut self, most: u64) -> u64 {
        ((u128::from(self.next()) * (u128::from(most) + 1)) >> 64) as u64
    }

    /// A number from `least`, which is not zero, to `most`. Each power of two is as likely as the next.
    pub(crate) fn magnitude(&mut self, least: u64, most: u64) -> u64 {
        let low = least << self.up_to((most / least).ilog2().into());
        low + self.up_to((low - 1).min(most - low))
    }

    #[inline(always)]
    pub(crate) fn chance(&mut self, odds: Odds) -> bool {
        self.next() >> 32 < odds.0
    }

    pub(crate) fn one_in(&mut self, count: u64) -> bool {
        self.chance(Odds::one_in(count))
    }

    pub(crate) fn pick<T: Copy>(&mut self, options: &[T]) -> T {
        options[self.up_to(options.len() as u64 - 1) as usize]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn magnitudes_stay_in_range_and_reach_both_ends() {
        let mut dice = Dice::at(0, 0);
        let drawn: Vec<_> = (0..2000).map(|_| dice.magnitude(3, 100)).collect();
        assert_eq!((drawn.iter().min(), drawn.iter().max()), (Some(&3), Some(&100)));
    }

    #[test]
    fn first_rolls_are_even_over_nearby_seeds_and_round_times() {
        let over_seeds = |n| Dice::at(Dice::key(n, 8), 0);
        let over_times = |n| Dice::at(Dice::key(0, 8), n * 1_000_000);
        for dice in [over_seeds, over_times] as [fn(u64) -> Dice; 2] {
            let mut pairs = [0; 16];
            for n in 0..16_000 {
                pairs[(dice(n).up_to(3) * 4 + dice(n + 1).up_to(3)) as usize] += 1;
            }
            assert!(pairs.iter().all(|count| (880..1120).contains(count)), "{pairs:?}");
        }
    }
}

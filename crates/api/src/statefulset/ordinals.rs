//! Which ordinals get a pod. Everything is kept as intervals, so a huge range costs nothing.

use std::ops::RangeInclusive;

/// `ordinals.start` and `reserveOrdinals`, as the user wrote them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Ordinals {
    pub start: u32,
    /// The ranges may be in any order, and may overlap.
    pub reserved: Vec<RangeInclusive<u32>>,
}

/// The first `replicas` ordinals from the start that are not reserved. An ordinal's rank is its position among
/// them, from 0.
///
/// For example, with a start of 1, 4 replicas and the ordinals 2 and 3 reserved, the wanted ordinals are 1, 4, 5
/// and 6. They are kept as the two runs 1 and 4 to 6, and the ordinal 5 has the rank 2.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Wanted {
    runs: Vec<Run>,
}

/// Consecutive wanted ordinals.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Run {
    first: u32,
    last: u32,
    first_rank: u32,
}

impl Wanted {
    /// Works out the wanted ordinals.
    pub fn new(start: u32, replicas: u32, reserved: &[RangeInclusive<u32>]) -> Self {
        const BEYOND: u64 = u32::MAX as u64 + 1;
        let reserved = reserved.iter().filter(|range| !range.is_empty());
        let mut gaps: Vec<_> =
            reserved.map(|range| (u64::from(*range.start()), u64::from(*range.end()))).collect();
        gaps.sort_unstable();

        let mut wanted = Self::default();
        let mut next = u64::from(start);
        for (gap_first, gap_last) in gaps.into_iter().chain([(BEYOND, BEYOND)]) {
            let first_rank = wanted.len();
            let length = gap_first.saturating_sub(next).min((replicas - first_rank).into());
            if length > 0 {
                wanted.runs.push(Run { first: next as u32, last: (next + length - 1) as u32, first_rank });
            }
            next = next.max(gap_last + 1);
        }
        wanted
    }

    /// Returns how many ordinals are wanted.
    pub fn len(&self) -> u32 {
        self.runs.last().map_or(0, |run| run.first_rank + (run.last - run.first) + 1)
    }

    /// Returns whether no ordinal is wanted.
    pub fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }

    /// Returns the ordinals in ascending order.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = u32> + Clone {
        self.runs.iter().flat_map(|run| run.first..=run.last)
    }

    /// Returns whether this ordinal is wanted.
    pub fn contains(&self, ordinal: u32) -> bool {
        self.rank(ordinal).is_some()
    }

    /// Returns the ordinal's rank, or `None` if the ordinal is not wanted.
    pub fn rank(&self, ordinal: u32) -> Option<u32> {
        let run = self.runs.get(self.runs.partition_point(|run| run.last < ordinal))?;
        Some(run.first_rank + ordinal.checked_sub(run.first)?)
    }

    /// The ordinal that has this rank.
    pub fn ordinal(&self, rank: u32) -> Option<u32> {
        let run = self.runs[..self.runs.partition_point(|run| run.first_rank <= rank)].last()?;
        run.first.checked_add(rank - run.first_rank).filter(|ordinal| *ordinal <= run.last)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_huge_reserved_range_is_skipped_in_one_step() {
        let wanted = Wanted::new(0, 1_000_000, &[1..=2_000_000_000]);
        assert_eq!(wanted.iter().take(2).collect::<Vec<_>>(), [0, 2_000_000_001]);
        assert_eq!(wanted.iter().next_back(), Some(2_000_999_999));
        assert_eq!(wanted.runs.len(), 2);
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn intervals_agree_with_counting_one_by_one(
            start in 0..10u32,
            replicas in 0..12u32,
            ends in prop::collection::vec((0..25u32, 0..25u32), 0..5),
        ) {
            let reserved: Vec<_> = ends.into_iter().map(|(first, last)| first..=last).collect();
            let is_free = |ordinal: &u32| !reserved.iter().any(|range| range.contains(ordinal));
            let counted: Vec<_> = (start..).filter(is_free).take(replicas as usize).collect();

            let wanted = Wanted::new(start, replicas, &reserved);

            prop_assert_eq!(&wanted.iter().collect::<Vec<_>>(), &counted);
            prop_assert_eq!(wanted.len(), replicas);
            for n in 0..45 {
                prop_assert_eq!(wanted.rank(n), counted.iter().position(|o| *o == n).map(|rank| rank as u32));
                prop_assert_eq!(wanted.ordinal(n), counted.get(n as usize).copied());
            }
        }
    }
}

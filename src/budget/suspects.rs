//! Decides which suspects are kept in the history's protected tier.
//!
//! If a loop over more objects than the tier holds had them all let in, each would be pushed out just before its next
//! write. None would reach its budget, and other loops would be pushed out with them. So a cause with many objects gets
//! places for a fixed sample, which shrinks as its demand grows. The rest keep their ordinary places.

use crate::{
    key::ObjectKey,
    time::{Span, Time},
};

/// Causes that share a slot share its places.
const SLOTS: usize = 4096;
/// Demand fades to about a third in this time.
const MEMORY: Span = Span::hours(1);
/// With the sample that follows its free places, one cause takes about a quarter of the tier.
const HISTORY_BYTES_PER_PLACE: u64 = 384 << 10;
const FEWEST_PLACES: u64 = 4;

pub struct SuspectQuota {
    /// How often each cause has asked lately, and when it last did.
    demand: Vec<(f64, Time)>,
    /// Up to this demand, every suspect is let in.
    free_places: f64,
}

impl SuspectQuota {
    pub fn new(history_bytes: u64) -> Self {
        let free_places = (history_bytes / HISTORY_BYTES_PER_PLACE).max(FEWEST_PLACES) as f64;
        Self { demand: vec![Default::default(); SLOTS], free_places }
    }

    /// `cause` is a hash.
    pub fn admits(&mut self, cause: u64, object: ObjectKey, now: Time) -> bool {
        let (demand, asked) = &mut self.demand[cause as usize % SLOTS];
        let pause = (now - std::mem::replace(asked, now)).max(Span::ZERO);
        *demand = *demand * (-pause.as_seconds_f64() / MEMORY.as_seconds_f64()).exp() + 1.0;
        object.0 as f64 / u64::MAX as f64 * *demand <= self.free_places
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;
    use crate::text::hash_of;

    #[test]
    fn a_vast_cause_gets_a_sample_that_does_not_grow_and_costs_other_causes_nothing() {
        let (mut quota, mut admitted) = (SuspectQuota::new(48 << 20), HashSet::new());
        let sizes: Vec<_> = (0..24)
            .map(|hour| {
                for key in (0..10_000).map(|number| ObjectKey(hash_of([number.to_string().as_str()]))) {
                    if !admitted.contains(&key) && quota.admits(1, key, Time(0) + Span::hours(hour)) {
                        admitted.insert(key);
                    }
                }
                admitted.len()
            })
            .collect();
        assert!((500..800).contains(&sizes[0]) && sizes[23] == sizes[0], "{sizes:?}");

        let [at_once, much_later] = [23, 36].map(|hour| Time(0) + Span::hours(hour));
        let answers = [(1, at_once), (2, at_once), (1, much_later)];
        assert_eq!(answers.map(|(cause, now)| quota.admits(cause, ObjectKey(u64::MAX), now)), [false, true, true]);
    }
}

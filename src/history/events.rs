//! How many new occurrences a write of an Event reports.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::key::UidKey;

const MAX_REMEMBERED: usize = 8;

/// The last count of each recent Event about one object, since a watch gives no old object.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct EventCounts(SmallVec<[(UidKey, u32); 1]>);

impl EventCounts {
    pub fn heap_bytes(&self) -> usize {
        if self.0.spilled() { self.0.capacity() * 16 } else { 0 }
    }

    /// An Event met for the first time is one occurrence: when the others happened is unknown.
    pub fn advance(&mut self, event: UidKey, old_count: Option<u32>, count: u32) -> u32 {
        let remembered = self.0.iter().position(|(known, _)| *known == event).map(|position| self.0.remove(position).1);
        let before = remembered.max(old_count);
        if self.0.len() == MAX_REMEMBERED {
            self.0.remove(0);
        }
        self.0.push((event, before.unwrap_or(0).max(count)));
        before.map_or(1, |before| count.saturating_sub(before))
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_rising_count_is_an_occurrence() {
        let mut counts = super::EventCounts::default();
        assert_eq!([188, 188, 208, 190].map(|count| counts.advance(super::UidKey(7), None, count)), [1, 0, 20, 0]);
    }
}

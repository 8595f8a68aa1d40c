//! `event`: how many new occurrences a write of an Event reports.

use std::borrow::Cow;

use smallvec::SmallVec;

use crate::json::Value;

const MAX_REMEMBERED: usize = 8;

/// An Event of either API group.
pub struct Report<'a> {
    pub about: Value<'a>,
    pub kind: Cow<'a, str>,
    pub reason: Cow<'a, str>,
    pub message: Cow<'a, str>,
    pub reporter: Cow<'a, str>,
    pub count: u32,
}

/// The last count of each recent Event about one object, since a watch gives no old object.
#[derive(Debug, Default)]
pub struct Counts(SmallVec<[(u64, u32); 1]>);

impl<'a> Report<'a> {
    pub fn of(event: Value<'a>) -> Option<Self> {
        let first = |places: &[&[&str]]| {
            places.iter().map(|keys| event.string_at(keys)).find(|text| !text.is_empty()).unwrap_or_default()
        };
        let counts = [&["count"][..], &["deprecatedCount"], &["series", "count"]]
            .into_iter()
            .filter_map(|keys| event.at(keys)?.as_i64());
        Some(Self {
            about: event.get("involvedObject").or_else(|| event.get("regarding"))?,
            kind: event.string("type"),
            reason: event.string("reason"),
            message: first(&[&["message"], &["note"]]),
            reporter: first(&[&["reportingComponent"], &["reportingController"], &["source", "component"]]),
            count: counts.max().unwrap_or(1).clamp(1, u32::MAX.into()) as u32,
        })
    }
}

impl Counts {
    /// An Event met for the first time is one occurrence: when the others happened is unknown.
    pub fn advance(&mut self, event: u64, old_count: Option<u32>, count: u32) -> u32 {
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
        let mut counts = super::Counts::default();
        assert_eq!([188, 188, 208, 190].map(|count| counts.advance(7, None, count)), [1, 0, 20, 0]);
    }
}

//! How close the traffic that is not a loop comes to each top-level limit. `policy suggest` builds on this.

use std::collections::HashMap;

use super::{Engine, Visit, accounting::Count, history::Tally};
use crate::{
    policy::{Limit, Pattern},
    text::hash_of,
};

const MAX_ENTRIES: usize = 100_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Peak {
    pub pattern: Pattern,
    pub per_writer: bool,
    pub limit: Limit,
}

/// By object or, for a writer's budget, by user: which of them are loops is known only at the end.
#[derive(Default)]
pub struct Peaks(HashMap<(Peak, u64), u32>);

impl Peaks {
    pub(super) fn note(&mut self, visit: &Visit<'_>, count: &Count<'_>, tally: &mut Tally, limits: &[Limit]) {
        let per_writer = tally.key.per_writer;
        let subject = if per_writer { hash_of([visit.writer.user.as_str()]) } else { count.object_key(visit) };
        for limit in limits {
            if let Some(used @ 2..) = tally.window.used(*limit, visit.now) {
                let peak =
                    self.0.entry((Peak { pattern: count.pattern, per_writer, limit: *limit }, subject)).or_default();
                *peak = used.max(*peak);
            }
        }
        let mut floor = 2;
        while self.0.len() > if floor == 2 { MAX_ENTRIES } else { MAX_ENTRIES / 2 } {
            floor *= 2;
            self.0.retain(|_, peak| *peak >= floor);
        }
    }
}

impl Engine {
    /// The highest use of each limit by objects and users that are in no finding.
    pub fn peaks(&self) -> HashMap<Peak, u32> {
        let suspects: Vec<u64> = self
            .records()
            .flat_map(|record| record.trail.writers())
            .map(|writer| hash_of([writer.user.as_str()]))
            .collect();
        let mut highest = HashMap::new();
        for ((peak, subject), used) in &self.peaks.0 {
            if !if peak.per_writer { suspects.contains(subject) } else { self.book.covers(*subject) } {
                let known = highest.entry(*peak).or_default();
                *known = (*used).max(*known);
            }
        }
        highest
    }
}

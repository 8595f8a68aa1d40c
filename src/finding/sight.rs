//! How far a loop's silence can be trusted.

use std::collections::BTreeSet;

use super::model::Finding;
use crate::{pattern::Pattern, time::Time};

pub struct Sight {
    /// Since when writes have been seen without a break. `None` while they are not.
    pub since: Option<Time>,
    /// When that was last shown to be so.
    pub proven: Time,
    pub unwatched_kinds: BTreeSet<String>,
    pub unwatched_namespaces: BTreeSet<String>,
}

/// That of a log, which misses nothing.
impl Default for Sight {
    fn default() -> Self {
        let (unwatched_kinds, unwatched_namespaces) = Default::default();
        Self { since: Some(Time(0)), proven: Time(i64::MAX), unwatched_kinds, unwatched_namespaces }
    }
}

impl Sight {
    /// Since when this finding's writes would have been seen.
    pub(super) fn sees_since(&self, Finding { object, pattern, .. }: &Finding) -> Option<Time> {
        // These name another object than the one that is written.
        let is_indirect = [Pattern::Turnover, Pattern::Runaway, Pattern::Event].contains(pattern);
        let is_missed = self.unwatched_namespaces.contains(object.namespace.as_str())
            || (!is_indirect && self.unwatched_kinds.contains(object.qualified_resource().as_str()));
        self.since.filter(|_| !is_missed)
    }
}

//! Picks the few of a user's groups that are worth remembering. A user may have hundreds.

use std::borrow::Cow;

use super::request::Write;
use crate::{glob::Globs, json::Value, software, text::hash_of};

/// Every list of globs that groups are ever matched against. Each asks only whether any group matches.
#[derive(Clone, Debug)]
pub struct TellingGroups {
    lists: Vec<Globs>,
    key: u64,
}

impl Default for TellingGroups {
    fn default() -> Self {
        Self::new([])
    }
}

impl TellingGroups {
    /// Those of known software come on top.
    pub fn new<'a>(lists: impl IntoIterator<Item = &'a Globs>) -> Self {
        let known = software::group_globs().cloned();
        let lists: Vec<_> =
            lists.into_iter().cloned().chain(known).filter(|list| list.texts().next().is_some()).collect();
        Self { key: hash_of(lists.iter().flat_map(|list| list.texts().chain([""]))), lists }
    }

    /// The first group to match each list.
    pub(super) fn among<'a>(&self, write: &Write<'a>) -> impl Iterator<Item = Cow<'a, str>> {
        let mut unmatched: Vec<_> = self.lists.iter().collect();
        write
            .groups
            .into_iter()
            .flat_map(Value::children)
            .filter_map(Value::as_str)
            .filter(move |group| unmatched.extract_if(.., |list| list.matches(group)).count() > 0)
    }

    /// Equal for two writes that `among` treats alike.
    pub(super) fn key_of(&self, write: &Write<'_>) -> u64 {
        xxhash_rust::xxh3::xxh3_64_with_seed(write.groups.map_or("", Value::raw).as_bytes(), self.key)
    }
}

//! Finds the key by which a list's items can be matched.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::{
    json::{Kind, Value},
    text::shortened,
};

/// The merge keys of the built-in kinds, and their look-alikes in custom resources, in the order tried.
const KEYS: [&[&str]; 17] = [
    &["name"],
    &["type"],
    &["mountPath"],
    &["devicePath"],
    &["containerPort"],
    &["port"],
    &["containerPort", "protocol"],
    &["port", "protocol"],
    &["key"],
    &["key", "effect"],
    &["uid"],
    &["id"],
    &["ip"],
    &["host"],
    &["topologyKey"],
    &["name", "namespace"],
    &["kind", "name"],
];

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ListKey(u8);

pub(super) type Identities = SmallVec<[u64; 8]>;

impl ListKey {
    /// The first key that every item of both lists has, and that is unique in each.
    pub(super) fn shared(old: Option<Value<'_>>, new: Option<Value<'_>>) -> Option<(Self, Identities, Identities)> {
        (0..KEYS.len() as u8).map(Self).find_map(|key| Some((key, key.identities(old)?, key.identities(new)?)))
    }

    pub fn of(list: Value<'_>) -> Option<Self> {
        Self::shared(Some(list), None).map(|(key, ..)| key)
    }

    fn identities(self, list: Option<Value<'_>>) -> Option<Identities> {
        let identities: Identities =
            list.into_iter().flat_map(Value::children).map(|item| self.identity(item)).collect::<Option<_>>()?;
        let mut sorted = Identities::from_slice(&identities);
        sorted.sort_unstable();
        sorted.windows(2).all(|pair| pair[0] != pair[1]).then_some(identities)
    }

    pub(super) fn identity(self, item: Value<'_>) -> Option<u64> {
        KEYS[self.0 as usize].iter().try_fold(0u64, |sum, name| {
            let part = item.get(name).filter(|part| matches!(part.kind(), Kind::String | Kind::Number))?;
            Some(sum.rotate_left(17) ^ part.fingerprint())
        })
    }

    /// Appends `[name=main]`.
    pub fn push_item(self, path: &mut String, item: Value<'_>) {
        for (position, name) in KEYS[self.0 as usize].iter().enumerate() {
            let value = item.get(name).map(|part| part.as_str().unwrap_or(part.raw().into())).unwrap_or_default();
            path.extend([if position == 0 { "[" } else { "," }, name, "="]);
            // These would make the path ambiguous.
            path.extend(
                shortened(&value, 128).chars().map(|c| if matches!(c, '[' | ']' | ',' | '"') { '_' } else { c }),
            );
        }
        path.push(']');
    }
}

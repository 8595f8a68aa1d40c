//! Finds the field manager of a write that names none.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::body::Body;
use crate::json::Value;

/// How the field manager's name was found, from the surest to the least sure.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum ManagerSource {
    Request,
    UserAgent,
    Reporter,
    ManagedFields,
    LastSeen,
}

/// The manager of the one managedFields entry that this write added, touched or enlarged.
///
/// An entry that only lost fields belongs to the writer that was overruled.
pub fn changed_manager<'a>(old: Option<&Body<'a>>, new: &Body<'a>) -> Option<Cow<'a, str>> {
    const MAX_ENTRIES: usize = 64;
    let (old, new) = (old.and_then(|old| old.metadata.managed_fields), new.metadata.managed_fields?);
    if old.is_some_and(|old| old.same_bytes(new)) || new.children().nth(MAX_ENTRIES).is_some() {
        return None;
    }
    let earlier = || old.into_iter().flat_map(Value::children).take(2 * MAX_ENTRIES);
    let mut changed =
        new.children().filter(|entry| !earlier().any(|before| before.same_bytes(*entry))).filter(|entry| {
            let same = |before: &Value<'_>, key| before.get(key).map(Value::raw) == entry.get(key).map(Value::raw);
            earlier()
                .find(|before| ["manager", "operation", "subresource"].iter().all(|key| same(before, key)))
                .is_none_or(|before| !same(&before, "time") || owned_fields(*entry) > owned_fields(before))
        });
    let manager = changed.next()?.string("manager");
    (!manager.is_empty() && changed.all(|entry| entry.string("manager") == manager)).then_some(manager)
}

fn owned_fields(entry: Value<'_>) -> usize {
    entry.get("fieldsV1").map_or(0, |fields| memchr::memchr_iter(b'{', fields.raw().as_bytes()).count())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::json::Document;

    fn manager(old: &[(&str, &str, &[&str])], new: &[(&str, &str, &[&str])]) -> Option<String> {
        let [old, new] = [old, new].map(|entries| {
            let entries = entries.iter().map(|(manager, time, fields)| {
                json!({"manager": manager, "time": time, "fieldsV1": fields.iter().map(|field| (*field, json!({}))).collect::<serde_json::Value>()})
            });
            Document::from_json(&json!({"metadata": {"managedFields": entries.collect::<Vec<_>>()}}))
        });
        changed_manager(Body::of(old.root()).as_ref(), &Body::of(new.root()).unwrap()).map(Into::into)
    }

    #[test]
    fn the_manager_that_takes_a_field_is_named_even_within_one_second() {
        let old = [("a", "1", &["x", "y"][..]), ("b", "1", &["z"])];
        assert_eq!(manager(&old, &[("a", "1", &["x"]), ("b", "1", &["y", "z"])]).unwrap(), "b");
        assert_eq!(manager(&old, &[("a", "2", &["x", "y"]), ("b", "1", &["z"])]).unwrap(), "a");
    }

    #[test]
    fn no_manager_is_guessed() {
        assert_eq!(manager(&[("a", "1", &["x", "y"])], &[("a", "1", &["x"])]), None, "a removal");
        assert_eq!(manager(&[], &[("a", "1", &["x"]), ("b", "1", &["y"])]), None, "entries copied from a backup");
    }
}

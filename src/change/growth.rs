//! Whether a list or a text gets longer, and whether what it gains was there already.

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{
    field::{Change, ChangeKind},
    timestamps::{is_timestamp, mentions_time},
    words::{LONGEST, is_prose, looks_random},
};
use crate::json::{Kind, Value};

/// A new item is compared with this many of the latest.
const COMPARED_ITEMS: usize = 16;

/// What a list or a text has gained.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Addition {
    /// It was there already.
    Duplicate,
    /// It was there already, but for its time and the ids in its messages.
    NearDuplicate,
    Member,
}

impl Change<'_> {
    /// Whether a list gains items, or a text gains more and keeps all that it had.
    pub fn grows(&self) -> bool {
        let Some((old, new)) = self.before.zip(self.after).filter(|(old, new)| old.raw().len() < new.raw().len())
        else {
            return false;
        };
        match old.as_str().zip(new.as_str()) {
            _ if self.kind == ChangeKind::Item => false,
            Some((before, after)) => gained(&before, &after).is_some() || quotes(new, old),
            None => new.kind() == Kind::Array && new.children().count() > old.children().count(),
        }
    }

    /// Of a change that grows.
    pub fn addition(&self) -> Addition {
        let Some((old, new)) = self.before.zip(self.after) else { return Addition::Member };
        let (is_same, is_alike) = if quotes(new, old) {
            (true, true)
        } else if let Some((old, new)) = old.as_str().zip(new.as_str()) {
            let added = gained(&old, &new).unwrap_or_default();
            let latest = &old[old.ceil_char_boundary(old.len().saturating_sub(LONGEST))..];
            let is_entry = added.len() <= LONGEST && is_prose(added) && mentions_time(added);
            (latest.contains(added), is_entry && skeleton(latest).contains(&skeleton(added)))
        } else {
            let is_appended =
                old.children().next().zip(new.children().next()).is_some_and(|(a, b)| outline(a) == outline(b));
            let skipped = if is_appended { new.children().count().saturating_sub(COMPARED_ITEMS) } else { 0 };
            let mut items: Vec<_> = new.children().skip(skipped).take(COMPARED_ITEMS).collect();
            let gained = (new.children().count() - old.children().count()).clamp(1, items.len().div_ceil(2));
            let added: Vec<_> =
                items.drain(if is_appended { items.len() - gained..items.len() } else { 0..gained }).collect();
            let has =
                |hash: &dyn Fn(Value<'_>) -> u64, added: &Value<'_>| items.iter().any(|it| hash(*it) == hash(*added));
            let is_alike = added.iter().all(|added| has(&outline, added));
            let is_same = is_alike && added.iter().any(|added| has(&|item| item.essence(), added));
            (is_same, is_alike && added.iter().any(|added| mentions_time(added.raw())))
        };
        match (is_same, is_alike) {
            (true, _) => Addition::Duplicate,
            (_, true) => Addition::NearDuplicate,
            _ => Addition::Member,
        }
    }
}

/// Whether a text holds another as a JSON string, as an annotation does that records its whole object.
fn quotes(new: Value<'_>, old: Value<'_>) -> bool {
    old.kind() == Kind::String && new.as_str().is_some_and(|text| text.contains(old.raw()))
}

/// What `new` has around `old`, or in one place within it.
fn gained<'t>(old: &str, new: &'t str) -> Option<&'t str> {
    if let Some((head, tail)) = new.split_once(old) {
        return Some(std::cmp::max_by_key(head, tail, |part| part.len()));
    }
    let same = old.floor_char_boundary(old.bytes().zip(new.bytes()).take_while(|(old, new)| old == new).count());
    new[same..].strip_suffix(&old[same..])
}

/// The text without its numbers and its ids. A name such as `node-3` stays.
fn skeleton(text: &str) -> String {
    let varies = |word: &str| word.starts_with(|c: char| c.is_ascii_digit()) || looks_random(word);
    let words = text.split(|c: char| !c.is_alphanumeric() && c != '-');
    words.filter(|word| !word.is_empty() && !varies(word)).flat_map(|word| [word, " "]).collect()
}

/// A hash of a list's item that times, and the numbers and ids in its messages, do not affect.
fn outline(item: Value<'_>) -> u64 {
    let part = |member: Value<'_>| match member.as_str() {
        Some(text) if is_prose(&text) || is_timestamp(&text) => xxh3_64_with_seed(skeleton(&text).as_bytes(), 0),
        _ => member.fingerprint(),
    };
    match item.kind() {
        _ if item.raw().len() > LONGEST => item.fingerprint(),
        Kind::Object => item.children().fold(0, |hash, member| hash.rotate_left(7) ^ part(member)),
        _ => part(item),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::Addition::*;
    use crate::change::drift::tests::judge;

    #[test]
    fn growth_by_duplicates_is_told_from_new_members() {
        let failure =
            |at: u32| json!({"at": format!("2026-01-01T00:00:0{at}Z"), "why": format!("request {at} failed")});
        for (old, new, expected) in [
            (json!([failure(1)]), json!([failure(1), failure(2)]), NearDuplicate),
            (json!(["b", "a"]), json!(["a", "b", "a"]), Duplicate),
            (json!(["10.0.0.1"]), json!(["10.0.0.1", "10.0.0.2"]), Member),
            (json!([{"name": "n1"}]), json!([{"name": "n1"}, {"name": "n2"}]), Member),
            (json!("-a -b"), json!("-a -b -b"), Duplicate),
            (json!("bad <bad <> value> value"), json!("bad <bad <bad <> value> value> value"), Duplicate),
            (json!("one"), json!("one,two"), Member),
            (json!("{ a; }"), json!("{ a; a; }"), Duplicate),
            (json!("{ a; }"), json!("{ a; b; }"), Member),
            (json!(r#"{"last":"{}"}"#), json!(r#"{"last":"{\"last\":\"{}\"}"}"#), Duplicate),
            (json!("10.0.0.1 node-1\n"), json!("10.0.0.1 node-1\n10.0.0.2 node-2\n"), Member),
            (json!(["allow 10.0.1.0/24"]), json!(["allow 10.0.1.0/24", "allow 10.0.2.0/24"]), Member),
            (json!("08:00:01 node-1 done\n"), json!("08:00:01 node-1 done\n08:00:09 node-2 done\n"), Member),
            (json!("08:00:01 try 1\n"), json!("08:00:01 try 1\n08:00:09 try 2\n"), NearDuplicate),
        ] {
            let found = judge("a", [old, new.clone()], |change| (change.grows(), change.addition()));
            assert_eq!(found, (true, expected), "{new}");
        }
    }
}

//! What a value that keeps changing has to say: real progress, or only that its writer ran again.

use super::{
    field::{Change, ChangeKind},
    timestamps::is_timestamp,
};
use crate::json::{Kind, Value};

/// Longer texts are not read word by word.
const LONGEST: usize = 8 << 10;
/// A new item is compared with this many of the latest.
const COMPARED_ITEMS: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Drift {
    /// A count of the writer's own passes, or an id or a number inside a message.
    Noise,
    /// A count that nears its total, or that follows something outside.
    Progress,
    Unknown,
}

impl Change<'_> {
    /// Both values, if they are numbers or strings that spell one. Absence is 0.
    pub fn numbers(&self) -> Option<(f64, f64)> {
        let read = |value: Option<Value<'_>>| value.map_or(Some(0.0), number);
        read(self.before).zip(read(self.after))
    }

    /// `object` is the new one.
    pub fn drift(&self, object: Value<'_>) -> Drift {
        match (self.numbers(), self.before.and_then(Value::as_str).zip(self.after.and_then(Value::as_str))) {
            (Some((old, new)), _) => {
                let mut siblings = self.locator.parent().find(object).into_iter().flat_map(Value::children);
                let is_total = |sibling: Value<'_>| names_total(&sibling.key()) && number(sibling) >= Some(new);
                match new - old {
                    1.0 if !siblings.any(is_total) => Drift::Noise,
                    _ => Drift::Progress,
                }
            }
            (_, Some((old, new))) if old.len().max(new.len()) <= LONGEST => drift_of_text(&old, &new),
            _ => Drift::Unknown,
        }
    }

    /// Whether a list gains items, or a text gains more at one end.
    pub fn grows(&self) -> bool {
        let Some((old, new)) = self.before.zip(self.after).filter(|(old, new)| old.raw().len() < new.raw().len())
        else {
            return false;
        };
        match old.as_str().zip(new.as_str()) {
            _ if self.kind == ChangeKind::Item => false,
            Some((old, new)) => new.starts_with(&*old) || new.ends_with(&*old),
            None => new.kind() == Kind::Array && new.children().count() > old.children().count(),
        }
    }

    /// Of a change that grows: whether what it adds was there already, but for times and the ids in messages.
    pub fn adds_duplicate(&self) -> bool {
        let Some((old, new)) = self.before.zip(self.after) else { return false };
        if let Some((old, new)) = old.as_str().zip(new.as_str()) {
            let added = new.strip_prefix(&*old).or(new.strip_suffix(&*old)).unwrap_or_default();
            let latest = &old[old.ceil_char_boundary(old.len().saturating_sub(LONGEST))..];
            return added.len() <= LONGEST
                && (latest.contains(added) || (is_prose(added) && skeleton(latest).contains(&skeleton(added))));
        }
        let is_appended = old.children().next().zip(new.children().next()).is_some_and(|(a, b)| gist(a) == gist(b));
        let skipped = if is_appended { new.children().count().saturating_sub(COMPARED_ITEMS) } else { 0 };
        let mut gists: Vec<_> = new.children().skip(skipped).take(COMPARED_ITEMS).map(gist).collect();
        let added = if is_appended { gists.pop() } else { Some(gists.swap_remove(0)) };
        added.is_some_and(|added| gists.contains(&added))
    }
}

fn number(value: Value<'_>) -> Option<f64> {
    let text = value.raw().trim_matches('"');
    (text.len() <= 20 && text.ends_with(|c: char| c.is_ascii_digit())).then(|| text.parse().ok())?
}

fn names_total(key: &str) -> bool {
    let key = key.to_ascii_lowercase();
    ["total", "desired", "expected", "target", "size"].iter().any(|word| key.contains(word))
}

fn drift_of_text(old: &str, new: &str) -> Drift {
    if skeleton(old) != skeleton(new) {
        return Drift::Unknown;
    }
    let words: Vec<_> = new.split_whitespace().map(|word| word.trim_matches(['(', ')', ',', '.'])).collect();
    let is_count = |word: &str| word.starts_with(|c: char| c.is_ascii_digit()) && word.len() < 14;
    let is_share = |at: usize| {
        words[at].strip_suffix('%').is_some_and(is_count)
            || words[at].split_once('/').is_some_and(|(done, total)| is_count(done) && is_count(total))
            || (is_count(words[at])
                && matches!(words[at + 1..], ["of" | "/", total, ..] | [_, "of", total, ..] if is_count(total)))
    };
    let changed = old.split_whitespace().zip(new.split_whitespace()).enumerate().filter(|(_, (old, new))| old != new);
    if changed.map(|(at, _)| at).any(is_share) {
        Drift::Progress
    } else if is_prose(new) || (new.len() == 36 && new.matches('-').count() == 4) {
        Drift::Noise
    } else {
        Drift::Unknown
    }
}

fn is_prose(text: &str) -> bool {
    text.trim().contains(' ')
}

/// The text without its words that hold a digit, or that are a run of hexadecimal letters.
fn skeleton(text: &str) -> String {
    let is_id = |word: &str| {
        word.contains(|c: char| c.is_ascii_digit())
            || (word.len() >= 6 && word.bytes().all(|byte| byte.is_ascii_hexdigit()))
    };
    let words = text.split(|c: char| !c.is_alphanumeric() && c != '-');
    words.filter(|word| !word.is_empty() && !is_id(word)).flat_map(|word| [word, " "]).collect()
}

fn gist(item: Value<'_>) -> String {
    let part = |member: Value<'_>| match member.as_str() {
        Some(text) if is_prose(&text) || is_timestamp(&text) => skeleton(&text),
        _ => member.fingerprint().to_string(),
    };
    match item.kind() {
        _ if item.raw().len() > LONGEST => item.fingerprint().to_string(),
        Kind::Object => item.children().map(part).collect(),
        _ => part(item),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value as Json, json};

    use super::{Drift::*, *};
    use crate::{change::Diff, json::Document, time::Time};

    fn judge<T>(old: Json, new: Json, ask: impl Fn(&Change<'_>, Value<'_>) -> T) -> T {
        let [old, new] = [old, new].map(|value| Document::from_json(&json!({"a": value})));
        ask(Diff::between(old.root(), new.root(), Time(0)).changes.last().unwrap(), new.root())
    }

    #[test]
    fn noise_is_told_from_progress() {
        for (old, new, expected) in [
            (json!(7), json!(8), Noise),
            (json!({"done": 7, "totalItems": 90}), json!({"done": 8, "totalItems": 90}), Progress),
            (json!("700"), json!("745"), Progress),
            (json!("denied (request id: 4f-a9)"), json!("denied (request id: c1-77)"), Noise),
            (json!("dial 10.0.0.1:443, try 9"), json!("dial 10.0.0.1:443, try 10"), Noise),
            (json!("copied 9 of 50 files"), json!("copied 10 of 50 files"), Progress),
            (json!("9/50"), json!("10/50"), Progress),
            (json!("at 9%"), json!("at 10%"), Progress),
            (json!("fetching step 1"), json!("building step 2"), Unknown),
            (json!("v1"), json!("v2"), Unknown),
        ] {
            assert_eq!(judge(old, new.clone(), |change, object| change.drift(object)), expected, "{new}");
        }
    }

    #[test]
    fn growth_by_duplicates_is_told_from_new_members() {
        let failure =
            |at: u32| json!({"at": format!("2026-01-01T00:00:0{at}Z"), "why": format!("request {at} failed")});
        for (old, new, expected) in [
            (json!([failure(1)]), json!([failure(1), failure(2)]), (true, true)),
            (json!(["b", "a"]), json!(["a", "b", "a"]), (true, true)),
            (json!(["10.0.0.1"]), json!(["10.0.0.1", "10.0.0.2"]), (true, false)),
            (json!([{"name": "n1"}]), json!([{"name": "n1"}, {"name": "n2"}]), (true, false)),
            (json!("-a -b"), json!("-a -b -b"), (true, true)),
            (json!("one"), json!("one,two"), (true, false)),
        ] {
            assert_eq!(
                judge(old, new.clone(), |change, _| (change.grows(), change.adds_duplicate())),
                expected,
                "{new}"
            );
        }
    }
}

//! What a new value has to say, judged by its shape alone: something real, or only that its writer ran again.

use std::borrow::Cow;

use base64::{Engine, prelude::BASE64_STANDARD};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{
    field::{Change, ChangeKind, Section, is_image},
    quantity,
    shuffles::{PACKED, unordered},
    timestamps::{is_timestamp, mentions_time, without_times},
};
use crate::{
    json::{Kind, Value},
    time::Time,
};

/// Longer texts are not read word by word.
const LONGEST: usize = 16 << 10;
/// Each new value up to this size is read for whether the field has had it before.
const LONGEST_RECOGNISED: usize = 4 << 10;
/// A new item is compared with this many of the latest.
const COMPARED_ITEMS: usize = 16;
/// The suffix of a generated name is shorter, and says whom a thing is for.
const SHORTEST_ID: usize = 8;
const DEEPEST: usize = 32;

/// From the least telling to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Drift {
    /// A number rose by exactly one.
    Count,
    /// A random value, or an id, an address or a duration inside a message.
    Id,
    /// A number moved by some other amount.
    Measure,
    /// A share of a stated total: `9/50`, `9 of 50`, `9%` or `done: 9, total: 50`.
    Share,
    Real,
}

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
    /// Both values, if they are numbers, or strings that spell a number or a quantity. Absence is 0.
    pub fn numbers(&self) -> Option<(f64, f64)> {
        let read = |value: Option<Value<'_>>| value.map_or(Some(0.0), number);
        read(self.before).zip(read(self.after))
    }

    /// For two texts that differ in their numbers: 1 if any of those rose, and otherwise -1.
    pub fn direction_in_text(&self) -> i8 {
        let numbers = |value: Option<Value<'_>>| -> Vec<u64> {
            let text = value.map_or("", Value::raw);
            text.split(|c: char| !c.is_ascii_digit()).filter_map(|digits| digits.parse().ok()).collect()
        };
        if numbers(self.before).iter().zip(numbers(self.after)).any(|(old, new)| *old < new) { 1 } else { -1 }
    }

    /// A Secret's values and a ConfigMap's binary ones are in base64. One that is a single word is a credential.
    pub fn drift(&self, is_secret: bool) -> Drift {
        if let Some((old, new)) = self.numbers() {
            return if new - old == 1.0 { Drift::Count } else { Drift::Measure };
        }
        let text = |value: Option<Value<'_>>| value.is_some_and(|value| value.raw().len() <= LONGEST);
        let is_encoded = self.path.starts_with(if is_secret { "data" } else { "binaryData" });
        let (old, new) = (self.before.and_then(Value::as_str), self.after.and_then(Value::as_str));
        match (old, new) {
            _ if self.is_image() || !text(self.after) => Drift::Real,
            (None, Some(new)) if is_timestamp(&new) || is_id(&new) => Drift::Id,
            // gzip looks random, whatever it holds. In an annotation it is a copy of the rest.
            (_, Some(new)) if self.section == Section::Content && new.starts_with(PACKED) => Drift::Real,
            (Some(old), Some(new)) if is_encoded => drift_of_encoded(&old, &new),
            (Some(old), Some(new)) if text(self.before) => drift_of_text(&old, &new),
            // Arguments and messages are read like one text. Any other list is one of names.
            _ => match self.before.zip(self.after).filter(|_| text(self.before)) {
                Some((old, new)) if new.children().any(is_wording) => drift_of_text(old.raw(), new.raw()),
                _ => Drift::Real,
            },
        }
    }

    /// A hash of its new value that the times in it and the order of its parts do not affect.
    pub fn gist(&self, now: Time) -> u64 {
        let is_read = |value: &Value<'_>| {
            matches!(value.kind(), Kind::String | Kind::Array) && value.raw().len() <= LONGEST_RECOGNISED
        };
        match self.after {
            Some(item) if self.kind == ChangeKind::Item => gist(item, &[], Blur::IdsAndNumbers),
            Some(value)
                if self.kind != ChangeKind::Members && is_read(&value) && !self.is_image() && !self.is_echo() =>
            {
                unordered(&without_times(&value.as_str().unwrap_or(value.raw().into()), now))
            }
            _ => self.to,
        }
    }

    /// Its new value, if that can stand for someone or something. A time, a number or a message cannot.
    pub fn name(&self) -> Option<Value<'_>> {
        let value = self.after.filter(|_| self.kind != ChangeKind::Members && !self.is_cosmetic())?;
        let is_document =
            |text: &str| text.starts_with('{') || (self.section == Section::Content && text.contains('\n'));
        let is_message = |text: &str| is_prose(text) && !is_document(text);
        let is_name = match value.as_str() {
            Some(text) => !is_timestamp(&text) && number(value).is_none() && !is_message(&text),
            None => matches!(value.kind(), Kind::Object | Kind::Array),
        };
        is_name.then_some(value)
    }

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

/// What a gist leaves out, beside times, order, metadata and status.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Blur {
    Nothing,
    Ids,
    IdsAndNumbers,
}

/// A hash of an object's content, without the members named in `skipped`.
pub fn gist(object: Value<'_>, skipped: &[String], blur: Blur) -> u64 {
    fn of(value: Value<'_>, skipped: &[String], blur: Blur, depth: usize) -> u64 {
        let is_kept = |member: &Value<'_>| {
            let key = member.raw_key();
            !(matches!(key, b"metadata" | b"status") || skipped.iter().any(|name| name.as_bytes() == key))
        };
        match value.as_str() {
            Some(text) if text.len() <= LONGEST && !is_image(value) => (text.split(is_word_border))
                .filter(|word| !word.is_empty() && !is_timestamp(word) && (blur == Blur::Nothing || !is_id(word)))
                .fold(0, |hash, word| hash.wrapping_add(xxh3_64_with_seed(word.as_bytes(), 0))),
            None if depth < DEEPEST && matches!(value.kind(), Kind::Object | Kind::Array) => (value.children())
                .filter(is_kept)
                .map(|child| xxh3_64_with_seed(child.raw_key(), of(child, skipped, blur, depth + 1)))
                .fold(0, u64::wrapping_add),
            None if value.kind() == Kind::Number && blur == Blur::IdsAndNumbers => 0,
            _ => value.fingerprint(),
        }
    }
    of(object, skipped, blur, 0)
}

fn number(value: Value<'_>) -> Option<f64> {
    let text = value.raw().trim_matches('"');
    (text.len() <= 20).then(|| quantity::amount(text))?
}

fn drift_of_encoded(old: &str, new: &str) -> Drift {
    let [old, new] = [old, new].map(|text| BASE64_STANDARD.decode(text).map_or(text.as_bytes().into(), Cow::Owned));
    match (str::from_utf8(&old), str::from_utf8(&new)) {
        (Ok(old), Ok(new)) if new.trim().contains(char::is_whitespace) || new.starts_with('{') => {
            drift_of_text(old, new)
        }
        _ => Drift::Id,
    }
}

fn drift_of_text(old: &str, new: &str) -> Drift {
    // A key or a certificate, in PEM or in the base64 of that.
    if ["-----BEGIN ", "LS0tLS1CRUdJTi"].iter().any(|start| old.starts_with(start) && new.starts_with(start)) {
        return Drift::Id;
    }
    let is_message = is_prose(new) && !new.trim().contains('\n') && !new.starts_with(['{', '[']);
    let [old, new] = [old, new].map(|text| {
        let words = text.split(|c| is_word_border(c) || c == '=');
        words.map(|word| word.trim_matches(['.', ':'])).filter(|word| !word.is_empty()).collect::<Vec<_>>()
    });
    let is_count = |word: &str| word.starts_with(|c: char| c.is_ascii_digit()) && word.len() < SHORTEST_ID;
    let total_stays = |at: usize| new[at - 1].eq_ignore_ascii_case("total") && is_count(new[at]) && old[at] == new[at];
    let states_total = std::cell::LazyCell::new(|| (1..new.len()).any(total_stays));
    let drift = |at: usize| match new[at + 1..] {
        _ if new[at].strip_suffix('%').is_some_and(is_count) => Drift::Share,
        _ if new[at].split_once('/').is_some_and(|(done, total)| is_count(done) && is_count(total)) => Drift::Share,
        ["of" | "/", total, ..] | [_, "of", total, ..] if is_count(new[at]) && is_count(total) => Drift::Share,
        _ if is_count(new[at]) && *states_total => Drift::Share,
        _ => drift_of_word(old[at], new[at], is_message),
    };
    let changed = (0..new.len()).filter(|at| old.len() == new.len() && old[*at] != new[*at]);
    changed.map(drift).max().unwrap_or(Drift::Real)
}

fn drift_of_word(old: &str, new: &str, is_in_message: bool) -> Drift {
    let is_digit = |c: char| c.is_ascii_digit();
    let count = |word: &str| word.trim_matches(|c| !is_digit(c)).parse::<u64>().ok();
    let is_same_but_for_digits = old.chars().filter(|c| !is_digit(*c)).eq(new.chars().filter(|c| !is_digit(*c)));
    let is_duration = new.starts_with(is_digit) && new.ends_with('s');
    match count(old).zip(count(new)).filter(|_| is_same_but_for_digits) {
        _ if (is_in_message && is_duration) || is_timestamp(new) => Drift::Id,
        _ if is_image_reference(new) => Drift::Real,
        Some((old, new)) if old.checked_add(1) == Some(new) => Drift::Count,
        Some(_) if new.starts_with(is_digit) => Drift::Measure,
        // A member of a set, such as `node-3`.
        Some((old, new)) if !is_in_message && old.max(new) < 1000 => Drift::Real,
        // Alone, an address or a version is real.
        None if is_same_but_for_digits && new.contains(['.', ':']) && !is_in_message => Drift::Real,
        _ if is_same_but_for_digits || looks_random(old) || looks_random(new) => Drift::Id,
        _ => Drift::Real,
    }
}

/// Whether a whole value is a token, a hash or a uuid.
fn is_id(word: &str) -> bool {
    word.split(['-', '_', '.', '/', ':']).any(|part| part.len() >= SHORTEST_ID && looks_random(part))
}

/// Digits, small letters and capitals alternate in it as in no word, or it ends as a generated name does.
pub fn looks_random(word: &str) -> bool {
    let turns = |part: &str| {
        let is_turn = |pair: &&[u8]| {
            pair[0].is_ascii_digit() != pair[1].is_ascii_digit()
                || (pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase())
        };
        part.as_bytes().windows(2).filter(is_turn).count()
    };
    let is_mixed = |part: &str| part.len() >= 5 && turns(part) >= (part.len() / 5).max(2);
    let is_unspeakable = |part: &str| {
        let shortest = if part.contains(char::is_alphabetic) { 5 } else { SHORTEST_ID };
        part.len() >= shortest
            && (!part.contains(['a', 'e', 'i', 'o', 'u', 'y', 'A', 'E', 'I', 'O', 'U'])
                || part.bytes().all(|byte| byte.is_ascii_hexdigit()))
    };
    !word.contains(char::is_whitespace)
        && word.split(|c: char| !c.is_ascii_alphanumeric()).any(|part| is_mixed(part) || is_unspeakable(part))
}

/// A repository with a tag or a digest, and no URL, file or address.
fn is_image_reference(word: &str) -> bool {
    let is_tagged = word.rsplit_once('/').is_some_and(|(_, name)| name.contains(':'));
    is_tagged && !word.starts_with('/') && !word.contains("//")
}

fn is_word_border(c: char) -> bool {
    c.is_whitespace() || "\"',;()[]{}".contains(c)
}

/// Whether a list's item is a flag or a sentence.
fn is_wording(item: Value<'_>) -> bool {
    item.as_str().is_some_and(|text| text.starts_with('-') || is_prose(&text))
}

fn is_prose(text: &str) -> bool {
    text.trim().contains(' ')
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
    use serde_json::{Value as Json, json};

    use super::{Addition::*, Drift::*, *};
    use crate::{change::Diff, json::Document, time::Time};

    fn judge<T>(key: &str, [old, new]: [Json; 2], ask: impl Fn(&Change<'_>) -> T) -> T {
        let [old, new] = [old, new].map(|value| Document::from_json(&json!({key: value})));
        ask(Diff::between(old.root(), new.root(), Time(0)).changes.last().unwrap())
    }

    #[test]
    fn noise_is_told_from_progress_and_from_news() {
        for (old, new, expected) in [
            (json!(7), json!(8), Count),
            (json!({"done": 7, "targetPort": 90}), json!({"done": 8, "targetPort": 90}), Count),
            (json!("700"), json!("745"), Measure),
            (json!("750m"), json!("1"), Measure),
            (json!("512Mi"), json!("2Gi"), Measure),
            (json!("8Ki"), json!("8193"), Count),
            (json!("denied (request id: 4f1c9a)"), json!("denied (request id: c1e770)"), Id),
            (json!("dial 10.0.0.1:443, try 9"), json!("dial 10.0.0.1:443, try 10"), Count),
            (json!("read 10.0.0.1:50412: reset"), json!("read 10.0.0.1:41877: reset"), Id),
            (json!("waiting for 59s"), json!("waiting for 1m4s"), Id),
            (json!("copied 1200 bytes"), json!("copied 4800 bytes"), Measure),
            (json!("copied 9 of 50 files"), json!("copied 10 of 50 files"), Share),
            (json!("9/50"), json!("10/50"), Share),
            (json!("at 9%"), json!("at 10%"), Share),
            (json!("aB3xZ"), json!("Qwert"), Id),
            (json!("0b5c1f0e-9a57-4e0c-8f1d-3f6c2a7b9d10"), json!("7d1e22aa-03bc-4b7e-a5c4-90ee51c0f3ab"), Id),
            (json!("fetching step 1"), json!("building step 2"), Real),
            (json!(["-v", "--token=9f3b7c1d2e"]), json!(["-v", "--token=41d0c7e9b2"]), Id),
            (json!(["web-x8tmv"]), json!(["web-c6k52"]), Real),
            (json!("example.org/app:4f2a9c1"), json!("example.org/app:9c0e7b3"), Real),
            (json!("https://example.org:8443/4f2a9c1"), json!("https://example.org:8443/9c0e7b3"), Id),
            (json!("1.31.4"), json!("1.31.5"), Real),
            (json!("10.0.0.7"), json!("10.0.3.9"), Real),
            (json!("a 10.0.0.7\nb 10.0.0.8"), json!("a 10.0.0.7\nb 10.0.0.9"), Real),
            (json!("ReconciliationSucceeded"), json!("HealthCheckFailed"), Real),
            (json!({"image": "app:4f2a9c1"}), json!({"image": "app:9c0e7b3"}), Real),
        ] {
            assert_eq!(judge("a", [old, new.clone()], |change| change.drift(false)), expected, "{new}");
        }
    }

    #[test]
    fn a_secret_is_read_through_its_base64() {
        for (old, new, expected) in [("plain", "other", Id), ("level: info", "level: debug", Real)] {
            let values = [old, new].map(|text| json!({"key": BASE64_STANDARD.encode(text)}));
            assert_eq!(judge("data", values, |change| change.drift(true)), expected, "{new}");
        }
    }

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

    #[test]
    fn an_object_s_gist_leaves_out_what_is_random_or_assigned() {
        let of =
            |spec: Json| gist(Document::from_json(&json!({"spec": spec})).root(), &["clusterIP".into()], Blur::Ids);
        for (one, other, is_same) in [
            (json!({"key": "c2VjcmV0MQo9x7"}), json!({"key": "ZGlmZmVyZW50z3"}), true),
            (json!({"clusterIP": "10.0.0.1", "port": 80}), json!({"port": 80, "clusterIP": "10.0.0.2"}), true),
            (json!({"pod": "ci/test-x8tmv"}), json!({"pod": "ci/test-c6k52"}), false),
            (json!({"image": "app:4f2a9c1d77"}), json!({"image": "app:9c0e7b3a12"}), false),
            (json!({"initImage": "app:4f2a9c1d77"}), json!({"initImage": "app:9c0e7b3a12"}), false),
        ] {
            assert_eq!(of(one.clone()) == of(other), is_same, "{one}");
        }
    }
}

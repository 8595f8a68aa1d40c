//! The one place that decides which values may leave the process, and what stands for the others.

use aws_lc_rs::hmac;
use serde_json::Value as Json;

use crate::{
    change::{LAST_APPLIED, ListKey, is_timestamp, push_key},
    json::{Kind, Value},
    policy::{FieldGlobs, Scope, ShowValues},
    text::shortened,
};

const LONGEST_STRING: usize = 120;
/// A value with more parts than this is shown as one hash.
const MAX_PARTS: usize = 40;

/// Without a key, anyone could test guesses against a hash in a pasted finding.
#[derive(Clone)]
pub struct HashKey(hmac::Key);

pub struct Reveal<'a> {
    key: &'a HashKey,
    pub setting: ShowValues,
    is_secret: bool,
    safe: Vec<&'a FieldGlobs>,
    redacted: Vec<&'a FieldGlobs>,
}

impl HashKey {
    pub fn random() -> Self {
        Self(
            hmac::Key::generate(hmac::HMAC_SHA256, &aws_lc_rs::rand::SystemRandom::new())
                .expect("the system provides random bytes"),
        )
    }

    /// `seed` must be hard to guess and must not be shown.
    pub fn from_seed(seed: &[u8]) -> Self {
        Self(hmac::Key::new(hmac::HMAC_SHA256, seed))
    }

    fn hash(&self, fingerprint: u64) -> String {
        let tag = hmac::sign(&self.0, &fingerprint.to_le_bytes());
        format!("hash:{:010x}", tag.as_ref()[..5].iter().fold(0u64, |sum, byte| sum << 8 | u64::from(*byte)))
    }
}

impl<'a> Reveal<'a> {
    pub fn new(key: &'a HashKey, scope: &Scope<'a>) -> Self {
        Self {
            key,
            setting: scope.show_values(),
            is_secret: scope.subject.resource == "secrets",
            safe: scope.showing().map(|rule| &rule.safe_fields).collect(),
            redacted: scope.redacting().map(|rule| &rule.redact_fields).collect(),
        }
    }

    /// Redacts what either does.
    pub fn strictest(mut self, other: Self) -> Self {
        self.redacted.extend(other.redacted);
        self
    }

    /// Whether the object has values that must appear nowhere.
    pub fn hides_anything(&self) -> bool {
        self.is_secret || !self.redacted.is_empty()
    }

    /// A path names list items by their keys, which are values too.
    pub fn path(&self, path: &str) -> String {
        let mut shown = String::new();
        for (piece, end) in path.split_inclusive(']').scan(0, |end, piece| {
            *end += piece.len();
            Some((piece, *end))
        }) {
            let item = piece.rsplit_once('[').filter(|(_, item)| !item.starts_with('"') && item.contains('='));
            let is_hidden = |(_, item): &(&str, &str)| {
                item.split(',')
                    .filter_map(|part| part.split_once('='))
                    .any(|(key, _)| self.is_listed(&format!("{}.{key}", &path[..end])))
            };
            match item.filter(is_hidden) {
                Some((list, _)) => shown.extend([list, "[*]"]),
                None => shown.push_str(piece),
            }
        }
        shortened(&shown, 1024).into_owned()
    }

    /// `value`, which lies at `path`, as a finding may show it.
    pub fn value(&self, path: &str, value: Value<'_>) -> Json {
        self.parts(&mut path.to_owned(), value, &mut { MAX_PARTS }).unwrap_or_else(|| self.hash(value))
    }

    fn parts(&self, path: &mut String, value: Value<'_>, left: &mut usize) -> Option<Json> {
        *left = left.checked_sub(1)?;
        match value.kind() {
            Kind::Object | Kind::Array => rebuild(path, value, |path, child| self.parts(path, child, left).map(Some)),
            _ => Some(self.scalar(path, value)),
        }
    }

    pub(super) fn scalar(&self, path: &str, value: Value<'_>) -> Json {
        if self.is_redacted(path, value) || self.setting == ShowValues::None {
            return self.hash(value);
        }
        match value.as_str() {
            None if value.raw().len() <= LONGEST_STRING => value.to_json(),
            Some(text)
                if self.setting == ShowValues::All
                    || text.is_empty()
                    || matches!(&*text, "true" | "false")
                    || is_timestamp(&text)
                    || self.safe.iter().any(|globs| globs.covers(path)) =>
            {
                shortened(&text, LONGEST_STRING).into()
            }
            _ => self.hash(value),
        }
    }

    pub(super) fn hash(&self, value: Value<'_>) -> Json {
        self.hash_of_fingerprint(value.fingerprint())
    }

    pub(super) fn hash_of_fingerprint(&self, fingerprint: u64) -> Json {
        self.key.hash(fingerprint).into()
    }

    /// A whole object for a recording: only what must appear nowhere is hashed, so equal values stay equal.
    pub fn recordable(&self, path: &mut String, value: Value<'_>) -> Json {
        if !matches!(value.kind(), Kind::Object | Kind::Array) {
            return if self.is_redacted(path, value) { self.hash(value) } else { value.to_json() };
        }
        let mut copy = rebuild(path, value, |path, child| Some(Some(self.recordable(path, child)))).unwrap_or_default();
        // managedFields spell out the keys of list items and the members of sets.
        if let Json::Object(members) = &mut copy
            && path.starts_with("metadata.managedFields")
            && !self.redacted.is_empty()
        {
            let hide = |key: String| {
                if key.starts_with("k:") || key.starts_with("v:") {
                    self.key.hash(crate::text::hash_of([key.as_str()]))
                } else {
                    key
                }
            };
            *members = std::mem::take(members).into_iter().map(|(key, member)| (hide(key), member)).collect();
        }
        copy
    }

    pub(super) fn is_listed(&self, path: &str) -> bool {
        self.redacted.iter().any(|globs| globs.covers_through_lists(path))
    }

    fn is_redacted(&self, path: &str, value: Value<'_>) -> bool {
        if self.is_listed(path) {
            return true;
        }
        if !path.starts_with("metadata.annotations") {
            return self.is_secret
                && !["metadata", "type", "immutable", "kind", "apiVersion"].iter().any(|open| path.starts_with(open));
        }
        // Tools keep copies of the whole object in annotations, under many names and some of them compressed.
        let text = value.as_str().unwrap_or_default();
        let may_be_copy = path.contains(LAST_APPLIED) || path.contains("applied") || text.trim_start().starts_with('{');
        (self.is_secret && !is_timestamp(&text)) || (self.hides_anything() && may_be_copy)
    }
}

/// Copies a map or list, extending `path` for each child. `convert` gives `Some(None)` to leave one out and `None` to give up.
pub(super) fn rebuild<'v>(
    path: &mut String,
    parent: Value<'v>,
    mut convert: impl FnMut(&mut String, Value<'v>) -> Option<Option<Json>>,
) -> Option<Json> {
    let (length, list_key) = (path.len(), (!parent.is_object()).then(|| ListKey::of(parent)).flatten());
    let (mut members, mut items) = (serde_json::Map::new(), Vec::new());
    for (position, child) in parent.children().enumerate() {
        match list_key {
            _ if parent.is_object() => push_key(path, &child.key()),
            Some(key) => key.push_item(path, child),
            None => path.push_str(&format!("[{position}]")),
        }
        let converted = convert(path, child);
        path.truncate(length);
        match converted? {
            Some(member) if parent.is_object() => _ = members.insert(shortened(&child.key(), 320).into(), member),
            None if parent.is_object() => {}
            item => items.push(item.unwrap_or_default()),
        }
    }
    Some(if parent.is_object() { members.into() } else { items.into() })
}

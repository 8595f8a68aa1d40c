//! The one place that decides which values may leave the process, and what stands for the others.

use aws_lc_rs::hmac;
use serde_json::Value as Json;

use super::credentials::{self, Secrets};
use crate::{
    change::{ListKey, PathPart, is_timestamp, parts_of, push_key},
    json::{Kind, Value},
    policy::{FieldGlobs, Scope, ShowValues},
    text::{hash_of, shortened},
    time::Span,
    write::Write,
};

pub(super) const HIDDEN: &str = "(hidden)";
const LONGEST_STRING: usize = 120;
/// A value with more parts than this is shown as one hash.
const MAX_PARTS: usize = 40;

/// Without a key, anyone could test guesses against a hash in a pasted finding.
#[derive(Clone)]
pub struct HashKey(hmac::Key);

pub struct Reveal<'a> {
    key: &'a HashKey,
    pub setting: ShowValues,
    secrets: Secrets,
    safe: Vec<&'a FieldGlobs>,
    redacted: Vec<&'a FieldGlobs>,
}

impl HashKey {
    pub fn random() -> Self {
        // aws-lc's own generator takes 50 ms to start.
        let mut seed = [0; 32];
        getrandom::fill(&mut seed).expect("the system provides random bytes");
        Self::from_seed(&seed)
    }

    /// `seed` must be hard to guess and must not be shown.
    pub fn from_seed(seed: &[u8]) -> Self {
        Self(hmac::Key::new(hmac::HMAC_SHA256, seed))
    }

    pub fn hash(&self, fingerprint: u64) -> String {
        let tag = hmac::sign(&self.0, &fingerprint.to_le_bytes());
        format!("hash:{:010x}", tag.as_ref()[..5].iter().fold(0u64, |sum, byte| sum << 8 | u64::from(*byte)))
    }
}

impl<'a> Reveal<'a> {
    pub fn new(key: &'a HashKey, scope: &Scope<'a>, write: &Write<'_>) -> Self {
        let objects = write.old.iter().chain(&write.new).map(|body| body.value);
        Self {
            key,
            setting: scope.show_values(),
            secrets: if write.is("", "secrets") { Secrets::whole() } else { Secrets::inside(objects) },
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
        !self.secrets.is_empty() || !self.redacted.is_empty()
    }

    /// A path names list items by their keys, which are values too. One that may not be shown becomes `*`.
    pub fn path(&self, path: &str) -> String {
        let (mut shown, mut start) = (String::new(), 0);
        for (part, end) in parts_of(path) {
            let shows = |(key, value)| self.shows_item_key(&format!("{}.{key}", &path[..end]), key, value);
            shown.push_str(match part {
                PathPart::Item(item) if !item.split(',').filter_map(|pair| pair.split_once('=')).all(shows) => "[*]",
                PathPart::Key(key) if credentials::holds_credential(key) => r#"["*"]"#,
                _ => &path[start..end],
            });
            start = end;
        }
        shortened(&shown, 1024).into_owned()
    }

    fn shows_item_key(&self, path: &str, key: &str, value: &str) -> bool {
        let is_number = value.parse::<i64>().is_ok() && key.to_ascii_lowercase().ends_with("port");
        let is_name = matches!(key, "name" | "type");
        !self.is_redacted(path, value)
            && match self.setting {
                ShowValues::All => true,
                // What was cut off a long key cannot be checked.
                _ if value.ends_with('…') => false,
                _ if is_name => !credentials::is_named_credential(path) && !credentials::holds_credential(value),
                ShowValues::Safe => self.is_safe(path, Some(value).filter(|_| !is_number)),
                ShowValues::None => false,
            }
    }

    /// An Event's message, which is prose but may quote anything.
    pub fn message(&self, message: &str) -> Option<String> {
        if self.setting == ShowValues::None || self.is_listed("message") {
            return None;
        }
        let is_whole = self.setting == ShowValues::All && !message.to_ascii_lowercase().contains("secret");
        let shown = if is_whole { message } else { credentials::prose(message) };
        Some(format!("{}{}", shortened(shown, 1024), if shown == message { "" } else { HIDDEN }))
    }

    /// `value`, which lies at `path`, as a finding may show it.
    pub fn value(&self, path: &str, value: Value<'_>) -> Json {
        self.parts(&mut path.to_owned(), value, &mut { MAX_PARTS }).unwrap_or_else(|| self.hash(value))
    }

    fn parts(&self, path: &mut String, value: Value<'_>, left: &mut usize) -> Option<Json> {
        *left = left.checked_sub(1)?;
        match value.kind() {
            Kind::Object | Kind::Array => {
                self.rebuild(path, value, |path, child| self.parts(path, child, left).map(Some))
            }
            _ => Some(self.scalar(path, value)),
        }
    }

    pub(super) fn scalar(&self, path: &str, value: Value<'_>) -> Json {
        let text = value.as_str();
        let is_shown = !self.is_redacted(path, text.as_deref().unwrap_or_default())
            && match self.setting {
                ShowValues::All => true,
                ShowValues::Safe => {
                    matches!(value.kind(), Kind::Bool | Kind::Null) || self.is_safe(path, text.as_deref())
                }
                ShowValues::None => false,
            };
        match text {
            Some(text) if is_shown => shortened(&text, LONGEST_STRING).into(),
            None if is_shown && value.raw().len() <= LONGEST_STRING => value.to_json(),
            _ => self.hash(value),
        }
    }

    /// `text` is `None` for a number.
    fn is_safe(&self, path: &str, text: Option<&str>) -> bool {
        let is_listed = |text| self.safe.iter().any(|globs| globs.names(path)) && !credentials::holds_credential(text);
        text.is_some_and(|text| matches!(text, "" | "true" | "false") || is_timestamp(text))
            || (!credentials::is_named_credential(path) && text.is_none_or(|text| is_measure(text) || is_listed(text)))
    }

    /// Copies a map or list for a finding, as `rebuild` does.
    pub(super) fn rebuild<'v>(
        &self,
        path: &mut String,
        parent: Value<'v>,
        convert: impl FnMut(&mut String, Value<'v>) -> Option<Option<Json>>,
    ) -> Option<Json> {
        let shown = |key: String| credentials::key_or(key.into(), |key| self.key.hash(hash_of([key]))).into_owned();
        Some(match rebuild(path, parent, convert)? {
            Json::Object(members) => members.into_iter().map(|(key, member)| (shown(key), member)).collect(),
            list => list,
        })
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
            let is_redacted = self.is_redacted(path, &value.as_str().unwrap_or_default());
            return if is_redacted { self.hash(value) } else { value.to_json() };
        }
        let mut copy = rebuild(path, value, |path, child| Some(Some(self.recordable(path, child)))).unwrap_or_default();
        // managedFields spell out the keys of list items and the members of sets.
        if let Json::Object(members) = &mut copy
            && path.starts_with("metadata.managedFields")
            && !self.redacted.is_empty()
        {
            let hide = |key: String| {
                if key.starts_with("k:") || key.starts_with("v:") {
                    self.key.hash(hash_of([key.as_str()]))
                } else {
                    key
                }
            };
            *members = std::mem::take(members).into_iter().map(|(key, member)| (hide(key), member)).collect();
        }
        copy
    }

    pub(super) fn shows_values(&self) -> bool {
        self.setting != ShowValues::None
    }

    /// Whether `redactFields` covers it.
    pub(super) fn is_listed(&self, path: &str) -> bool {
        self.redacted.iter().any(|globs| globs.may_cover(path))
    }

    /// Whether it may appear nowhere. `text` is empty for a value that is no string.
    fn is_redacted(&self, path: &str, text: &str) -> bool {
        let is_secret = |keys: [&str; 2]| match keys {
            ["metadata", "annotations"] => !is_timestamp(text),
            [key, _] => !["metadata", "type", "immutable", "kind", "apiVersion"].contains(&key),
        };
        // Tools keep copies of the whole object in annotations, under many names and some of them compressed.
        let may_be_copy = path.starts_with("metadata.annotations")
            && (path.contains("applied") || text.trim_start().starts_with('{'));
        self.is_listed(path)
            || self.secrets.entered(path).any(is_secret)
            || (self.hides_anything() && (may_be_copy || credentials::quotes_secret(text)))
    }
}

/// Whether it is a short duration or a quantity with its unit, such as `1h30m` or `512Mi`. Bare digits may be a PIN.
fn is_measure(text: &str) -> bool {
    const UNITS: [&str; 18] =
        ["ns", "us", "ms", "s", "m", "h", "d", "k", "M", "G", "T", "P", "Ki", "Mi", "Gi", "Ti", "Pi", "%"];
    let is_digit = |c: char| c.is_ascii_digit() || c == '.';
    text.len() <= 10
        && text.starts_with(|c: char| c.is_ascii_digit())
        && (text.parse::<Span>().is_ok() || UNITS.contains(&text.trim_start_matches(is_digit)))
        && !text.ends_with(is_digit)
}

/// Copies a map or list, extending `path` for each child. `convert` gives `Some(None)` to leave one out and `None` to give up.
fn rebuild<'v>(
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

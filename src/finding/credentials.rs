//! Tells where a credential may lie: by the names above a value, by its look, or inside a copy of a Secret.

use std::borrow::Cow;

use crate::{
    change::{PathPart, parts_of},
    json::{Kind, Value},
};

const WORDS: [&str; 10] =
    ["password", "passwd", "passphrase", "pwd", "token", "secret", "credential", "apikey", "accesskey", "privatekey"];
/// In a message, a quoted object or value starts with one of these.
const QUOTES: [&str; 8] = ["{", "map[", "[]byte", "value:", "data:", "bearer ", "basic ", "\n"];
/// Shorter words are not taken for encoded bytes.
const SHORTEST_ENCODED: usize = 16;
const MAX_EMBEDDED: usize = 64;

/// The copies of Secrets in a write's objects.
#[derive(Default)]
pub struct Secrets {
    /// The keys that lead to each. Lists are passed over, since one list has several spellings.
    places: Vec<Vec<String>>,
    is_quoted: bool,
}

impl Secrets {
    /// For a Secret itself.
    pub fn whole() -> Self {
        Self { places: vec![Vec::new()], is_quoted: false }
    }

    pub fn inside<'a>(objects: impl Iterator<Item = Value<'a>>) -> Self {
        let mut secrets = Self::default();
        objects.for_each(|object| secrets.search(object, &mut Vec::new()));
        secrets
    }

    pub fn is_empty(&self) -> bool {
        self.places.is_empty() && !self.is_quoted
    }

    /// For each Secret that `path` leads into, the first two keys within it.
    pub fn entered<'a>(&'a self, path: &'a str) -> impl Iterator<Item = [&'a str; 2]> {
        self.places.iter().filter_map(move |place| {
            let mut keys = keys_of(path);
            let is_inside = place.iter().all(|key| keys.next() == Some(key));
            is_inside.then(|| [(); 2].map(|()| keys.next().unwrap_or_default()))
        })
    }

    fn search(&mut self, value: Value<'_>, place: &mut Vec<String>) {
        if !value.raw().contains("Secret") {
            return;
        }
        match value.kind() {
            Kind::Object
                if value.string("kind") == "Secret" && value.get("data").or(value.get("stringData")).is_some() =>
            {
                // With too many to list, the whole object is taken for one.
                let place = if self.places.len() < MAX_EMBEDDED { place.clone() } else { Vec::new() };
                if !self.places.contains(&place) {
                    self.places.push(place);
                }
            }
            Kind::Object => value.children().for_each(|member| {
                let quoted = serde_json::Value::from(crate::text::shortened(&member.key(), 320)).to_string();
                place.push(quoted[1..quoted.len() - 1].to_owned());
                self.search(member, place);
                place.pop();
            }),
            Kind::Array => value.children().for_each(|item| self.search(item, place)),
            _ => self.is_quoted |= value.as_str().is_some_and(|text| quotes_secret(&text)),
        }
    }
}

fn keys_of(path: &str) -> impl Iterator<Item = &str> {
    parts_of(path).filter_map(|(part, _)| if let PathPart::Key(key) = part { Some(key) } else { None })
}

/// Whether the text may hold a Secret as JSON, as YAML or as Go prints it.
pub fn quotes_secret(text: &str) -> bool {
    text.contains("Secret")
        && ["ata\"", "ata\\", "ata:", "ata.", "ata["].iter().any(|key| {
            text.match_indices(key).any(|(at, _)| text[..at].ends_with(['d', 'D']) && !text[..at].ends_with("etad"))
        })
}

/// Whether a key above the field names a credential, or the field is the value of a variable that does.
pub fn is_named_credential(path: &str) -> bool {
    let parts: Vec<_> = parts_of(path).map(|(part, _)| part).collect();
    match parts[..] {
        // These only refer to Secrets.
        [.., PathPart::Key("imagePullSecrets"), PathPart::Item(_), PathPart::Key("name")]
        | [PathPart::Key("secrets"), PathPart::Item(_), PathPart::Key("name")] => false,
        [.., PathPart::Item(item), PathPart::Key("value")] if names_credential(item) => true,
        // A key's prefix names its vendor.
        _ => keys_of(path).any(|key| key.rsplit('/').next().is_some_and(names_credential)),
    }
}

fn names_credential(name: &str) -> bool {
    let name = name.to_ascii_lowercase().replace(['_', '-', '.'], "");
    WORDS.iter().any(|word| name.contains(word))
}

/// Whether it is an address with a user and password, or with a query or a setting that may hold one.
pub fn holds_credential(text: &str) -> bool {
    let has_user = text.match_indices('@').any(|(at, _)| text[..at].contains(':') && !text[at..].starts_with("@sha"));
    has_user || text.rsplit_once('=').is_some_and(|(before, _)| before.contains('?') || names_credential(before))
}

/// A key is shown as it is, unless it is an address with credentials.
pub fn key_or<'a>(key: Cow<'a, str>, stand_in: impl FnOnce(&str) -> String) -> Cow<'a, str> {
    if holds_credential(&key) { stand_in(&key).into() } else { key }
}

/// The prose that a message starts with, up to the first thing that may quote an object, a value or a credential.
pub fn prose(message: &str) -> &str {
    let lower = message.to_ascii_lowercase();
    let quote = QUOTES.iter().filter_map(|quote| lower.find(quote)).min().unwrap_or(message.len());
    let (mut end, mut is_announced) = (0, false);
    for word in message[..quote].split_inclusive(' ') {
        let (name, value) =
            word.split_once([':', '=']).map_or((word, None), |(name, value)| (name, Some(value.trim())));
        let is_setting = names_credential(name) && value.is_some_and(|value| !value.is_empty());
        if is_announced || is_setting || holds_credential(word) || looks_encoded(word) {
            break;
        }
        // A Secret's name follows the word "secret", but a password follows the word "password".
        is_announced = names_credential(name) && (value.is_some() || name.to_ascii_lowercase().contains("pass"));
        end += word.len();
    }
    &message[..end]
}

/// Kubernetes' names have no capitals, and its reasons no digits.
fn looks_encoded(word: &str) -> bool {
    word.split(|c: char| !c.is_ascii_alphanumeric() && c != '+').any(|run| {
        let has = |class: fn(&u8) -> bool| run.as_bytes().iter().any(class);
        run.len() >= SHORTEST_ENCODED && has(u8::is_ascii_digit) && has(u8::is_ascii_uppercase)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_keeps_its_prose() {
        for (kept, hidden) in [
            (r#"MountVolume.SetUp failed for volume "tls" : secret "site-tls" not found"#, ""),
            (r#"Failed to pull image "registry.example.com:5000/web:1@sha256:0a1b": not found"#, ""),
            (r#"cannot patch "db": patch: Invalid "#, r#"value: "hunter2""#),
            ("applying ", r#"{"data":{"x":"aHVudGVyMg=="}} failed"#),
            ("cannot reach ", "redis://:hunter2@cache:6379"),
            ("login with ", "token=hunter2 failed"),
            ("wrong password ", "hunter2 for admin"),
            ("unexpected ", "aHVudGVyMmh1bnRlcjI= in the reply"),
        ] {
            assert_eq!(prose(&format!("{kept}{hidden}")), kept);
        }
    }
}

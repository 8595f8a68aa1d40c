//! Lists of patterns, in which `*` is any text and `?` any one character.

use std::{borrow::Cow, fmt};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, de};
use wildmatch::WildMatch;

#[derive(Clone, Debug, Default)]
pub struct Globs(Vec<Glob>);

/// Globs over field paths. One that matches a field also matches all that lies below it.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(from = "Globs")]
pub struct FieldGlobs(Globs);

#[derive(Clone)]
struct Glob {
    text: String,
    /// The longest stretch without a wildcard. Looking for it first turns most text away cheaply.
    literal: String,
    wild: Option<WildMatch>,
    /// Where its `*` is, if that is its only wildcard.
    lone_star: Option<usize>,
}

impl Glob {
    fn new(text: &str) -> Self {
        let literal = text.split(['*', '?']).max_by_key(|part| part.len()).unwrap_or_default().to_owned();
        let lone_star = text.find('*').filter(|_| text.matches(['*', '?']).count() == 1);
        Self { text: text.to_owned(), wild: (literal != text).then(|| WildMatch::new(text)), literal, lone_star }
    }

    #[inline]
    fn matches(&self, text: &str) -> bool {
        match (&self.wild, self.lone_star) {
            (None, _) => self.text == text,
            (_, Some(star)) => {
                text.strip_prefix(&self.text[..star]).is_some_and(|rest| rest.ends_with(&self.text[star + 1..]))
            }
            (Some(wild), None) => text.contains(&self.literal) && wild.matches(text),
        }
    }
}

/// `Policy::visibility` is a hash of this text, and is stored with findings.
impl fmt::Debug for Glob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Glob")
            .field("text", &self.text)
            .field("literal", &self.literal)
            .field("wild", &self.wild)
            .finish()
    }
}

impl Globs {
    pub fn matches(&self, text: &str) -> bool {
        self.0.iter().any(|glob| glob.matches(text))
    }

    pub fn texts(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|glob| glob.text.as_str())
    }

    /// Whether a glob other than a bare `*` matches.
    pub fn singles_out(&self, text: &str) -> bool {
        self.0.iter().any(|glob| !glob.literal.is_empty() && glob.matches(text))
    }
}

impl FieldGlobs {
    pub fn covers(&self, path: &str) -> bool {
        if self.is_empty() {
            return false;
        }
        let path = dotted(path);
        self.0.0.iter().any(|glob| match &glob.wild {
            None => path.strip_prefix(&glob.text).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '['])),
            Some(_) => {
                let parents = path.match_indices(['.', '[']).map(|(at, _)| &path[..at]);
                path.contains(&glob.literal) && [&*path].into_iter().chain(parents).any(|place| glob.matches(place))
            }
        })
    }

    /// Also where the glob treats a list as a map, as in `users.password` or `users.*`. Redaction errs toward hiding.
    pub fn covers_through_lists(&self, path: &str) -> bool {
        let path = dotted(path);
        let without_items = |stand_in: &str| {
            let pieces = path.split('[').enumerate().map(|(position, piece)| {
                piece.split_once(']').filter(|_| position > 0).map_or(piece, |(_, rest)| rest)
            });
            pieces.collect::<Vec<_>>().join(stand_in)
        };
        self.covers(&path)
            || (path.contains('[') && ["", ".item"].iter().any(|stand_in| self.covers(&without_items(stand_in))))
    }

    pub fn is_empty(&self) -> bool {
        self.0.0.is_empty()
    }
}

/// Spells `a["b"]` and `a['b']` as `a.b`, so that either way of writing a key matches.
fn dotted(path: &str) -> Cow<'_, str> {
    let path = path.strip_prefix("$.").or(path.strip_prefix('.')).unwrap_or(path);
    if memchr::memchr2(b'"', b'\'', path.as_bytes()).is_none() {
        return path.into();
    }
    let path = path.replace('\'', "\"").replace("[\"", ".").replace("\"]", "");
    path.trim_start_matches('.').to_owned().into()
}

impl From<Globs> for FieldGlobs {
    fn from(globs: Globs) -> Self {
        Self(Globs(globs.texts().map(|text| Glob::new(&dotted(text))).collect()))
    }
}

impl<'de> Deserialize<'de> for Globs {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(GlobsVisitor)
    }
}

struct GlobsVisitor;

impl<'de> de::Visitor<'de> for GlobsVisitor {
    type Value = Globs;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list of names or globs, such as [shop-*]")
    }

    fn visit_str<E>(self, text: &str) -> Result<Globs, E> {
        Ok(Globs(vec![Glob::new(text)]))
    }

    fn visit_bool<E: de::Error>(self, value: bool) -> Result<Globs, E> {
        self.visit_str(&value.to_string())
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<Globs, E> {
        self.visit_str(&value.to_string())
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, mut list: A) -> Result<Globs, A::Error> {
        let texts = std::iter::from_fn(|| list.next_element::<String>().transpose());
        texts.map(|text| text.map(|text| Glob::new(&text))).collect::<Result<_, _>>().map(Globs)
    }
}

impl JsonSchema for Globs {
    fn schema_name() -> Cow<'static, str> {
        "Globs".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": ["array", "string"], "items": {"type": "string"}})
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_short_cuts_agree_with_the_general_matcher() {
        let words = |letters: &'static str| {
            let longer = move |words: &Vec<String>| {
                Some(
                    words
                        .iter()
                        .flat_map(|word| letters.chars().map(move |letter| format!("{word}{letter}")))
                        .collect(),
                )
            };
            std::iter::successors(Some(vec![String::new()]), longer).take(5).flatten()
        };
        for pattern in words("aé*?") {
            let (ours, general) = (Glob::new(&pattern), WildMatch::new(&pattern));
            words("aé").for_each(|text| assert_eq!(ours.matches(&text), general.matches(&text), "{pattern} on {text}"));
        }
    }

    #[test]
    fn redaction_reaches_into_lists_that_the_glob_does_not_spell_out() {
        for (glob, path, expected) in [
            ("spec.users.password", "spec.users[name=a].password", true),
            ("spec.tokens.*", "spec.tokens[0]", true),
            ("spec.users.password", "spec.users[name=a].role", false),
        ] {
            assert_eq!(
                FieldGlobs::from(Globs(vec![Glob::new(glob)])).covers_through_lists(path),
                expected,
                "{glob} on {path}"
            );
        }
    }

    #[test]
    fn a_field_glob_covers_what_lies_below_it_in_any_spelling() {
        for (glob, path, expected) in [
            ("spec.auth", "spec.auth.token", true),
            ("spec.auth", "spec.author", false),
            ("spec.auth.*", r#"spec.auth["a.b"]"#, true),
            (r#"metadata.annotations["example.com/*"]"#, r#"metadata.annotations["example.com/x"]"#, true),
            ("metadata.labels['team']", "metadata.labels.team", true),
            (".spec.containers[*].env", "spec.containers[name=a].env[name=B].value", true),
            ("*.image", "spec.imagePullSecrets", false),
        ] {
            assert_eq!(FieldGlobs::from(Globs(vec![Glob::new(glob)])).covers(path), expected, "{glob} on {path}");
        }
    }
}

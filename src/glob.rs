//! Lists of patterns, in which `*` is any text and `?` any one character.

use std::{borrow::Cow, fmt};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, de};
use wildmatch::WildMatch;

#[derive(Clone, Debug, Default)]
pub struct Globs(Vec<Glob>);

#[derive(Clone)]
pub struct Glob {
    pub text: String,
    /// The longest stretch without a wildcard. Looking for it first turns most text away cheaply.
    pub literal: String,
    wild: Option<WildMatch>,
    /// Where its `*` is, if that is its only wildcard.
    lone_star: Option<usize>,
}

impl Glob {
    pub fn new(text: &str) -> Self {
        let literal = text.split(['*', '?']).max_by_key(|part| part.len()).unwrap_or_default().to_owned();
        let lone_star = text.find('*').filter(|_| text.matches(['*', '?']).count() == 1);
        Self { text: text.to_owned(), wild: (literal != text).then(|| WildMatch::new(text)), literal, lone_star }
    }

    pub fn is_plain(&self) -> bool {
        self.wild.is_none()
    }

    #[inline]
    pub fn matches(&self, text: &str) -> bool {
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
}

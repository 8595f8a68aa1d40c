//! YAML as people save it, with the place of every value and every mistake.

use std::{fmt, io::Read};

use serde::{Deserialize, Deserializer, de};
use serde_saphyr::{Error, Location, Options, Spanned};

use crate::{text::printable, words::UnknownWord};

/// Counted from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub line: u64,
    pub column: u64,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("line {}, column {}: {}", place.line, place.column, printable(message))]
pub struct Mistake {
    pub place: Place,
    pub message: String,
}

#[derive(Debug)]
pub struct Node {
    pub place: Place,
    pub content: Content,
}

#[derive(Debug)]
pub enum Content {
    Scalar(serde_json::Value),
    List(Vec<Node>),
    /// A value's place is that of its key.
    Map(Vec<(String, Node)>),
}

/// Drops a byte order mark, and converts the UTF-16 that one announces.
pub fn decode(bytes: &[u8]) -> String {
    let mut utf8 = Vec::with_capacity(bytes.len());
    decoder(bytes).read_to_end(&mut utf8).expect("reading from memory cannot fail");
    String::from_utf8_lossy(&utf8).into_owned()
}

/// The same as [`decode`], for a stream.
pub fn decoder(input: impl Read) -> impl Read {
    encoding_rs_io::DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input)
}

pub fn options() -> Options {
    let mut options = Options::default();
    options.with_snippet = false;
    options
}

/// Every document of a stream that is not empty.
pub fn documents(text: &str, options: Options) -> Result<Vec<Node>, Mistake> {
    let nodes: Vec<Node> =
        serde_saphyr::from_multiple_with_options(text, options).map_err(|error| with_fix(error.into(), text))?;
    Ok(nodes.into_iter().filter(|node| !matches!(node.content, Content::Scalar(serde_json::Value::Null))).collect())
}

/// The parser says what it met, which is rarely what to change.
fn with_fix(Mistake { place, message }: Mistake, text: &str) -> Mistake {
    let nearby: String = text.lines().skip((place.line as usize).saturating_sub(2)).take(2).collect();
    let fix = match &message {
        _ if nearby.contains('\u{a0}') => "replace the non-breaking space here or on the line above with a plain one",
        _ if nearby.starts_with("```") => "remove the Markdown fence",
        message if message.contains("tabs") => "indent with spaces",
        message if message.contains("duplicate") => "keep one of the two",
        message if message.contains("alias") || message.contains("unknown value") => {
            "put a value that starts with * in quotes"
        }
        _ => "check the indentation, the brackets and the quotes here and on the line above",
    };
    Mistake { place, message: format!("{message}; {fix}") }
}

impl Node {
    pub fn get(&self, key: &str) -> Option<&Self> {
        match &self.content {
            Content::Map(members) => members.iter().rev().find(|(name, _)| name == key).map(|(_, node)| node),
            _ => None,
        }
    }

    pub fn at(&self, keys: &[&str]) -> Option<&Self> {
        keys.iter().try_fold(self, |node, key| node.get(key))
    }

    pub fn items(&self) -> &[Self] {
        match &self.content {
            Content::List(items) => items,
            _ => &[],
        }
    }

    pub fn as_str(&self) -> Option<&str> {
        match &self.content {
            Content::Scalar(scalar) => scalar.as_str(),
            _ => None,
        }
    }

    pub fn to_json(&self) -> serde_json::Value {
        match &self.content {
            Content::Scalar(scalar) => scalar.clone(),
            Content::List(items) => items.iter().map(Self::to_json).collect(),
            Content::Map(members) => members.iter().map(|(key, node)| (key.clone(), node.to_json())).collect(),
        }
    }
}

impl Place {
    pub const START: Self = Self { line: 1, column: 1 };
}

impl From<Location> for Place {
    fn from(location: Location) -> Self {
        Self { line: location.line().max(1), column: location.column().max(1) }
    }
}

impl From<Error> for Mistake {
    fn from(error: Error) -> Self {
        let message = match error.without_snippet() {
            Error::SerdeUnknownField { field, expected, .. } => UnknownWord::new("key", field, expected).to_string(),
            Error::SerdeMissingField { field, .. } => format!("the key `{field}` is missing; add it"),
            Error::SerdeInvalidType { unexpected, expected, .. } => format!("found {unexpected}; write {expected}"),
            Error::Unexpected { expected: "mapping start", .. } => {
                "expected keys and values here; check the indentation".into()
            }
            Error::Unexpected { expected: "sequence start", .. } => {
                "expected a list here; start each item with `- `".into()
            }
            Error::Unexpected { expected: "string scalar", .. } => {
                "expected one word here; remove the list or the keys".into()
            }
            Error::InvalidScalar { ty: "boolean", .. } => "write true or false here".into(),
            Error::InvalidScalar { ty: "u32", .. } => "write a whole number here, 0 or more".into(),
            other => {
                let text = other.render_with_formatter(&serde_saphyr::UserMessageFormatter);
                text.rsplit_once(" at line ").map_or(text.as_str(), |(message, _)| message).to_owned()
            }
        };
        Self { place: error.location().map_or(Place::START, Place::from), message }
    }
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let spanned = Spanned::<Content>::deserialize(deserializer)?;
        Ok(Self { place: spanned.referenced.into(), content: spanned.value })
    }
}

impl<'de> Deserialize<'de> for Content {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ContentVisitor)
    }
}

struct ContentVisitor;

macro_rules! visit_scalars {
    ($($method:ident: $scalar:ty),*) => {$(
        fn $method<E>(self, scalar: $scalar) -> Result<Content, E> {
            Ok(Content::Scalar(scalar.into()))
        }
    )*};
}

impl<'de> de::Visitor<'de> for ContentVisitor {
    type Value = Content;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a YAML value")
    }

    visit_scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);

    fn visit_unit<E>(self) -> Result<Content, E> {
        Ok(Content::Scalar(serde_json::Value::Null))
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, mut list: A) -> Result<Content, A::Error> {
        std::iter::from_fn(|| list.next_element().transpose()).collect::<Result<_, _>>().map(Content::List)
    }

    fn visit_map<A: de::MapAccess<'de>>(self, mut map: A) -> Result<Content, A::Error> {
        let mut members = Vec::new();
        while let Some(key) = map.next_key::<Node>()? {
            let name = key.as_str().map_or_else(|| key.to_json().to_string(), str::to_owned);
            members.push((name, Node { place: key.place, content: map.next_value()? }));
        }
        Ok(Content::Map(members))
    }
}

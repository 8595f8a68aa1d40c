//! Borrowed JSON. One pass notes where each value starts and ends; nothing is copied or decoded until asked for.
//!
//! serde_json would parse again at each level of a diff, and refuses lone surrogates and deep nesting
//! that the API server accepts.

mod index;
mod value;

pub use index::{Fault, Index};
use serde::de::DeserializeOwned;
pub use value::{Kind, Value};

/// Deeper documents are not examined, which bounds every recursion over a [`Value`].
pub const MAX_DEPTH: usize = 512;

/// Like `serde_json::from_str`, but to [`MAX_DEPTH`] instead of its 128 levels.
pub fn read<T: DeserializeOwned>(text: &str) -> Option<T> {
    serde_json::from_str(text).ok().or_else(|| {
        let index = Index::of(text).ok().filter(|index| !index.too_deep())?;
        serde_json::from_value(index.root(text).to_json()).ok()
    })
}

/// JSON text together with its index.
#[derive(Debug)]
pub struct Document {
    text: String,
    index: Index,
}

impl Document {
    pub fn parse(text: String) -> Result<Self, Fault> {
        Ok(Self { index: Index::of(&text)?, text })
    }

    /// The value that `bytes` start with, and how many bytes it takes.
    pub fn parse_prefix(bytes: &[u8]) -> Result<(Self, usize), Fault> {
        let (index, length) = Index::of_prefix(bytes)?;
        let document = match std::str::from_utf8(&bytes[..length]) {
            Ok(text) => Self { text: text.to_owned(), index },
            Err(_) => Self::parse(String::from_utf8_lossy(&bytes[..length]).into_owned())?,
        };
        Ok((document, length))
    }

    pub fn from_json(value: &serde_json::Value) -> Self {
        Self::parse(value.to_string()).expect("serde_json writes valid JSON")
    }

    pub fn root(&self) -> Value<'_> {
        self.index.root(&self.text)
    }

    pub fn too_deep(&self) -> bool {
        self.index.too_deep()
    }

    pub fn heap_bytes(&self) -> usize {
        self.text.capacity() + self.index.heap_bytes()
    }
}

/// Follows strings and brackets byte by byte, for input that is too large to hold or is cut short.
#[derive(Default)]
pub struct Outline {
    pub depth: usize,
    in_string: bool,
    escaped: bool,
    string: Vec<u8>,
}

pub enum Token<'a> {
    /// A finished string, still escaped, and cut at 256 bytes.
    String(&'a [u8]),
    /// A byte outside strings that is not white space.
    Mark(u8),
}

impl Outline {
    pub fn feed(&mut self, byte: u8) -> Option<Token<'_>> {
        if self.in_string {
            if byte == b'"' && !self.escaped {
                self.in_string = false;
                return Some(Token::String(&self.string));
            }
            self.escaped = byte == b'\\' && !self.escaped;
            if self.string.len() < 256 {
                self.string.push(byte);
            }
            return None;
        }
        match byte {
            b'"' => {
                self.in_string = true;
                self.string.clear();
                return None;
            }
            b' ' | b'\n' | b'\r' | b'\t' => return None,
            b'{' | b'[' => self.depth += 1,
            b'}' | b']' => self.depth = self.depth.saturating_sub(1),
            _ => {}
        }
        Some(Token::Mark(byte))
    }
}

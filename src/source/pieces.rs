//! A container runtime cuts a long line into pieces of 16 KiB, and each becomes a record of its own.

use super::error::MAX_ENTRY;
use crate::json::Tokenizer;

/// The JSON value that has begun in earlier records.
pub struct Unfinished {
    /// Where in a record its pieces lie.
    pub place: String,
    pub line: u64,
    pub text: String,
    tokenizer: Tokenizer,
}

impl Unfinished {
    pub fn new(place: String, line: u64, piece: &str) -> Self {
        let mut unfinished = Self { place, line, text: String::new(), tokenizer: Tokenizer::default() };
        unfinished.add(piece);
        unfinished
    }

    /// Whether no more can come.
    pub fn add(&mut self, piece: &str) -> bool {
        self.text.push_str(piece);
        let closes = |byte| {
            self.tokenizer.feed(byte);
            self.tokenizer.depth == 0
        };
        piece.bytes().any(closes) || self.text.len() > MAX_ENTRY
    }
}

/// The stream and the rest of a line such as `2026-01-01T00:00:00Z stdout F text`. Another line has no stream.
pub fn without_cri_prefix(line: &str) -> (&str, &str) {
    let mut parts = line.splitn(4, ' ');
    match [(); 4].map(|()| parts.next().unwrap_or_default()) {
        [time, stream @ ("stdout" | "stderr"), "F" | "P", rest] if time.starts_with(|it: char| it.is_ascii_digit()) => {
            (stream, rest)
        }
        _ => ("", line),
    }
}

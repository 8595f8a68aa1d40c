//! Splits a stream into JSON objects: one to a line, pretty-printed, in an array, or in an export's list.

use std::io::{self, Read};

use super::{cloud::LISTS, error::Flaw};
use crate::json::{Document, Fault, Token, Tokenizer};

const CHUNK: usize = 256 << 10;
/// An entry holds up to two objects of a 16 MiB review, perhaps escaped once more.
const MAX_ENTRY: usize = 48 << 20;

pub struct Frames<R> {
    input: R,
    buffer: Vec<u8>,
    at: usize,
    has_ended: bool,
    /// Why the input ended early.
    pub error: Option<io::Error>,
    line: u64,
    /// Follows the brackets of the export whose list is being read.
    wrapper: Option<Tokenizer>,
}

pub struct Frame {
    pub line: u64,
    pub content: Result<Document, Flaw>,
}

impl<R: Read> Frames<R> {
    pub fn new(input: R) -> Self {
        Self { input, buffer: Vec::new(), at: 0, has_ended: false, error: None, line: 1, wrapper: None }
    }

    /// The first bytes, for saying what a file looks like.
    pub fn opening(&mut self) -> &[u8] {
        self.fill();
        &self.buffer[..self.buffer.len().min(1024)]
    }

    /// Reads at least as much again as is unread. False at the end.
    fn fill(&mut self) -> bool {
        if self.has_ended {
            return false;
        }
        self.buffer.drain(..self.at);
        self.at = 0;
        let (before, wanted) = (self.buffer.len(), self.buffer.len().max(CHUNK));
        self.buffer.reserve(wanted);
        self.error = (&mut self.input).take(wanted as u64).read_to_end(&mut self.buffer).err();
        self.has_ended = self.error.is_some() || self.buffer.len() - before < wanted;
        self.buffer.len() > before
    }

    fn peek(&mut self) -> Option<u8> {
        (self.at < self.buffer.len() || self.fill()).then(|| self.buffer[self.at])
    }

    fn advance(&mut self, length: usize) {
        self.line += memchr::memchr_iter(b'\n', &self.buffer[self.at..self.at + length]).count() as u64;
        self.at += length;
    }

    /// Moves to the next object. Text before it on its line, such as a node's name, is fine; a line of other text is not.
    fn seek_object(&mut self) -> Option<Result<(), u64>> {
        let mut has_text = false;
        loop {
            let Some(byte) = self.peek() else { return has_text.then_some(Err(self.line)) };
            match &mut self.wrapper {
                Some(tokenizer) if byte == b'{' && tokenizer.depth >= 2 => return Some(Ok(())),
                Some(tokenizer) => {
                    tokenizer.feed(byte);
                    if tokenizer.depth < 2 {
                        self.advance(1);
                        self.leave_wrapper();
                        continue;
                    }
                }
                None if byte == b'{' => return Some(Ok(())),
                None => {
                    has_text |= !matches!(byte, b'[' | b']' | b',' | b'\0' | 0x1a | 0x1e | 0xef | 0xbb | 0xbf)
                        && !byte.is_ascii_whitespace()
                }
            }
            self.advance(1);
            if byte == b'\n' && has_text {
                return Some(Err(self.line - 1));
            }
        }
    }

    /// Skips what follows an export's list, such as its paging token.
    fn leave_wrapper(&mut self) {
        let Some(mut tokenizer) = self.wrapper.take() else { return };
        while tokenizer.depth > 0
            && let Some(byte) = self.peek()
        {
            tokenizer.feed(byte);
            self.advance(1);
        }
    }

    /// Steps into the list of the object at hand, if it is an export. The list may be far larger than memory.
    fn enter_wrapper(&mut self) -> bool {
        let (mut tokenizer, mut is_list) = (Tokenizer::default(), false);
        for (offset, byte) in self.buffer[self.at..].iter().enumerate().take(CHUNK) {
            let depth = tokenizer.depth;
            match tokenizer.feed(*byte) {
                Some(Token::String(key)) => is_list = depth == 1 && LISTS.iter().any(|list| list.as_bytes() == key),
                Some(Token::Mark(b'[')) if is_list => {
                    self.advance(offset + 1);
                    self.wrapper = Some(tokenizer);
                    return true;
                }
                Some(Token::Mark(b':')) | None => {}
                Some(Token::Mark(_)) => is_list = false,
            }
            if tokenizer.depth == 0 {
                break;
            }
        }
        false
    }

    /// Skips the broken object's line or, if it is pretty-printed, all up to the next object at its indentation.
    fn recover(&mut self) {
        let indent = self.buffer[..self.at].iter().rev().take_while(|byte| matches!(byte, b' ' | b'\t')).count();
        let is_pretty = matches!(self.buffer.get(self.at + 1), Some(b'\r' | b'\n'));
        loop {
            while self.peek().is_some() {
                let line_end = memchr::memchr(b'\n', &self.buffer[self.at..]);
                self.advance(line_end.map_or(self.buffer.len() - self.at, |end| end + 1));
                if line_end.is_some() {
                    break;
                }
            }
            let mut depth = 0;
            while is_pretty && matches!(self.peek(), Some(b' ' | b'\t')) {
                self.advance(1);
                depth += 1;
            }
            if !is_pretty || self.peek().is_none_or(|byte| byte == b'{' && depth <= indent) {
                return;
            }
        }
    }
}

impl<R: Read> Iterator for Frames<R> {
    type Item = Frame;

    fn next(&mut self) -> Option<Frame> {
        loop {
            if let Err(line) = self.seek_object()? {
                return Some(Frame { line, content: Err(Flaw::NotJson) });
            }
            let (line, available) = (self.line, self.buffer.len() - self.at);
            let parsed = Document::parse_prefix(&self.buffer[self.at..]);
            let may_be_wrapper = parsed.as_ref().map_or(true, |(document, _)| {
                document.root().children().any(|member| {
                    member.raw().starts_with('[') && LISTS.iter().any(|list| list.as_bytes() == member.raw_key())
                })
            });
            if may_be_wrapper && self.enter_wrapper() {
                continue;
            }
            let problem = match parsed {
                Ok((document, length)) => {
                    self.advance(length);
                    return Some(Frame { line, content: Ok(document) });
                }
                Err(Fault::Incomplete) if available > MAX_ENTRY => Flaw::TooLarge,
                Err(Fault::Incomplete) if self.fill() => continue,
                Err(Fault::Incomplete) => Flaw::CutShort,
                Err(Fault::TooManyValues) => Flaw::TooManyValues,
                Err(Fault::Invalid(_)) => Flaw::Invalid,
            };
            self.recover();
            return Some(Frame { line, content: Err(problem) });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each frame as its line and its `n`, or `!` if it is broken.
    fn frames(text: &str) -> String {
        let show = |frame: Frame| {
            format!(
                "{}:{} ",
                frame.line,
                frame.content.map_or("!".into(), |document| document.root().get("n").unwrap().raw().to_owned())
            )
        };
        Frames::new(text.as_bytes()).map(show).collect()
    }

    #[test]
    fn a_broken_line_costs_only_itself() {
        assert_eq!(
            frames("{\"n\":1}\n{\"n\":\n{\"n\":3}\n\noops\nnode-1 {\"n\":6}\n{\"n\":\"7"),
            "1:1 2:! 3:3 5:! 6:6 7:! "
        );
        assert_eq!(frames("[\n  {\n    \"a\": {\n      \"n\": x\n    }\n  },\n  {\n    \"n\": 2\n  }\n]"), "2:! 7:2 ");
    }

    #[test]
    fn an_export_larger_than_the_buffer_is_streamed() {
        let items = vec![r#"{"n":1,"o":{"items":[{"n":9}]}}"#; 20_000].join(",");
        let text = format!(r#"{{"owner":"a","events":[{items}],"streams":[{{"n":9}}]}}{{"n":2}}"#);
        assert_eq!(frames(&text), "1:1 ".repeat(20_000) + "1:2 ");
    }
}

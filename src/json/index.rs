//! The scanner. It does not recurse, so no depth of nesting can overflow the stack.

use std::mem::replace;

use wide::{CmpEq, u8x32};

/// Deeper documents are not examined, which bounds every recursion over a value.
const MAX_DEPTH: usize = 512;

/// Where each value of a document lies.
#[derive(Debug)]
pub struct Index {
    pub(super) nodes: Vec<Node>,
    depth: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error("the JSON is cut short")]
    Incomplete,
    #[error("invalid JSON at byte {0}")]
    Invalid(usize),
    #[error("the JSON holds more than {MAX_VALUES} values")]
    TooManyValues,
}

/// Byte offsets, and links to other nodes. Node 0 is the root, so a link of 0 means none.
#[derive(Clone, Copy, Debug)]
pub(super) struct Node {
    pub key: (u32, u32),
    pub start: u32,
    pub end: u32,
    /// The first child, and in its top bit `HAS_ESCAPES`.
    child_and_flag: u32,
    pub next: u32,
}

/// The key or the string holds a backslash.
const HAS_ESCAPES: u32 = 1 << 31;

/// The container being scanned.
#[derive(Clone, Copy, Default)]
struct Open {
    node: u32,
    /// While in `oldObject`: the next unmatched child of the same place in `object`.
    twin_child: u32,
    closer: u8,
}

/// Bounds the index at 96 MiB. The largest objects that the API server takes hold fewer.
const MAX_VALUES: usize = 1 << 22;
const MANY_VALUES: usize = 1 << 16;
/// Below this depth twins are not compared, which keeps the comparing linear in the input.
const TWIN_DEPTH: usize = 12;
const TWIN_LOOKAHEAD: usize = 12;
/// This many bytes are searched at once.
const LOOK: usize = 32;

impl Index {
    pub fn of(text: &str) -> Result<Self, Fault> {
        let (index, length) = Self::of_prefix(text.as_bytes())?;
        match token(text.as_bytes(), length) {
            Ok((at, _)) => Err(Fault::Invalid(at)),
            Err(_) => Ok(index),
        }
    }

    /// How many bytes the value takes that `bytes` start with.
    pub fn length_of_prefix(bytes: &[u8]) -> Result<usize, Fault> {
        Self::of_prefix(bytes).map(|(_, length)| length)
    }

    pub(super) fn of_prefix(bytes: &[u8]) -> Result<(Self, usize), Fault> {
        let bytes = &bytes[..bytes.len().min(u32::MAX as usize)];
        let mut nodes: Vec<Node> = Vec::with_capacity((bytes.len() / 20).clamp(8, 256));
        let mut open = Open::default();
        let (mut at, mut level, mut depth) = (0, 0, 0);
        loop {
            let mut id = nodes.len() as u32;
            if nodes.len() == nodes.capacity() {
                grow(&mut nodes, bytes.len().saturating_sub(at))?;
            }
            let (mut key, mut flag) = ((0, 0), 0);
            if open.closer == b'}' {
                (key, at, flag) = member_key(bytes, at)?;
            }
            let (start, byte) = token(bytes, at)?;
            let node = |end: usize, child_and_flag| Node {
                key,
                start: start as u32,
                end: end as u32,
                child_and_flag,
                next: 0,
            };
            if byte == b'"' {
                let of_string;
                (at, of_string) = string_end(bytes, start + 1)?;
                nodes.push(node(at, flag | of_string));
            } else if byte != b'{' && byte != b'[' {
                at = literal_end(bytes, start)?;
                nodes.push(node(at, flag));
            } else {
                let (closer, (next_at, next)) = (byte + 2, token(bytes, start + 1)?);
                let may_have_twin = open.twin_child != 0 || level == 2;
                let twin = if may_have_twin { twin(bytes, &nodes, &mut open, level, key) } else { None };
                if next == closer {
                    at = next_at + 1;
                    nodes.push(node(at, flag));
                } else if let Some(twin) = twin.filter(|twin| is_repeated_at(bytes, twin, start)) {
                    // The same bytes as in `object`: share its nodes instead of scanning them again.
                    at = start + (twin.end - twin.start) as usize;
                    nodes.push(Node { key, next: 0, ..twin });
                } else {
                    // Until it closes, its `end` and `next` are free to hold the container around it.
                    nodes.push(Node { next: open.twin_child, ..node(open.node as usize, (id + 1) | flag) });
                    open = Open { node: id, twin_child: twin.map_or(0, |twin| twin.first_child()), closer };
                    (at, level, depth) = (next_at, level + 1, depth.max(level + 1));
                    continue;
                }
            }
            loop {
                if level == 0 {
                    if nodes.capacity() > MANY_VALUES {
                        nodes.shrink_to_fit();
                    }
                    return Ok((Self { nodes, depth }, at));
                }
                let (mark_at, mark) = token(bytes, at)?;
                at = mark_at + 1;
                if mark == b',' {
                    nodes[id as usize].next = nodes.len() as u32;
                    break;
                }
                if mark != open.closer {
                    return Err(Fault::Invalid(mark_at));
                }
                id = open.node;
                let closed = &mut nodes[id as usize];
                let (node, twin_child) = (replace(&mut closed.end, at as u32), replace(&mut closed.next, 0));
                open = Open { node, twin_child, closer: bytes[nodes[node as usize].start as usize] + 2 };
                level -= 1;
            }
        }
    }

    pub fn too_deep(&self) -> bool {
        self.depth > MAX_DEPTH
    }

    pub(super) fn heap_bytes(&self) -> usize {
        self.nodes.capacity() * size_of::<Node>()
    }
}

impl Node {
    pub fn first_child(&self) -> u32 {
        self.child_and_flag & !HAS_ESCAPES
    }

    pub fn has_escapes(&self) -> bool {
        self.child_and_flag & HAS_ESCAPES != 0
    }
}

/// A large index takes room for all that may follow. Doubling would leave a row of copies as large as itself.
#[cold]
fn grow(nodes: &mut Vec<Node>, bytes_left: usize) -> Result<(), Fault> {
    let more = match nodes.len() {
        MAX_VALUES.. => return Err(Fault::TooManyValues),
        count @ MANY_VALUES.. => (bytes_left + 1).min(MAX_VALUES - count),
        count => count,
    };
    nodes.reserve_exact(more);
    Ok(())
}

/// For a container inside a review's `oldObject`, the node at the same place in its `object`.
#[inline]
fn twin(bytes: &[u8], nodes: &[Node], parent: &mut Open, depth: usize, key: (u32, u32)) -> Option<Node> {
    let text = |(start, end): (u32, u32)| &bytes[start as usize..end as usize];
    let (mut candidate, wanted, tries) = match parent.twin_child {
        0 if depth == 2 && text(key) == b"oldObject" => (nodes[parent.node as usize].first_child(), &b"object"[..], 32),
        0 => return None,
        _ if depth > TWIN_DEPTH => return None,
        child => (child, text(key), TWIN_LOOKAHEAD),
    };
    for _ in 0..tries {
        let node = nodes.get(candidate as usize).filter(|_| candidate != 0)?;
        if text(node.key) == wanted {
            if depth > 2 {
                parent.twin_child = node.next;
            }
            return Some(*node);
        }
        candidate = node.next;
    }
    None
}

fn is_repeated_at(bytes: &[u8], twin: &Node, at: usize) -> bool {
    bytes[at..].starts_with(&bytes[twin.start as usize..twin.end as usize])
}

// Each of the next three has a short way for JSON as programs write it, and keeps the general way out of the loop.

/// The next byte that is not white space, and its offset.
#[inline(always)]
fn token(bytes: &[u8], at: usize) -> Result<(usize, u8), Fault> {
    #[cold]
    #[inline(never)]
    fn after_space(bytes: &[u8], at: usize) -> Result<(usize, u8), Fault> {
        let mut rest = bytes.iter().copied().enumerate().skip(at);
        rest.find(|(_, byte)| !matches!(byte, b' ' | b'\n' | b'\r' | b'\t')).ok_or(Fault::Incomplete)
    }
    match bytes.get(at) {
        Some(&byte) if byte > b' ' => Ok((at, byte)),
        _ => after_space(bytes, at),
    }
}

/// Where the key's text lies, the offset after its colon, and its flag.
#[inline(always)]
fn member_key(bytes: &[u8], at: usize) -> Result<((u32, u32), usize, u32), Fault> {
    #[inline(never)]
    fn any_key(bytes: &[u8], at: usize) -> Result<((u32, u32), usize, u32), Fault> {
        let (start, quote) = token(bytes, at)?;
        if quote != b'"' {
            return Err(Fault::Invalid(start));
        }
        let (end, flag) = string_end(bytes, start + 1)?;
        match token(bytes, end)? {
            (colon, b':') => Ok(((start as u32 + 1, end as u32 - 1), colon + 1, flag)),
            (other, _) => Err(Fault::Invalid(other)),
        }
    }
    if let Some([b'"', rest @ ..]) = bytes.get(at..at + LOOK + 3)
        && let Some([quotes, escapes]) = quotes_and_escapes(rest, 0)
        && let length = (quotes | escapes).trailing_zeros() as usize
        && rest[length..length + 2] == *b"\":"
    {
        return Ok(((at as u32 + 1, (at + 1 + length) as u32), at + length + 3, 0));
    }
    any_key(bytes, at)
}

/// The offset after the closing quote, and the string's flag. Most strings are too short to repay a call to memchr.
#[inline(always)]
fn string_end(bytes: &[u8], mut at: usize) -> Result<(usize, u32), Fault> {
    #[inline(never)]
    fn with_escapes(bytes: &[u8], mut at: usize) -> Result<(usize, u32), Fault> {
        let mut flag = 0;
        loop {
            at += quotes_and_escapes(bytes, at)
                .map_or(0, |[quotes, escapes]| (quotes | escapes).trailing_zeros() as usize);
            match *bytes.get(at).ok_or(Fault::Incomplete)? {
                b'"' => return Ok((at + 1, flag)),
                b'\\' => (at, flag) = (at + 2, HAS_ESCAPES),
                _ => at += 1,
            }
        }
    }
    while let Some([quotes, escapes]) = quotes_and_escapes(bytes, at)
        && escapes & quotes.wrapping_sub(1) == 0
    {
        if quotes != 0 {
            return Ok((at + quotes.trailing_zeros() as usize + 1, 0));
        }
        at += LOOK;
    }
    with_escapes(bytes, at)
}

/// A bit for each of the next `LOOK` bytes. `None` near the end.
#[inline(always)]
fn quotes_and_escapes(bytes: &[u8], at: usize) -> Option<[u32; 2]> {
    let block = u8x32::new(bytes.get(at..at + LOOK)?.try_into().ok()?);
    Some([block.simd_eq(u8x32::splat(b'"')).to_bitmask(), block.simd_eq(u8x32::splat(b'\\')).to_bitmask()])
}

fn literal_end(bytes: &[u8], start: usize) -> Result<usize, Fault> {
    let rest = &bytes[start..];
    let length = rest
        .iter()
        .position(|byte| !byte.is_ascii_alphanumeric() && !matches!(byte, b'+' | b'-' | b'.'))
        .unwrap_or(rest.len());
    let valid = match &rest[..length] {
        b"true" | b"false" | b"null" => true,
        number @ [b'-' | b'0'..=b'9', ..] if number[length - 1].is_ascii_digit() => {
            number.iter().all(u8::is_ascii_digit)
                || std::str::from_utf8(number).is_ok_and(|text| text.parse::<f64>().is_ok())
        }
        _ => false,
    };
    match valid {
        true => Ok(start + length),
        false if length == rest.len() => Err(Fault::Incomplete),
        false => Err(Fault::Invalid(start)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_cut_of_a_document_is_incomplete() {
        let text = r#"{"a": [1, -2.5e3, true, null], "b\"": {"c": "d\\"}, "e": {}}"#;
        assert!(Index::of(text).is_ok());
        for length in 0..text.len() {
            assert_eq!(Index::of(&text[..length]).unwrap_err(), Fault::Incomplete, "{}", &text[..length]);
        }
    }

    #[test]
    fn mistakes_are_placed() {
        for (text, at) in
            [("{a:1}", 1), ("[1,]", 3), ("[1}", 2), (r#"{"a" 1}"#, 5), ("{} x", 3), ("[1x2]", 1), ("[nul]", 1)]
        {
            assert_eq!(Index::of(text).unwrap_err(), Fault::Invalid(at), "{text}");
        }
    }

    #[test]
    fn a_million_levels_are_scanned_and_called_too_deep() {
        let text = "[".repeat(1_000_000) + &"]".repeat(1_000_000);
        assert!(Index::of(&text).unwrap().too_deep());
    }

    #[test]
    fn an_escape_is_found_at_any_distance() {
        for length in 0..70 {
            let word = format!("{}\"\\{}", "x".repeat(length), "y".repeat(70 - length));
            let json = serde_json::json!({&word: {"plain": word, &word: "plain"}, "list": [word, 1]});
            assert_eq!(crate::json::Document::from_json(&json).root().to_json(), json);
        }
    }

    #[test]
    fn what_the_old_object_repeats_is_not_scanned_again() {
        let object =
            |replicas| format!(r#"{{"spec":{{"a":[1,2,3],"b":{{"c":4}}}},"status":{{"replicas":{replicas}}}}}"#);
        let text = format!(r#"{{"request":{{"object":{},"oldObject":{}}}}}"#, object(1), object(2));
        let document = crate::json::Document::parse(text).unwrap();
        assert_eq!(document.index.nodes.len(), 2 + 10 + 4);
        let old = document.root().at(&["request", "oldObject"]).unwrap();
        assert_eq!(old.at(&["spec", "b", "c"]).unwrap().raw(), "4");
        assert_eq!(old.at(&["status", "replicas"]).unwrap().raw(), "2");
    }
}

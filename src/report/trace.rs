//! A trace, for a terminal. Writes that only repeat earlier ones are folded into a line.

use hashlink::LruCache;

use super::{
    terminal::{Style, Terminal},
    wording::some_of,
};
use crate::{
    source::trace::{Deed, Entry},
    text::counted,
    time::Time,
    write::UNKNOWN_USER,
};

const INDENT: &str = "                ";
/// Fewer repeats in a row take little more room in full.
const FEWEST_FOLDED: u64 = 3;
const REMEMBERED_FACTS: usize = 1024;
const MAX_WRITERS: usize = 32;

pub struct Printer {
    shows_namespace: bool,
    /// The facts of the writes that were shown. `None` if nothing is to be folded.
    shown: Option<LruCache<u64, ()>>,
    repeats: Repeats,
}

/// Those that have come since the last line.
#[derive(Default)]
struct Repeats {
    count: u64,
    /// Only the first ones.
    entries: Vec<Entry>,
    last: Time,
    /// Each writer with its writes, and how many of them were an undo.
    writers: Vec<(String, u64, u64)>,
}

impl Printer {
    pub fn new(shows_namespace: bool, folds: bool) -> Self {
        Self { shows_namespace, shown: folds.then(|| LruCache::new(REMEMBERED_FACTS)), repeats: Repeats::default() }
    }

    /// A repeat waits for the next new write, or for `flush`.
    pub fn add(&mut self, new: Entry, out: &mut Terminal) {
        let news =
            |shown: &mut LruCache<u64, ()>| new.facts.iter().filter(|it| shown.insert(**it, ()).is_none()).count();
        if self.shown.as_mut().map(news) == Some(0) {
            return self.repeats.add(new);
        }
        self.flush(out);
        entry(&new, self.shows_namespace, out);
    }

    pub fn flush(&mut self, out: &mut Terminal) {
        let Repeats { count, entries, last, writers } = std::mem::take(&mut self.repeats);
        if count < FEWEST_FOLDED {
            return entries.iter().for_each(|it| entry(it, self.shows_namespace, out));
        }
        let share = |(name, writes, undos): &(String, u64, u64)| match undos {
            0 => format!("{name} ×{writes}"),
            _ if undos == writes => format!("{name} ×{writes} UNDO"),
            _ => format!("{name} ×{writes} ({undos} UNDO)"),
        };
        let writers = some_of(&writers.iter().map(share).collect::<Vec<_>>());
        let words =
            format!("{} as above, until {}: {writers}", counted(count, "more write"), last.format("%m-%d %H:%M:%S"));
        out.paragraph(Style::Plain, &stamp(&entries[0]), &words);
    }
}

impl Repeats {
    fn add(&mut self, entry: Entry) {
        (self.count, self.last) = (self.count + 1, entry.time);
        let name = entry.writer.name();
        if self.writers.len() < MAX_WRITERS && self.writers.iter().all(|(known, ..)| known != name) {
            self.writers.push((name.into(), 0, 0));
        }
        if let Some((_, writes, undos)) = self.writers.iter_mut().find(|(known, ..)| known == name) {
            *writes += 1;
            *undos += u64::from(matches!(entry.deed, Deed::Changed { undoes: Some(_), .. }));
        }
        if self.count < FEWEST_FOLDED {
            self.entries.push(entry);
        }
    }
}

fn stamp(entry: &Entry) -> String {
    entry.time.format(if entry.is_untimed { "%m-%d %H:%M:%S+ " } else { "%m-%d %H:%M:%S  " })
}

pub fn entry(entry: &Entry, shows_namespace: bool, out: &mut Terminal) {
    let Entry { namespace, writer, deed, .. } = entry;
    let (style, words) = match deed {
        Deed::Created => (Style::Green, "created it".into()),
        Deed::Deleted => (Style::Red, "deleted it".into()),
        Deed::Written => (Style::Dim, "wrote it; there is no earlier version to compare".into()),
        Deed::Changed { edits, .. } if edits.is_empty() => (Style::Dim, "changed nothing".into()),
        Deed::Changed { subresource, undoes, .. } => {
            let through = Some(subresource).filter(|part| !part.is_empty()).map(|part| format!(" through /{part}"));
            let undo = undoes.as_ref().map(|other| {
                if other == UNKNOWN_USER {
                    ": UNDO of an earlier change".into()
                } else if other == writer.name() {
                    ": UNDO of its own change".into()
                } else {
                    format!(": UNDO of {other}'s change")
                }
            });
            (
                if undo.is_some() { Style::Yellow } else { Style::Bold },
                format!("changed it{}{}", through.unwrap_or_default(), undo.unwrap_or_default()),
            )
        }
    };
    let place = if shows_namespace && !namespace.is_empty() { format!("[{namespace}] ") } else { String::new() };
    out.paragraph(style, &stamp(entry), &format!("{place}{} {words}", writer.name()));
    if let Deed::Changed { edits, more, .. } = deed {
        edits.iter().for_each(|edit| out.edit(INDENT, edit));
        if *more > 0 {
            out.line(Style::Dim, &format!("{INDENT}and {}", counted(*more as u64, "more field")));
        }
    }
}

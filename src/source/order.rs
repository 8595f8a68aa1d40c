//! Two ways to put the entries of several files in time order within bounded memory.

use std::{
    collections::BTreeMap,
    io::{BufWriter, Read, Seek, SeekFrom, Write},
};

use indicatif::ProgressBar;

use super::{
    entries::{Entry, Input},
    error::Error,
    summary::Summary,
};
use crate::{json::Document, time::Time};

/// How much may wait for entries that were logged a little late.
const WINDOW_BYTES: usize = 8 << 20;
const MAX_OPEN_FILES: usize = 128;

/// Merges files that each run oldest first. Gives false as soon as that proves untrue.
pub fn merge(
    inputs: &[Input],
    progress: &ProgressBar,
    summary: &mut Summary,
    play: &mut dyn FnMut(Time, &Document),
) -> Result<bool, Error> {
    if inputs.len() > MAX_OPEN_FILES {
        return Ok(false);
    }
    let mut files = inputs
        .iter()
        .enumerate()
        .map(|(position, input)| Ok((position, input.entries(progress)?)))
        .collect::<Result<Vec<_>, Error>>()?;
    let (mut window, mut bytes, mut played) = (BTreeMap::new(), 0, None);
    while let Some(furthest_behind) = (0..files.len()).min_by_key(|position| files[*position].1.latest) {
        let (position, file) = &mut files[furthest_behind];
        let Some(Entry { time, sequence, document }) = file.next(summary) else {
            files.remove(furthest_behind).1.finish(summary)?;
            continue;
        };
        if Some(time) < played {
            return Ok(false);
        }
        bytes += document.heap_bytes();
        window.insert((time, *position, sequence), document);
        while bytes > WINDOW_BYTES
            && let Some(((time, ..), document)) = window.pop_first()
        {
            bytes -= document.heap_bytes();
            played = Some(time);
            play(time, &document);
        }
    }
    window.into_iter().for_each(|((time, ..), document)| play(time, &document));
    Ok(true)
}

/// Copies the writes to a temporary file, and sorts only their places in it.
pub fn sort(
    inputs: &[Input],
    progress: &ProgressBar,
    summary: &mut Summary,
    play: &mut dyn FnMut(Time, &Document),
) -> Result<(), Error> {
    let (mut spool, mut places, mut offset) = (BufWriter::new(tempfile::tempfile()?), Vec::new(), 0);
    for (position, input) in inputs.iter().enumerate() {
        let mut file = input.entries(progress)?;
        while let Some(Entry { time, sequence, document }) = file.next(summary) {
            let text = document.root().raw();
            spool.write_all(text.as_bytes())?;
            places.push((time, position as u32, sequence, offset, text.len() as u32));
            offset += text.len() as u64;
        }
        file.finish(summary)?;
    }
    places.sort_unstable();
    let mut spool = spool.into_inner().map_err(|error| error.into_error())?;
    for (time, _, _, offset, length) in places {
        let mut bytes = vec![0; length as usize];
        spool.seek(SeekFrom::Start(offset))?;
        spool.read_exact(&mut bytes)?;
        Document::parse_prefix(&bytes).into_iter().for_each(|(document, _)| play(time, &document));
    }
    Ok(())
}

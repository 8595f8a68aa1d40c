//! Reads one file's entries, recognising the format by content.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read, Seek},
    path::{Path, PathBuf},
};

use flate2::bufread::MultiGzDecoder;
use indicatif::ProgressBar;

use super::{
    audit, cloud,
    error::{Error, Flaw},
    frames::{Frame, Frames},
    review::{Review, TIME_KEY},
    summary::Summary,
};
use crate::{
    json::Document,
    text::{printable, shortened},
    time::{Span, Time},
    yaml,
};

/// A file that begins with this many unusable entries is something else.
const PATIENCE: u64 = 5000;
const MAX_NAMED_LINES: u64 = 20;
/// Reviews without a time are played a second apart, starting at 2000-01-01.
const UNTIMED_START: Time = Time(946_684_800_000_000);

pub struct Input {
    pub name: String,
    pub size: u64,
    origin: Origin,
    /// It was found in a folder, so it may well be something else.
    is_optional: bool,
}

enum Origin {
    Path(PathBuf),
    /// A copy of a pipe: input that turns out to be out of order is read twice.
    Spool(File),
}

pub struct Entry {
    pub time: Time,
    /// Orders entries of one time: by position, or against it in a file that runs newest first.
    pub sequence: i64,
    pub document: Document,
}

pub struct Entries<'a> {
    input: &'a Input,
    frames: Frames<Box<dyn Read + 'a>>,
    looks: String,
    pub recognised: u64,
    pub latest: Option<Time>,
    /// Steps forward in time, less steps back.
    direction: i64,
    skipped: Vec<String>,
    skipped_count: u64,
    last_skipped_line: u64,
    untimed: u64,
}

impl Input {
    /// `-` is standard input, and a folder stands for all the files below it.
    pub fn all(paths: &[PathBuf]) -> Result<Vec<Self>, Error> {
        let mut inputs = Vec::new();
        for path in paths {
            let name = if path == Path::new("-") { "standard input".to_owned() } else { path.display().to_string() };
            let unreadable = |error| Error::Unreadable { name: name.clone(), error };
            if path == Path::new("-") {
                inputs.push(Self::spooled(name.clone(), io::stdin().lock()).map_err(unreadable)?);
            } else if path.is_dir() {
                let files = crate::files::below(path).map_err(unreadable)?;
                if files.is_empty() {
                    return Err(Error::Unrecognised { name, looks: "is an empty folder".into() });
                }
                inputs.extend(files.into_iter().map(|file| Self::at(file, true)));
            } else if path.metadata().map_err(unreadable)?.is_file() {
                inputs.push(Self::at(path.clone(), false));
            } else {
                inputs.push(File::open(path).and_then(|pipe| Self::spooled(name.clone(), pipe)).map_err(unreadable)?);
            }
        }
        Ok(inputs)
    }

    fn at(path: PathBuf, is_optional: bool) -> Self {
        Self {
            name: path.display().to_string(),
            size: path.metadata().map_or(0, |metadata| metadata.len()),
            origin: Origin::Path(path),
            is_optional,
        }
    }

    pub fn spooled(name: String, mut pipe: impl Read) -> io::Result<Self> {
        let mut spool = tempfile::tempfile()?;
        Ok(Self { name, size: io::copy(&mut pipe, &mut spool)?, origin: Origin::Spool(spool), is_optional: false })
    }

    pub(super) fn entries(&self, progress: &ProgressBar) -> Result<Entries<'_>, Error> {
        let open = || -> io::Result<Box<dyn Read>> {
            let mut file = match &self.origin {
                Origin::Path(path) => File::open(path)?,
                Origin::Spool(spool) => spool.try_clone()?,
            };
            file.rewind()?;
            let mut raw = BufReader::with_capacity(64 << 10, progress.wrap_read(file));
            let plain: Box<dyn Read> = if raw.fill_buf()?.starts_with(&[0x1f, 0x8b]) {
                Box::new(MultiGzDecoder::new(raw))
            } else {
                Box::new(raw)
            };
            Ok(Box::new(yaml::decoder(plain)))
        };
        let mut frames = Frames::new(open().map_err(|error| Error::Unreadable { name: self.name.clone(), error })?);
        let looks = looks_like(frames.opening());
        Ok(Entries {
            input: self,
            frames,
            looks,
            recognised: 0,
            latest: None,
            direction: 0,
            skipped: Vec::new(),
            skipped_count: 0,
            last_skipped_line: 0,
            untimed: 0,
        })
    }
}

impl Entries<'_> {
    /// The next write. Reads and unfinished requests are counted and passed over.
    pub fn next(&mut self, summary: &mut Summary) -> Option<Entry> {
        while self.recognised > 0 || self.skipped_count < PATIENCE {
            let Frame { line, content } = self.frames.next()?;
            match content.and_then(|document| self.recognise(document, summary)) {
                Ok(Some(entry)) => return Some(entry),
                Ok(None) => {}
                Err(problem) => self.skip(line, problem),
            }
        }
        None
    }

    fn recognise(&mut self, mut document: Document, summary: &mut Summary) -> Result<Option<Entry>, Flaw> {
        const MAX_WRAPPINGS: usize = 4;
        let untimed = self.untimed;
        for _ in 0..MAX_WRAPPINGS {
            let root = document.root();
            let (time, is_write) = if document.too_deep() {
                return Err(Flaw::TooDeep);
            } else if Review::of(root).is_some() {
                let time = Time::parse(&root.string(TIME_KEY));
                self.untimed += u64::from(time.is_none());
                (time.unwrap_or_else(|| self.latest.map_or(UNTIMED_START, |latest| latest + Span::seconds(1))), true)
            } else if audit::is_audit_event(root) {
                (audit::time_of(root).ok_or(Flaw::NoTime)?, audit::is_finished_write(root))
            } else if let Some(inner) = cloud::unwrapped(root) {
                document = inner;
                continue;
            } else if root.get("field").is_some() {
                // CloudWatch Insights lists each column of a result as an object of its own.
                return Ok(None);
            } else {
                if self.skipped_count == 0 {
                    let keys: Vec<_> = root.children().take(4).map(|member| member.key()).collect();
                    let is_manifest = root.get("metadata").is_some() && root.get("kind").is_some();
                    self.looks = if is_manifest {
                        "holds Kubernetes objects, which `churnguard lint` checks".into()
                    } else {
                        format!("is JSON with the keys {}", shortened(&keys.join(", "), 80))
                    };
                }
                break;
            };
            self.recognised += 1;
            self.direction += self.latest.replace(time).map_or(0, |latest| (time - latest).0.signum());
            summary.count_entry(Some(time).filter(|_| self.untimed == untimed));
            let sequence = if self.direction < 0 { -(self.recognised as i64) } else { self.recognised as i64 };
            return Ok(is_write.then_some(Entry { time, sequence, document }));
        }
        Err(Flaw::Unknown)
    }

    fn skip(&mut self, line: u64, problem: Flaw) {
        // What is left of a broken line may hold many small objects.
        if std::mem::replace(&mut self.last_skipped_line, line) != line {
            self.skipped_count += 1;
            if self.skipped_count <= MAX_NAMED_LINES {
                self.skipped.push(format!("{}: skipped line {line}: {problem}", self.input.name));
            }
        }
    }

    /// Adds what went wrong to the summary. A file with nothing usable is an error, unless it may be passed over.
    pub fn finish(self, summary: &mut Summary) -> Result<(), Error> {
        let name = self.input.name.clone();
        if self.recognised == 0 {
            let is_passed_over = self.input.is_optional || self.input.size == 0;
            let error = match self.frames.error {
                Some(error) => Error::Unreadable { name: name.clone(), error },
                None => Error::Unrecognised { name: name.clone(), looks: printable(&self.looks).into() },
            };
            if !is_passed_over {
                return Err(error);
            }
            summary.warnings.push(format!("passed over {name}, which {}", self.looks));
            summary.first_unusable.get_or_insert(error);
            return Ok(());
        }
        summary.files += 1;
        summary.skipped += self.skipped_count;
        summary.untimed += self.untimed;
        summary.warnings.extend(self.skipped);
        if self.skipped_count > MAX_NAMED_LINES {
            summary.warnings.push(format!("{name}: skipped {} more lines", self.skipped_count - MAX_NAMED_LINES));
        }
        if self.untimed > 0 {
            summary.warnings.push(format!("{name}: {} reviews have no time ({TIME_KEY}), so they were replayed in order, one second apart; periods and budgets are only a guess", self.untimed));
        }
        summary.warnings.extend(self.frames.error.map(|error| format!("{name}: read only in part: {error}")));
        Ok(())
    }
}

fn looks_like(opening: &[u8]) -> String {
    let text = String::from_utf8_lossy(opening);
    let first_line = text.lines().find(|line| !line.trim().is_empty()).unwrap_or_default().trim();
    match opening {
        _ if first_line.is_empty() => "is empty",
        [b'P', b'K', 3, 4, ..] => "looks like a zip archive, so unpack it first",
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0xfd, b'7', b'z', ..] | [b'B', b'Z', b'h', ..] => {
            "is compressed with something other than gzip, so unpack it first"
        }
        _ if opening.contains(&0) => "looks like binary data",
        _ if first_line.starts_with(['{', '[']) => "looks like JSON, but has no complete review or audit event",
        _ if first_line.starts_with('<') => "looks like HTML or XML",
        _ if first_line.starts_with("---") || text.contains("apiVersion:") => {
            "looks like YAML, which `churnguard lint` checks"
        }
        _ if first_line.matches([',', ';', '\t']).count() >= 2 => "looks like CSV, so export it as JSON",
        _ => "looks like plain text",
    }
    .into()
}

//! Reads one text's entries, and keeps count of what it skips.

use std::{collections::VecDeque, io};

use super::{
    audit,
    error::{Error, Flaw},
    find::{Finder, Found, What},
    frames::Frame,
    records::Records,
    review::{Review, TIME_KEY},
    summary::Reading,
    unpack::{Bytes, is_past_limit},
};
use crate::{
    json::{Document, Value},
    text::{printable, shortened},
    time::{Span, Time},
};

/// A text that begins with this many unusable records is something else.
const PATIENCE: u64 = 100_000;
const MAX_NAMED_LINES: usize = 20;
/// Reviews without a time are played a second apart, starting at 2000-01-01.
const UNTIMED_START: Time = Time(946_684_800_000_000);

pub struct Entry {
    pub time: Time,
    /// Orders entries of one time: by position, or against it in a file that runs newest first.
    pub sequence: i64,
    /// A position among the reading's clusters.
    pub cluster: usize,
    pub document: Document,
}

pub struct Entries<'a> {
    name: String,
    is_optional: bool,
    records: Records<'a>,
    finder: Finder,
    found: VecDeque<Found>,
    recognised: u64,
    pub latest: Option<Time>,
    /// Steps forward in time, less steps back.
    direction: i64,
    skipped: Vec<String>,
    skipped_count: u64,
    /// What will count as skipped, and as how many records, unless an entry follows on its line.
    doubtful: Option<(u64, Flaw, u64)>,
    /// The last line that held an entry, or was counted as skipped.
    settled_line: u64,
    /// The line of the last record, if that was skipped.
    just_skipped: Option<u64>,
    untimed: u64,
}

impl<'a> Entries<'a> {
    /// A text that `is_optional` may turn out to be something else.
    pub fn new(name: String, is_optional: bool, bytes: io::Result<Bytes<'a>>) -> Self {
        let (finder, found, skipped) = Default::default();
        Self {
            name,
            is_optional,
            records: Records::new(bytes),
            finder,
            found,
            recognised: 0,
            latest: None,
            direction: 0,
            skipped,
            skipped_count: 0,
            doubtful: None,
            settled_line: 0,
            just_skipped: None,
            untimed: 0,
        }
    }

    /// The next write. Reads and unfinished requests are counted and passed over.
    pub fn next(&mut self, reading: &mut Reading) -> Option<Entry> {
        loop {
            let Some(Found { line, cluster, what }) = self.found.pop_front() else {
                let frame = self.records.next().filter(|_| self.recognised > 0 || self.skipped_count < PATIENCE)?;
                self.search(frame);
                continue;
            };
            match what {
                What::Entry(document) => match self.admit(document, &cluster.unwrap_or_default(), reading) {
                    Ok(None) => {}
                    Ok(entry) => return entry,
                    Err(flaw) => self.skip(line, flaw, 1),
                },
                What::Skipped(flaw) => self.skip(line, flaw, 1),
                What::Piece => {}
            }
        }
    }

    /// Text and other JSON may stand around an entry on its line.
    fn search(&mut self, Frame { line, prefix, records, content }: Frame) {
        if let Some((line, flaw, records)) = self.doubtful.take_if(|(doubted, ..)| *doubted != line) {
            self.skip(line, flaw, records);
        }
        let flaw = content.and_then(|record| if leads_to_body(&prefix) { Err(Flaw::CutShort) } else { Ok(record) });
        let flaw = flaw.map(|record| {
            let looks = (self.recognised + self.skipped_count == 0).then(|| looks_of(record.root()));
            self.found.extend(self.finder.search(record, line, &prefix));
            if let Some(looks) = looks.filter(|_| self.doubtful.is_none()) {
                self.records.looks = looks;
            }
        });
        match flaw.err().unwrap_or(Flaw::Unknown) {
            _ if !self.found.is_empty() => (self.doubtful, self.settled_line) = (None, line),
            Flaw::NotJson | Flaw::Unknown if (self.settled_line == line && records <= 1) || records == 0 => {}
            Flaw::Unknown if records > 1 => self.skip(line, Flaw::Unknown, records),
            flaw @ (Flaw::NotJson | Flaw::Unknown | Flaw::Invalid) => _ = self.doubtful.get_or_insert((line, flaw, 1)),
            // What was left of the record has been counted already.
            Flaw::CutShort if self.just_skipped == Some(line) => {
                self.skipped_count -= 1;
                self.skipped.truncate(self.skipped_count as usize);
                self.skip(line, Flaw::CutShort, 1);
            }
            flaw => {
                (self.doubtful, self.settled_line) = (None, line);
                self.skip(line, flaw, 1);
            }
        }
    }

    fn admit(&mut self, document: Document, cluster: &str, reading: &mut Reading) -> Result<Option<Entry>, Flaw> {
        let root = document.root();
        let (stated, is_write) = match Review::of(root) {
            _ if document.too_deep() => return Err(Flaw::TooDeep),
            Some(_) => (Time::parse(&root.string(TIME_KEY)), true),
            None => (Some(audit::time_of(root).ok_or(Flaw::NoTime)?), audit::is_finished_write(root)),
        };
        let time = stated.unwrap_or_else(|| self.latest.map_or(UNTIMED_START, |latest| latest + Span::seconds(1)));
        self.recognised += 1;
        self.just_skipped = None;
        self.untimed += u64::from(stated.is_none());
        self.direction += self.latest.replace(time).map_or(0, |latest| (time - latest).0.signum());
        let sequence = if self.direction < 0 { -(self.recognised as i64) } else { self.recognised as i64 };
        let cluster = reading.admit(root, (time, stated.is_some()), cluster, is_write);
        Ok(cluster.filter(|_| is_write).map(|cluster| Entry { time, sequence, cluster, document }))
    }

    fn skip(&mut self, line: u64, flaw: Flaw, records: u64) {
        self.skipped_count += records;
        self.just_skipped = Some(line);
        if self.skipped.len() < MAX_NAMED_LINES {
            self.skipped.push(format!("{}: skipped line {line}: {flaw}", self.name));
        }
    }

    /// Adds what went wrong to the summary. A text with nothing usable is an error, unless it may be passed over.
    pub fn finish(mut self, reading: &mut Reading) -> Result<(), Error> {
        let unfinished = self.finder.finish().map(|line| (line, Flaw::CutShort, 1));
        self.doubtful
            .take()
            .into_iter()
            .chain(unfinished)
            .for_each(|(line, flaw, records)| self.skip(line, flaw, records));
        let (name, looks) = (self.name, printable(&self.records.looks).into_owned());
        let error = match self.records.into_error() {
            Some(error) if is_past_limit(&error) => return Err(Error::Unreadable { name, error }),
            Some(error) if self.recognised == 0 => {
                return reading.pass_over(Error::Unreadable { name, error }, self.is_optional);
            }
            None if self.recognised == 0 => {
                return reading.pass_over(Error::Unrecognised { name, looks }, self.is_optional);
            }
            error => error,
        };
        if self.skipped_count > self.recognised {
            reading.mostly_skipped.get_or_insert(Error::MostlySkipped {
                name: name.clone(),
                read: self.recognised,
                skipped: self.skipped_count,
                first: self.skipped[0][name.len() + 2..].into(),
            });
        }
        let (summary, unnamed) = (&mut reading.summary, self.skipped_count - self.skipped.len() as u64);
        summary.files += 1;
        summary.skipped += self.skipped_count;
        summary.untimed += self.untimed;
        summary.warnings.extend(self.skipped);
        summary.warnings.extend((unnamed > 0).then(|| format!("{name}: skipped {unnamed} more lines")));
        if self.untimed > 0 {
            summary.warnings.push(format!("{name}: {} reviews have no time ({TIME_KEY}), so they were replayed in order, one second apart; periods and budgets are only a guess", self.untimed));
        }
        summary.warnings.extend(error.map(|error| format!("{name}: read only in part: {error}")));
        Ok(())
    }
}

/// Whether what follows is the body of an event that has lost its beginning.
fn leads_to_body(prefix: &str) -> bool {
    [r#""requestObject":"#, r#""responseObject":"#].iter().any(|key| prefix.trim_end().ends_with(key))
}

fn looks_of(record: Value<'_>) -> String {
    let record = if record.is_object() { record } else { record.children().next().unwrap_or(record) };
    let keys: Vec<_> = record.children().take(4).map(|member| member.key()).collect();
    match record.get("metadata").and(record.get("kind")) {
        Some(_) => "holds Kubernetes objects, which `churnguard lint` checks".into(),
        None if !record.is_object() => "is JSON without a review or an audit event".into(),
        None => {
            format!("has records with the keys {}, and no whole review or audit event", shortened(&keys.join(", "), 80))
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};
    use serde_json::{Value, json};

    use super::*;

    fn event(id: usize) -> Value {
        let inner = json!({"auditID": "inner", "verb": "get", "user": {}, "stageTimestamp": "2026-01-01T00:00:00Z"});
        json!({
            "auditID": id.to_string(), "verb": "update", "objectRef": {}, "stageTimestamp": "2026-01-01T00:00:00Z",
            "responseObject": {"as object": inner, "as text": inner.to_string()},
        })
    }

    /// The ids that were read, and the lines that were skipped.
    fn read(text: &[u8]) -> (Vec<usize>, Vec<String>) {
        let (mut entries, mut reading) = (Entries::new("f".into(), true, Ok(Box::new(text))), Reading::default());
        let ids = std::iter::from_fn(|| entries.next(&mut reading))
            .filter_map(|it| it.document.root().string("auditID").parse().ok());
        let ids = ids.collect();
        entries.finish(&mut reading).unwrap();
        (
            ids,
            reading
                .summary
                .warnings
                .iter()
                .filter_map(|warning| Some(warning.split([' ', ':']).nth(4)?.into()))
                .collect(),
        )
    }

    #[test]
    fn a_broken_line_costs_only_itself() {
        let [one, two, three] = [1, 2, 3].map(event);
        let wrapped = json!({"log": two.to_string()}).to_string();
        for broken in [
            "oops",
            "{\"n\":1}",
            "{\"auditID\":",
            "{\"wrapper\":",
            &two.to_string()[..90],
            &wrapped[..90],
            &two.to_string()[60..],
        ] {
            let (ids, skipped) = read(format!("{one}\n{broken}\n{three}\n\nnode-1 {one}").as_bytes());
            assert_eq!((ids, skipped), (vec![1, 3, 1], vec!["2".into()]), "{broken}");
        }
        let pretty = format!("{:#}", json!({"events": [one, two, three], "next": "x"})).replacen("\"2\"", "x", 1);
        assert_eq!(read(pretty.as_bytes()), (vec![1, 3], vec!["18".into()]));
    }

    fn wrap(inner: Value, (form, key, text): &(u8, String, String)) -> Value {
        match form {
            0 => json!({"before": text, key: inner, "after": {"n": [1, 2]}}),
            1 => json!([text, inner]),
            2 => json!({key: format!("{text} {inner}")}),
            _ => json!({"columns": ["time", key], "rows": [[text, inner]]}),
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(19), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn each_event_is_found_once_in_any_wrapping(
            layers in prop::collection::vec((0..4u8, "[A-Z@_.é]{1,6}", "[a-z0-9 ={}:é]{0,12}"), 0..6),
            (count, outer, is_pretty) in (1..5usize, 0..6usize, any::<bool>()),
        ) {
            // A list that is written into a string is found by the objects in it, so each is put in one.
            let wrap_all = |inner, layers: &[_]| layers.iter().fold(inner, |inner, layer| json!({"record": wrap(inner, layer)}));
            let (inner, outer) = layers.split_at(outer.min(layers.len()));
            let export = wrap_all(json!({"all": (0..count).map(|id| wrap_all(event(id), inner)).collect::<Value>()}), outer);
            let text = if is_pretty { format!("{export:#}") } else { export.to_string() };
            prop_assert_eq!(read(text.as_bytes()), ((0..count).collect(), vec![]));
        }

        #[test]
        fn damage_to_one_line_loses_no_other(
            (cut, length, junk) in (0..400usize, 0..400usize, "[\\[\\]{}\",:\\\\ a1]{0,6}"),
            is_wrapped in any::<bool>(),
        ) {
            let line = |id| if is_wrapped { json!({"log": event(id).to_string()}) } else { event(id) }.to_string();
            let mut damaged = line(9);
            damaged.replace_range(cut.min(damaged.len())..(cut + length).min(damaged.len()), &junk);
            let (mut ids, _) = read([line(0), damaged, line(1), line(2)].join("\n").as_bytes());
            ids.retain(|id| *id < 3);
            prop_assert_eq!(ids, [0, 1, 2]);
        }
    }
}

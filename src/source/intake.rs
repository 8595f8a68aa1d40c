//! Turns the items of one text into entries, each with a time, and counts them.

use std::collections::VecDeque;

use compact_str::CompactString;

use super::{
    entry::{Entry, NEVER, Timing},
    error::Flaw,
    events,
    saved_watch::SavedWatch,
    sieve::{concerns, is_of_definition},
    sift::Content,
    summary::Reading,
    untimed::{Untimed, time_of_review},
};
use crate::{json::Document, key::NamespaceKey, time::Time};

#[derive(Default)]
pub struct Intake {
    pub ready: VecDeque<Entry>,
    pub latest: Option<Time>,
    /// How many reviews and audit events it has had, and how many records of a dump.
    pub logged: u64,
    pub dumped: u64,
    /// The namespaces of the objects that count only if the text proves to be a watch.
    pub unproven: Vec<CompactString>,
    watch: Option<SavedWatch>,
    untimed: Untimed,
    /// Steps forward in time, less steps back.
    direction: i64,
    sequence: i64,
}

impl Intake {
    pub fn take(&mut self, content: Content, cluster: String, reading: &mut Reading) -> Result<(), Flaw> {
        match content {
            Content::Read { time, namespace } => {
                self.logged += 1;
                self.advance(time);
                reading.admit(time, &cluster, false, |wanted| namespace == NamespaceKey::of(wanted));
            }
            Content::Write { time, document } => {
                self.logged += 1;
                self.place(Some(time), document, cluster, reading);
            }
            Content::UntimedReview(review) => {
                self.logged += 1;
                reading.summary.untimed += 1;
                self.place(time_of_review(&review), review, cluster, reading);
            }
            Content::Event(record) => self.take_event(&record, &cluster, reading)?,
            Content::Sighting(record) => self.take_sighting(&record, &cluster, reading),
            Content::Piece => {}
            Content::Skipped(flaw) => return Err(flaw),
        }
        Ok(())
    }

    /// No later time will come for the writes that wait for one.
    pub fn finish(&mut self, reading: &mut Reading) {
        self.release(None, reading);
    }

    fn take_event(&mut self, record: &Document, cluster: &str, reading: &mut Reading) -> Result<(), Flaw> {
        let event = record.root().get("object").unwrap_or(record.root());
        let (first, last) = events::span_of(event).ok_or(Flaw::NoTime)?;
        if event.get("count").is_some_and(|count| count.as_whole_number().is_none()) {
            return Err(Flaw::NoCount);
        }
        self.dumped += 1;
        let mut writes = reading.recurrences.new_in(event, (first, last), cluster);
        writes.retain(|(time, _)| reading.sieve.spans(*time));
        let is_in = |wanted: &str| event.string_at(&["metadata", "namespace"]) == wanted;
        let time = writes.last().map_or(last, |(time, _)| *time);
        let Some(cluster) = reading.admit(time, cluster, true, is_in) else { return Ok(()) };
        reading.summary.events += 1;
        self.latest = Some(time);
        for (time, document) in writes {
            reading.summary.cover(time);
            self.sequence += 1;
            self.ready.push_back(Entry {
                time,
                timing: Timing::Known,
                sequence: self.sequence,
                cluster,
                document: document.into(),
            });
        }
        Ok(())
    }

    fn take_sighting(&mut self, record: &Document, cluster: &str, reading: &mut Reading) {
        let (watch, root) = (self.watch.get_or_insert_default(), record.root());
        let (writes, object) = (watch.read(root, cluster), root.get("object").unwrap_or(root));
        self.unproven.extend(writes.is_empty().then(|| object.string_at(&["metadata", "namespace"]).into()));
        if !watch.is_proven {
            return;
        }
        self.dumped += (self.unproven.len() + writes.len()) as u64;
        reading.summary.watched += (self.unproven.len() + writes.len()) as u64;
        for namespace in self.unproven.drain(..) {
            reading.admit(NEVER, cluster, false, |wanted| namespace == wanted);
        }
        reading.lacks_managers |= object.at(&["metadata", "managedFields"]).is_none();
        writes.into_iter().for_each(|(time, review)| self.place(time, review, cluster.into(), reading));
    }

    fn place(&mut self, time: Option<Time>, document: Document, cluster: String, reading: &mut Reading) {
        let Some(time) = time else {
            self.untimed.wait((document, cluster));
            if self.untimed.is_full() {
                self.release(None, reading);
            }
            return;
        };
        self.release(Some(time), reading);
        self.admit(time, Timing::Known, document, &cluster, reading);
    }

    fn release(&mut self, next: Option<Time>, reading: &mut Reading) {
        for (time, timing, (document, cluster)) in self.untimed.until(next) {
            self.admit(time, timing, document, &cluster, reading);
        }
    }

    fn admit(&mut self, time: Time, timing: Timing, document: Document, cluster: &str, reading: &mut Reading) {
        if timing != Timing::Unknown {
            self.advance(time);
        }
        self.sequence += 1;
        // Only a log's own times can show that it runs newest first.
        let is_reversed = self.direction < 0 && timing != Timing::Unknown && self.watch.is_none();
        let sequence = if is_reversed { -self.sequence } else { self.sequence };
        // A definition tells how to read the writes to its kind, in any namespace.
        let is_aid = reading.sieve.namespace.is_some() && is_of_definition(document.root());
        if let Some(cluster) = reading.admit(time, cluster, true, |wanted| is_aid || concerns(document.root(), wanted))
        {
            reading.aids += u64::from(is_aid);
            reading.summary.timeless += u64::from(timing == Timing::Unknown);
            self.ready.push_back(Entry { time, timing, sequence, cluster, document: document.into() });
        }
    }

    fn advance(&mut self, time: Time) {
        self.direction += self.latest.replace(time).map_or(0, |latest| (time - latest).0.signum());
    }
}

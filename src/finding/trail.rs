//! What a loop has done so far. It is kept from the first counted write, so a finding opens with its past.

use std::sync::Arc;

use foldhash::HashMap;
use smallvec::SmallVec;

use super::{
    Cost, Decision, Evidence, Finding, FindingWriter, Mark, Sample,
    model::{Field, shown},
};
use crate::{detect::window::Usage, text::shortened, time::Time, write::Writer};

const MAX_WRITERS: usize = 8;
const MAX_FIELDS: usize = 6;
const MAX_VALUES: usize = 3;
const MAX_EVIDENCE: usize = 6;
const MAX_MARKS: usize = 32;
const MAX_OBJECTS_BEFORE_OPENING: usize = 4096;

#[derive(Debug, Default)]
pub struct Trail {
    pub count: u64,
    pub first: Time,
    pub last: Time,
    pub cost: Cost,
    /// How many of the writes came right after another user's change.
    pub follows: u64,
    writers: SmallVec<[(Arc<Writer>, u64); 1]>,
    detail: Option<Box<Detail>>,
}

/// Kept only for loops near or over their budget.
#[derive(Debug, Default)]
struct Detail {
    visibility: u64,
    fields: Vec<Field>,
    evidence: Vec<Evidence>,
    /// Which limit will be exceeded is not known at first, so each mark has them all.
    timeline: Vec<(Arc<Writer>, Mark, Vec<Usage>)>,
    /// For a writer's budget, which spans objects.
    objects: HashMap<u64, u64>,
}

/// What one write adds to a trail.
#[derive(Clone, Copy, Debug)]
pub struct Entry {
    pub at: Time,
    pub occurrences: u32,
    /// The size of what etcd stores for it, or `None` if it stores nothing.
    pub stored_bytes: Option<u32>,
}

impl Trail {
    pub fn add(&mut self, writer: &Arc<Writer>, entry: Entry) {
        self.touch(entry.at);
        self.count += u64::from(entry.occurrences);
        self.add_uncounted(writer, entry);
    }

    /// For a write that belongs to the loop but is not of its pattern, such as the change that a fight begins with.
    pub fn add_uncounted(&mut self, writer: &Arc<Writer>, entry: Entry) {
        *self.writes_of(writer) += 1;
        self.cost.requests += 1;
        self.cost.stored_writes += u64::from(entry.stored_bytes.is_some());
        self.cost.stored_bytes += u64::from(entry.stored_bytes.unwrap_or(0));
    }

    /// Takes back an attempt that did not land. It was a request all the same.
    pub fn retract(&mut self, writer: &Arc<Writer>, entry: Entry) {
        let reduce = |total: &mut u64, by: u32| *total = total.saturating_sub(by.into());
        reduce(&mut self.count, entry.occurrences);
        reduce(self.writes_of(writer), 1);
        reduce(&mut self.cost.stored_writes, entry.stored_bytes.is_some().into());
        reduce(&mut self.cost.stored_bytes, entry.stored_bytes.unwrap_or(0));
        if let Some(detail) = &mut self.detail {
            detail.evidence.retain(|evidence| evidence.time != entry.at);
            detail.timeline.retain(|(_, mark, _)| mark.time != entry.at);
        }
    }

    pub fn touch(&mut self, at: Time) {
        if self.writers.is_empty() {
            self.first = at;
        }
        self.last = self.last.max(at);
    }

    pub fn knows(&self, writer: &Writer) -> bool {
        self.writers().any(|known| known.same_process(writer))
    }

    pub fn writers(&self) -> impl Iterator<Item = &Writer> {
        self.writers.iter().map(|(writer, _)| &**writer)
    }

    pub fn writes_of(&mut self, writer: &Arc<Writer>) -> &mut u64 {
        let known = self.writers.iter().position(|(known, _)| Arc::ptr_eq(known, writer) || known.same_process(writer));
        let position = known.unwrap_or_else(|| {
            // When the list is full, a restarted pod takes over from its predecessor, and anyone else from the quietest.
            let predecessor = self.writers.iter().position(|(known, _)| known.same_program(writer));
            let inherited = match predecessor {
                _ if self.writers.len() < MAX_WRITERS => 0,
                Some(position) => self.writers.remove(position).1,
                None => {
                    let quietest = (0..MAX_WRITERS).min_by_key(|position| self.writers[*position].1);
                    self.writers.remove(quietest.unwrap_or(0));
                    0
                }
            };
            self.writers.push((writer.clone(), inherited));
            self.writers.len() - 1
        });
        let (known, writes) = &mut self.writers[position];
        if writer.manager_source.is_some_and(|source| known.manager_source.is_none_or(|worse| source < worse)) {
            *known = writer.clone();
        }
        writes
    }

    pub fn note_object(&mut self, key: u64) {
        let objects = &mut self.detail.get_or_insert_default().objects;
        if objects.len() < MAX_OBJECTS_BEFORE_OPENING {
            *objects.entry(key).or_default() += 1;
        }
    }

    pub(super) fn take_objects(&mut self) -> HashMap<u64, u64> {
        self.detail.as_mut().map(|detail| std::mem::take(&mut detail.objects)).unwrap_or_default()
    }

    /// `usages` are given for a write that belongs on the timeline.
    pub fn illustrate(&mut self, writer: &Arc<Writer>, sample: Sample, usages: Option<Vec<Usage>>) {
        let Sample { evidence, shows_values, visibility } = sample;
        self.conceal(visibility);
        let detail = self.detail.get_or_insert_default();
        detail.visibility = visibility;
        for edit in &evidence.changes {
            detail.note_field(&edit.path, [&edit.from, &edit.to].into_iter().filter(|_| shows_values));
        }
        let is_retry = |decision| decision == Decision::Rejected && evidence.decision == decision;
        match (detail.timeline.last_mut(), usages) {
            (_, None) => {}
            (Some((other, last, _)), _) if is_retry(last.decision) && other.same_process(writer) => {
                last.repeats = last.repeats.saturating_add(1)
            }
            (_, Some(usages)) => {
                let value = evidence.changes.first().map_or_else(|| evidence.operation.clone(), |edit| shown(&edit.to));
                let mark = Mark {
                    time: evidence.time,
                    writer: 0,
                    value: shortened(&value, 60).into(),
                    decision: evidence.decision,
                    used: None,
                    repeats: 1,
                };
                push_bounded(&mut detail.timeline, (writer.clone(), mark, usages), MAX_MARKS);
            }
        }
        // Refused retries would otherwise push out the other side's writes.
        detail.evidence.pop_if(|last| is_retry(last.decision) && last.writer.same_process(writer));
        push_bounded(&mut detail.evidence, evidence, MAX_EVIDENCE);
    }

    /// Forgets the values gathered under other settings of what may be shown. Returns whether there were any.
    pub fn conceal(&mut self, visibility: u64) -> bool {
        let Some(detail) = self.detail.as_mut().filter(|detail| detail.visibility != visibility) else { return false };
        detail.visibility = visibility;
        detail.fields.retain(|field| !field.path.contains('='));
        detail.fields.iter_mut().for_each(|field| field.values.clear());
        detail.evidence.clear();
        detail.timeline.iter_mut().for_each(|(_, mark, _)| mark.value.clear());
        true
    }

    pub(super) fn visibility(&self) -> u64 {
        self.detail.as_ref().map_or(0, |detail| detail.visibility)
    }

    pub(super) fn absorb(&mut self, other: Self) {
        if other.writers.is_empty() {
            return;
        }
        self.first = if self.writers.is_empty() { other.first } else { self.first.min(other.first) };
        self.last = self.last.max(other.last);
        self.count += other.count;
        self.follows += other.follows;
        self.cost.requests += other.cost.requests;
        self.cost.stored_writes += other.cost.stored_writes;
        self.cost.stored_bytes += other.cost.stored_bytes;
        self.cost.pods_replaced += other.cost.pods_replaced;
        for (writer, writes) in &other.writers {
            *self.writes_of(writer) += writes;
        }
        self.detail = self.detail.take().or(other.detail);
    }

    pub(super) fn fill(&self, finding: &mut Finding) {
        (finding.count, finding.first_seen, finding.last_seen, finding.cost) =
            (self.count, self.first, self.last, self.cost);
        finding.writers = self
            .writers
            .iter()
            .map(|(writer, writes)| FindingWriter {
                writer: Writer { groups: Vec::new(), ..Writer::clone(writer) },
                writes: *writes,
            })
            .collect();
        if let Some(detail) = &self.detail {
            let lane = |writer: &Writer| self.writers().position(|known| known.same_process(writer));
            let used =
                |usages: &[Usage]| usages.iter().find(|usage| usage.limit == finding.budget).map(|usage| usage.used);
            finding.timeline = detail
                .timeline
                .iter()
                .filter_map(|(writer, mark, usages)| {
                    Some(Mark { writer: lane(writer)?, used: used(usages), ..mark.clone() })
                })
                .collect();
            (finding.fields, finding.evidence) = (detail.fields.clone(), detail.evidence.clone());
        }
    }

    /// The reverse of `fill`. It empties those parts of `finding`.
    pub(super) fn take_from(finding: &mut Finding, visibility: u64) -> Self {
        let writers: SmallVec<[_; 1]> =
            finding.writers.drain(..).take(MAX_WRITERS).map(|entry| (Arc::new(entry.writer), entry.writes)).collect();
        let entry = |mark: Mark| {
            let usages = mark.used.map(|used| Usage { limit: finding.budget, used }).into_iter().collect();
            Some((writers.get(mark.writer)?.0.clone(), mark, usages))
        };
        let timeline = std::mem::take(&mut finding.timeline).into_iter().filter_map(entry).collect();
        let detail = Detail {
            visibility,
            fields: std::mem::take(&mut finding.fields),
            evidence: std::mem::take(&mut finding.evidence),
            timeline,
            objects: HashMap::default(),
        };
        Self {
            count: finding.count,
            first: finding.first_seen,
            last: finding.last_seen,
            cost: finding.cost,
            follows: 0,
            writers,
            detail: Some(Box::new(detail)),
        }
    }

    /// An estimate. Writers are shared, but nothing else accounts for one that only this trail still holds.
    pub fn heap_bytes(&self) -> usize {
        let detail = |detail: &Detail| {
            size_of::<Detail>()
                + detail.objects.capacity() * 18
                + detail.evidence.len() * 2500
                + detail.timeline.len() * 220
        };
        self.writers().map(Writer::heap_bytes).sum::<usize>() + self.detail.as_deref().map_or(0, detail)
    }
}

impl Detail {
    fn note_field<'a>(&mut self, path: &str, values: impl Iterator<Item = &'a serde_json::Value>) {
        // Once items with ever new names have shown that the list is the field, it stands for them.
        let is_item_of = |item: &str, list: &str| {
            item.strip_prefix(list).is_some_and(|rest| rest.starts_with('[') && rest.ends_with(']'))
        };
        if self.fields.iter().any(|field| is_item_of(path, &field.path)) {
            return;
        }
        self.fields.retain(|field| !is_item_of(&field.path, path));
        let position = self.fields.iter().position(|field| field.path == path).unwrap_or_else(|| {
            // The first field names the finding, so the last makes room.
            self.fields.truncate(MAX_FIELDS - 1);
            self.fields.push(Field { path: path.to_owned(), values: Vec::new() });
            self.fields.len() - 1
        });
        let known = &mut self.fields[position].values;
        let latest: Vec<_> = values.collect();
        for value in &latest {
            if !known.contains(value) {
                known.push((*value).clone());
            }
        }
        // A value that the loop keeps coming back to outlasts those that it passes through.
        while known.len() > MAX_VALUES {
            known.remove(known.iter().position(|value| !latest.contains(&value)).unwrap_or(0));
        }
    }
}

fn push_bounded<T>(list: &mut Vec<T>, item: T, most: usize) {
    list.drain(..(list.len() + 1).saturating_sub(most));
    list.push(item);
}

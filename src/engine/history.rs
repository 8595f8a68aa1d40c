//! What the engine remembers of an object, a user and a namespace.

use std::sync::Arc;

use compact_str::CompactString;
use smallvec::SmallVec;

use super::store::Kept;
use crate::{
    change::Locator,
    detect::{
        brood::{Brood, Child},
        event::Counts,
        life::Life,
        rhythm::Rhythm,
        undo::{Fields, Step},
        window::Window,
    },
    finding::{Entry, Samples, Trail},
    json::Document,
    policy::Pattern,
    time::Time,
    write::{Labels, ManagerSource, ObjectRef, Selector, UNKNOWN_USER, Write, Writer, changed_manager},
};

const MAX_TALLIES: usize = 16;
const MAX_WRITERS_PER_USER: usize = 4;
const MAX_WORKLOADS: usize = 128;

#[derive(Default)]
pub struct History {
    /// A hash of the uid, or 0.
    pub uid: u64,
    /// The newest resourceVersion, and when it was first seen.
    pub version: (u64, Time),
    pub life: Life,
    pub is_being_deleted: bool,
    /// Its removal has been counted. One deletion makes several reviews.
    pub is_removed: bool,
    /// The object itself has been seen, and not only references to it.
    pub is_known: bool,
    pub fields: Fields,
    pub attempts: Vec<Attempt>,
    pub tallies: Tallies,
    /// When something outside status last changed, and a hash of the user that changed it.
    pub changed: (Time, u64),
    /// When something outside status and metadata last changed.
    pub content_changed: Time,
    pub creator: u64,
    pub owner: Option<Box<ObjectRef>>,
    pub child: Option<Child>,
    pub wanted_pods: Option<u32>,
    /// By a hash of the children's resource.
    pub broods: Vec<(u64, Brood)>,
    /// A Scale has no labels.
    pub labels: Option<Arc<Document>>,
    pub event_counts: Counts,
}

/// A write that was allowed. The next review's `oldObject` shows whether it was stored.
pub struct Attempt {
    pub proof: Proof,
    pub writer: Arc<Writer>,
    pub steps: Vec<Step>,
    pub charges: Charges,
}

pub enum Proof {
    /// An update of the resourceVersion `base` landed if these fields have these fingerprints.
    Fields { base: u64, fields: Vec<(Locator, u64)> },
    /// A creation landed if the object has this uid.
    Uid(u64),
}

pub type Charges = SmallVec<[Charge; 1]>;

pub struct Charge {
    pub tally: TallyKey,
    pub entry: Entry,
    /// The trail already shows it, so that a finding is up to date without waiting for the next write.
    pub is_shown: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TallyKey {
    pub pattern: Pattern,
    pub per_writer: bool,
    /// A hash of what else tells two loops of one pattern apart: the user, the field, the part of the object.
    pub variant: u64,
}

/// One possible loop: its spent budget and its past.
pub struct Tally {
    pub key: TallyKey,
    pub window: Window,
    pub rhythm: Rhythm,
    /// Until a finding opens and takes it over.
    pub trail: Trail,
    /// The key of the samples gathered for that finding, if there are any.
    pub lead: Option<u64>,
    pub finding: Option<u64>,
    pub changes_content: bool,
    pub is_suspect: bool,
    /// The refused sides of a fight, in the order they lost, and the hash of the policy under which they did.
    pub losers: (Vec<Arc<Writer>>, u64),
}

#[derive(Default)]
pub struct Tallies(pub Vec<Tally>);

/// A user's recent writers, the latest last.
#[derive(Default)]
pub struct Profile {
    writers: SmallVec<[Arc<Writer>; MAX_WRITERS_PER_USER]>,
    manager: Option<CompactString>,
}

/// The workloads of one namespace.
#[derive(Default)]
pub struct Workloads(Vec<Workload>);

pub struct Workload {
    pub key: u64,
    pub name: String,
    pub selector: Selector,
    pub pod_labels: Labels,
    pub bytes: usize,
}

impl History {
    /// A recreated object starts with no penalty. Only the record of recreation itself carries over.
    pub fn start_anew(&mut self, uid: u64) {
        let Self { life, mut tallies, .. } = std::mem::take(self);
        tallies.0.retain(|tally| tally.key.pattern == Pattern::Recreate);
        *self = Self { uid, life, tallies, ..Self::default() };
    }

    pub fn brood(&mut self, resource: u64, now: Time) -> &mut Brood {
        const MAX_KINDS: usize = 16;
        let position = self.broods.iter().position(|(known, _)| *known == resource).unwrap_or_else(|| {
            self.broods.truncate(MAX_KINDS - 1);
            self.broods.reserve_exact(1);
            self.broods.push((resource, Brood::new(now)));
            self.broods.len() - 1
        });
        &mut self.broods[position].1
    }
}

impl Tallies {
    pub fn find(&mut self, key: TallyKey) -> Option<&mut Tally> {
        self.0.iter_mut().find(|tally| tally.key == key)
    }

    pub fn entry(&mut self, key: TallyKey) -> &mut Tally {
        let position = self.0.iter().position(|tally| tally.key == key).unwrap_or_else(|| {
            if self.0.len() == MAX_TALLIES {
                let idlest = (0..MAX_TALLIES)
                    .min_by_key(|position| (self.0[*position].finding.is_some(), self.0[*position].rhythm.last()));
                self.0.remove(idlest.unwrap_or(0));
            }
            self.0.reserve_exact(1);
            let (window, rhythm, trail) = Default::default();
            self.0.push(Tally {
                key,
                window,
                rhythm,
                trail,
                lead: None,
                finding: None,
                changes_content: false,
                is_suspect: false,
                losers: Default::default(),
            });
            self.0.len() - 1
        });
        &mut self.0[position]
    }
}

impl Profile {
    /// The manager comes from the source, else from managedFields, else from what this user was last seen to use.
    pub fn identify(&mut self, write: &Write<'_>) -> Arc<Writer> {
        let inferred = match (&write.manager, &write.new) {
            (None, Some(new)) => changed_manager(write.old.as_ref(), new),
            _ => None,
        };
        let stated = write.manager.as_ref().map(|(name, source)| (&**name, *source));
        let found = stated.or(inferred.as_deref().map(|name| (name, ManagerSource::ManagedFields)));
        let remembered = self.manager.as_deref().filter(|_| write.user != UNKNOWN_USER);
        let manager = found.or(remembered.map(|name| (name, ManagerSource::LastSeen)));

        let known = self
            .writers
            .iter()
            .rposition(|writer| writer.describes(write, manager))
            .map(|position| self.writers.remove(position));
        let writer = known.unwrap_or_else(|| Arc::new(Writer::new(write, manager)));
        if self.writers.len() == MAX_WRITERS_PER_USER {
            self.writers.remove(0);
        }
        self.writers.push(writer.clone());
        if writer.manager.is_some() && self.manager != writer.manager {
            self.manager.clone_from(&writer.manager);
        }
        writer
    }
}

impl Workloads {
    pub fn remember(&mut self, workload: Workload) {
        self.forget(workload.key);
        if self.0.len() == MAX_WORKLOADS {
            self.0.remove(0);
        }
        self.0.push(workload);
    }

    pub fn forget(&mut self, key: u64) {
        self.0.retain(|workload| workload.key != key);
    }

    /// A workload outside `family` that selects the family's pods. An eviction does not carry the pod's labels.
    pub fn overlapping(&self, family: &[u64], pod_labels: Option<&Labels>) -> Option<String> {
        let labels = pod_labels.or_else(|| {
            self.0.iter().find(|workload| family.contains(&workload.key)).map(|workload| &workload.pod_labels)
        })?;
        self.0
            .iter()
            .find(|workload| !family.contains(&workload.key) && workload.selector.matches(labels))
            .map(|workload| workload.name.clone())
    }
}

impl Kept for History {
    fn heap_bytes(&self) -> usize {
        let attempt = |attempt: &Attempt| {
            attempt.steps.capacity() * size_of::<Step>()
                + if let Proof::Fields { fields, .. } = &attempt.proof { fields.capacity() * 64 } else { 0 }
        };
        self.fields.heap_bytes()
            + self.tallies.heap_bytes()
            + self.attempts.capacity() * size_of::<Attempt>()
            + self.attempts.iter().map(attempt).sum::<usize>()
            + self.owner.as_ref().map_or(0, |owner| size_of::<ObjectRef>() + owner.name.len() + 48)
            + self.broods.iter().map(|(_, brood)| brood.heap_bytes()).sum::<usize>()
            + self.labels.as_ref().map_or(0, |labels| labels.heap_bytes())
    }

    fn is_suspect(&self) -> bool {
        self.tallies.is_suspect()
    }
}

impl Kept for Tallies {
    fn heap_bytes(&self) -> usize {
        self.0.capacity() * size_of::<Tally>()
            + self.0.iter().map(|tally| tally.window.heap_bytes() + tally.trail.heap_bytes()).sum::<usize>()
    }

    fn is_suspect(&self) -> bool {
        self.0.iter().any(|tally| tally.is_suspect)
    }
}

impl Kept for Samples {
    fn heap_bytes(&self) -> usize {
        self.heap_bytes()
    }

    /// Healthy resyncs come near their budget in great numbers, and have no changes to show.
    fn is_suspect(&self) -> bool {
        self.has_fields()
    }
}

impl Kept for Profile {
    fn heap_bytes(&self) -> usize {
        self.writers.iter().map(|writer| writer.heap_bytes()).sum()
    }
}

impl Kept for Workloads {
    fn heap_bytes(&self) -> usize {
        self.0.iter().map(|workload| size_of::<Workload>() + workload.bytes).sum()
    }
}

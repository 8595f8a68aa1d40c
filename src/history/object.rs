//! What is remembered of one object.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{
    act::Author,
    attempts::{Attempt, Attempts, Fate, Witness},
    catalog::Catalog,
    children::{self, Child, Children},
    events::EventCounts,
    fields::Fields,
    life::{Life, Presence},
};
use crate::{
    json::Document,
    key::{ObjectKey, ResourceKey, UidKey, UserKey},
    store::Kept,
    time::Time,
    write::{Body, HoldsWriters, ManagedBy, ObjectRef, UNKNOWN_USER, Writer},
};

const MAX_KINDS_OF_CHILDREN: usize = 16;
/// Larger labels are not remembered.
const MAX_LABEL_BYTES: usize = 4096;

/// An attempt whose fate has become known.
pub struct Settled<C> {
    pub writer: Arc<Writer>,
    pub charges: C,
    pub fate: Fate,
}

/// Whose an object is.
#[derive(Clone, Default)]
pub struct Ownership {
    pub managed_by: Option<Arc<[ManagedBy]>>,
    /// If they were asked to be kept.
    pub labels: Option<Arc<Document>>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct ObjectHistory<A, C> {
    pub uid: Option<UidKey>,
    /// The newest resourceVersion, and when it was first seen.
    pub version: (u64, Time),
    pub life: Life,
    /// The object itself has been seen, and not only references to it. A new leader learns it anew.
    #[serde(skip)]
    pub is_known: bool,
    pub fields: Fields,
    pub attempts: Attempts<C>,
    /// When something outside status last changed, and who changed it.
    pub changed: (Time, UserKey),
    /// When something outside status and metadata last changed.
    pub content_changed: Time,
    /// When its content last had news that nothing prompted, and from whom.
    pub input: (Time, UserKey),
    /// When it was last written without a real change.
    pub idled: Time,
    pub creator: Option<UserKey>,
    /// What it follows, apart from its owner: the mounted object whose change last rolled it, or its scale target.
    pub source: Option<ObjectKey>,
    /// When its change last rolled a workload.
    pub rolled: Time,
    /// Its owner's history or, without one, its family's: until it has shown progress or gone, it only piles up there.
    pub piles_on: Option<ObjectKey>,
    pub owner: Option<Box<ObjectRef>>,
    /// Its place among its owner's children, if its creation was seen.
    pub child: Option<Child>,
    pub wanted_pods: Option<u32>,
    children: Vec<(ResourceKey, Children)>,
    /// A Scale has no labels.
    #[serde(skip)]
    pub labels: Option<Arc<Document>>,
    #[serde(skip)]
    pub managed_by: Option<Arc<[ManagedBy]>>,
    pub event_counts: EventCounts,
    pub attachment: A,
}

impl<A: Default, C: Default> ObjectHistory<A, C> {
    /// Another object has the name now. `inherit` says what it keeps of the attachment.
    pub fn start_anew(&mut self, uid: Option<UidKey>, inherit: fn(&mut A)) {
        let Self { mut life, mut attachment, .. } = std::mem::take(self);
        life.on_replaced();
        inherit(&mut attachment);
        *self = Self { uid, life, attachment, ..Self::default() };
    }

    pub fn owner_key(&self) -> Option<ObjectKey> {
        self.owner.as_deref().map(ObjectRef::key)
    }

    /// The next object up the chain of causes.
    pub fn upstream(&self) -> Option<ObjectKey> {
        self.source.or_else(|| self.owner_key())
    }

    pub fn ownership(&self) -> Ownership {
        Ownership { managed_by: self.managed_by.clone(), labels: self.labels.clone() }
    }

    pub fn input_for(&self, user: UserKey) -> Option<Time> {
        Some(self.input.0).filter(|_| self.input.1 != user && self.input != Default::default())
    }

    pub fn younger_siblings(&self, resource: ResourceKey, child: Child) -> u32 {
        self.children
            .iter()
            .find(|(known, _)| *known == resource)
            .map_or(0, |(_, children)| children.younger_than(child))
    }

    pub fn author(&self, user: UserKey) -> Author {
        if self.creator.is_some_and(|creator| creator != user) && user != UserKey::of(UNKNOWN_USER) {
            Author::Outsider
        } else {
            Author::Creator
        }
    }

    pub fn children(&mut self, resource: ResourceKey, now: Time) -> &mut Children {
        let position = self.children.iter().position(|(known, _)| *known == resource).unwrap_or_else(|| {
            self.children.truncate(MAX_KINDS_OF_CHILDREN - 1);
            self.children.reserve_exact(1);
            self.children.push((resource, Children::new(now)));
            self.children.len() - 1
        });
        &mut self.children[position].1
    }

    /// Remembers what a Scale or an eviction will not carry: the owner and the wanted count.
    pub fn learn(&mut self, body: &Body<'_>, namespace: &str, catalog: &Catalog) {
        self.is_known = true;
        let owner = body.metadata.owner();
        if owner.map(|owner| owner.string("name")).as_deref() != self.owner.as_ref().map(|owner| owner.name.as_str()) {
            self.owner = owner.map(|owner| Box::new(catalog.referenced(owner, namespace)));
        }
        if let Some(target) = body.scale_target() {
            self.source = Some(catalog.referenced(target, namespace).key());
        }
        self.wanted_pods = children::wanted_pods(body.value);
        self.children.iter_mut().for_each(|(_, children)| children.on_owner_seen(body.value));
    }

    pub fn learn_labels(&mut self, body: &Body<'_>) {
        let labels = body.metadata.labels.filter(|labels| labels.raw().len() <= MAX_LABEL_BYTES);
        if labels.map(|labels| labels.raw()) != self.labels.as_ref().map(|labels| labels.root().raw()) {
            self.labels = labels.and_then(|labels| Document::parse(labels.raw().to_owned()).ok()).map(Arc::new);
        }
    }

    pub fn settle(&mut self, witness: &Witness<'_>, mut on_settled: impl FnMut(&mut A, Settled<C>)) {
        let mut attempts = std::mem::take(&mut self.attempts);
        attempts.settle(witness, |attempt, fate| self.conclude(attempt, fate, &mut on_settled));
        self.attempts = attempts;
    }

    pub fn conclude(&mut self, attempt: Attempt<C>, fate: Fate, mut on_settled: impl FnMut(&mut A, Settled<C>)) {
        let Attempt { writer, steps, charges, .. } = attempt;
        if fate == Fate::Landed {
            steps.into_iter().for_each(|step| self.fields.land(step, &writer));
        }
        on_settled(&mut self.attachment, Settled { writer, charges, fate });
    }
}

impl<A: Kept, C: Default + Send + 'static> Kept for ObjectHistory<A, C> {
    fn heap_bytes(&self) -> usize {
        self.fields.heap_bytes()
            + self.attachment.heap_bytes()
            + self.attempts.heap_bytes()
            + self.owner.as_ref().map_or(0, |owner| size_of::<ObjectRef>() + owner.heap_bytes())
            + self.children.iter().map(|(_, children)| children.heap_bytes()).sum::<usize>()
            + self
                .managed_by
                .as_ref()
                .map_or(0, |all| all.iter().map(|it| size_of::<ManagedBy>() + it.namespace.len() + it.name.len()).sum())
            + self.event_counts.heap_bytes()
            + self.labels.as_ref().map_or(0, |labels| size_of::<Document>() + labels.heap_bytes())
    }

    fn is_suspect(&self) -> bool {
        self.attachment.is_suspect()
    }

    fn is_awaited(&self) -> bool {
        self.life.presence == Presence::Present && self.child.is_some_and(|child| child.is_replacement(child.born))
    }
}

impl<A: HoldsWriters, C> HoldsWriters for ObjectHistory<A, C> {
    fn for_each_writer(&mut self, visit: &mut dyn FnMut(&mut Arc<Writer>)) {
        let parts: [&mut dyn HoldsWriters; 4] =
            [&mut self.life, &mut self.fields, &mut self.attempts, &mut self.attachment];
        parts.into_iter().for_each(|part| part.for_each_writer(visit));
    }
}

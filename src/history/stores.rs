//! Keeps the histories, lends out that of the written object, and brings it up to date.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::{
    act::{Act, Author, Removal},
    attempts::Witness,
    catalog::Catalog,
    idle::IdleWrites,
    life::Presence,
    object::{ObjectHistory, Ownership, Settled},
    passes::Passes,
    past::{Past, TakenHistory},
    profile::Profile,
    workloads::{Workload, Workloads},
};
use crate::{
    change::{Diff, Locator},
    json::Value,
    key::{NamespaceKey, ObjectKey, ResourceKey, UidKey, UserKey},
    store::{Kept, Parcel, Size, Store, Worth},
    time::{Span, Time},
    write::{
        Body, Event, HoldsWriters, ObjectRef, Observed, Operation, Outcome, TellingGroups, Write, Writer, WriterBytes,
    },
};

/// A lower resourceVersion later than this is not a stale attempt, but a restored etcd.
const STALE_WITHIN: Span = Span::seconds(30);
/// A rollout removes pods for this long after the change that began it.
const ROLLOUT: Span = Span::minutes(10);
const MAX_GENERATIONS: usize = 5;

/// An object's owners, the nearest first.
pub type Ancestors = SmallVec<[ObjectKey; 3]>;

/// What is known of one object, or of the Events about it, on its way to the next leader.
#[derive(Serialize, Deserialize)]
pub struct Bequest<A, C> {
    is_of_events: bool,
    parcel: Parcel<ObjectHistory<A, C>>,
}

pub struct History<A, C> {
    pub catalog: Catalog,
    /// Whether to remember labels, for writes that carry none.
    pub keeps_labels: bool,
    pub(super) objects: Store<ObjectKey, ObjectHistory<A, C>>,
    /// By the object that the Events are about. Apart from the objects, so that a flood of Events pushes none out.
    events: Store<ObjectKey, ObjectHistory<A, C>>,
    users: Store<UserKey, Profile>,
    pub(super) workloads: Store<NamespaceKey, Workloads>,
    idle_writes: IdleWrites,
    writer_bytes: WriterBytes,
    pub(super) passes: Passes,
    pub(super) inherit: fn(&mut A),
}

impl<A: Kept, C: Default + Send + 'static> History<A, C> {
    /// `inherit` cuts an attachment down to what a new object of the same name keeps.
    pub fn new(bytes: u64, inherit: fn(&mut A)) -> Self {
        let share = |parts: u64| bytes * parts / 87;
        Self {
            catalog: Catalog::default(),
            keeps_labels: false,
            objects: Store::new(share(63)),
            idle_writes: IdleWrites::new(share(7)),
            writer_bytes: WriterBytes::default(),
            events: Store::new(share(9)),
            users: Store::new(share(4)),
            workloads: Store::new(share(4)),
            passes: Passes::new(),
            inherit,
        }
    }

    pub fn size(&self) -> Size {
        self.objects.size()
            + self.events.size()
            + self.users.size()
            + self.workloads.size()
            + Size { bytes: self.idle_writes.bytes(), ..Size::default() }
    }

    /// By what factor it is too small, if it has lately been.
    pub fn shortfall(&self) -> Option<f64> {
        self.objects.shortfall()
    }

    /// About how long ago this user made the same idle write. `None` for long ago, and within one burst.
    pub fn pause_before_idle(&mut self, Observed { object, user, write, now, .. }: &Observed<'_>) -> Option<Span> {
        let key = object.0 ^ user.0.rotate_left(write.subresource.len() as u32 + 1);
        let noted = self.idle_writes.note(key, *now);
        noted.shortfall.into_iter().for_each(|factor| self.objects.on_loss(factor));
        noted.pause
    }

    /// Removes one object's history, for the next leader.
    pub fn give(&mut self) -> Option<Bequest<A, C>> {
        let of_object = self.objects.give().map(|parcel| Bequest { is_of_events: false, parcel });
        of_object.or_else(|| self.events.give().map(|parcel| Bequest { is_of_events: true, parcel }))
    }

    pub fn receive(&mut self, Bequest { is_of_events, parcel }: Bequest<A, C>) {
        if is_of_events { self.events.receive(parcel) } else { self.objects.receive(parcel) }
    }

    pub fn writer_bytes(&self) -> &WriterBytes {
        &self.writer_bytes
    }

    pub fn identify(&mut self, write: &Write<'_>, groups: &TellingGroups, now: Time) -> Arc<Writer> {
        self.objects.advance(now, self.writer_bytes.total());
        self.catalog.learn(write);
        let mut profile = self.users.take(UserKey::of(&write.user));
        let writer = profile.identify(write, groups, &self.writer_bytes);
        self.users.put(profile);
        writer
    }

    /// The change that a write through `/scale` makes to its parent.
    pub fn diff_of_scale<'a>(&mut self, write: &Write<'a>) -> Option<Diff<'a>> {
        let (old, new) = write.old.as_ref().zip(write.new.as_ref()).filter(|_| write.is_scale())?;
        Some(Diff::of_scale(old.value, new.value, &self.catalog.replicas_path(&write.group, &write.resource)))
    }

    /// Takes out the object's past, and brings it up to date with the old object. That settles earlier attempts.
    ///
    /// `None` for a write that counts for nothing, such as an attempt on an outdated version, which will be retried.
    pub fn recall(
        &mut self,
        observed: &Observed<'_>,
        diff: Option<&Diff<'_>>,
        on_settled: impl FnMut(&mut A, Settled<C>),
    ) -> Option<Past<A, C>> {
        let write = observed.write;
        if write.is_event() {
            let is_stored = matches!(write.outcome, Outcome::Attempted | Outcome::Succeeded);
            let event = write.event().filter(|_| is_stored && write.operation != Operation::Delete)?;
            let object = self.events.take(self.subject_of(&event).key());
            return Some(Past { object, owner: None, presence: Presence::Present, worth: Worth::Usual });
        }
        let mut object = self.objects.take(observed.object);
        let is_logged_update = !observed.is_attempt() && write.operation == Operation::Update;
        if let Some(stored) = write.old.as_ref().or(write.new.as_ref().filter(|_| is_logged_update)) {
            let (uid, version) = (UidKey::of(&stored.metadata.uid), stored.metadata.version);
            let (newest, since) = object.version;
            let is_stale =
                object.uid == Some(uid) && (1..newest).contains(&version) && observed.now - since < STALE_WITHIN;
            if !is_stale {
                self.catch_up(observed, &mut object, (stored, uid), diff, on_settled);
            } else if write.operation == Operation::Update && write.outcome != Outcome::Conflict {
                self.objects.put(object);
                return None;
            }
        }
        Some(Past { presence: object.life.presence, object, owner: None, worth: Worth::Usual })
    }

    pub fn put_back(&mut self, observed: &Observed<'_>, Past { object, owner, worth, .. }: Past<A, C>) {
        let write = observed.write;
        if write.is_event() {
            return self.events.put(object);
        }
        if write.operation == Operation::Delete && object.life.presence != Presence::Present && !write.is("", "pods") {
            self.workloads.peek(NamespaceKey::of(&write.namespace), |workloads| workloads.forget(observed.object));
        }
        if let Some(owner) = owner {
            self.objects.put(owner);
        }
        self.objects.put_as(object, worth);
    }

    /// Gives any object's owners and sources, also while `past` is out of the store.
    pub fn ancestry<'a>(&'a self, past: &Past<A, C>) -> impl Fn(ObjectKey) -> Ancestors + use<'a, A, C> {
        let link = |taken: &TakenHistory<A, C>| Some((taken.key(), taken.upstream()?));
        let taken = [link(&past.object), past.owner.as_ref().and_then(link)];
        let owner_of = move |key: &ObjectKey| match taken.iter().flatten().find(|(child, _)| child == key) {
            Some((_, owner)) => Some(*owner),
            None => self.objects.peek(*key, |object| object.upstream())?,
        };
        move |key| std::iter::successors(owner_of(&key), owner_of).take(MAX_GENERATIONS).collect()
    }

    /// Gives whose any object is, also while `past` is out of the store.
    pub fn ownership<'a>(&'a self, past: &Past<A, C>) -> impl Fn(ObjectKey) -> Ownership + use<'a, A, C> {
        let taken = [Some(&past.object), past.owner.as_ref()]
            .map(|taken| taken.filter(|it| it.is_known).map(|it| (it.key(), it.ownership())));
        move |key| match taken.iter().flatten().find(|(own, _)| *own == key) {
            Some((_, ownership)) => ownership.clone(),
            None => self.objects.peek(key, |object| object.ownership()).unwrap_or_default(),
        }
    }

    /// If the write is a pod's removal in a rollout, gives the attachment of each owner whose change may have begun that,
    /// with the time of the change.
    pub fn for_each_rollout(
        &self,
        observed: &Observed<'_>,
        act: &Act<'_>,
        past: &mut Past<A, C>,
        mut found: impl FnMut(&mut A, Time),
    ) {
        let Act::Removal(Removal { is_first: true, author: Author::Creator, .. }) = act else { return };
        if !observed.write.is("", "pods") || observed.write.operation != Operation::Delete {
            return;
        }
        let ancestry = self.ancestry(past);
        let Some(owner) = &mut past.owner else { return };
        let mut check = |owner: &mut ObjectHistory<A, C>| {
            if observed.now - owner.content_changed <= ROLLOUT {
                found(&mut owner.attachment, owner.content_changed);
            }
        };
        check(owner);
        for ancestor in ancestry(owner.key()) {
            self.objects.peek(ancestor, &mut check);
        }
    }

    fn catch_up(
        &mut self,
        observed: &Observed<'_>,
        object: &mut ObjectHistory<A, C>,
        (stored, uid): (&Body<'_>, UidKey),
        diff: Option<&Diff<'_>>,
        on_settled: impl FnMut(&mut A, Settled<C>),
    ) {
        let (write, now) = (observed.write, observed.now);
        if !object.attempts.is_empty() {
            let replicas =
                write.is_scale().then(|| Locator::of_keys(&self.catalog.replicas_path(&write.group, &write.resource)));
            let changes = diff.map_or(&[][..], |diff| &diff.changes);
            let witness = Witness { stored, uid, is_same_object: object.uid == Some(uid), replicas, changes };
            object.settle(&witness, on_settled);
        }
        if *object.uid.get_or_insert(uid) != uid {
            object.start_anew(Some(uid), self.inherit);
        }
        if stored.metadata.version != object.version.0 {
            object.version = (stored.metadata.version, now);
        }
        if write.carries_object() {
            object.life.presence = if stored.metadata.deleting { Presence::Terminating } else { Presence::Present };
            if stored.metadata.deleting {
                object.life.on_deletion_continued(now);
            }
            self.learn(observed, object, write.new.as_ref().unwrap_or(stored));
        }
        // What has no owner shows that it is being dealt with by any further write.
        let has_moved_on =
            object.owner.is_none() || write.body().is_some_and(|body| object.piles_on.is_some() && body.has_finished());
        if let Some(pile) = object.piles_on.take_if(|_| has_moved_on) {
            let resource = ResourceKey::of(&write.group, &write.resource);
            self.objects.peek(pile, |pile| pile.children(resource, now).on_progress());
        }
    }

    pub(super) fn learn(&mut self, observed: &Observed<'_>, object: &mut ObjectHistory<A, C>, body: &Body<'_>) {
        let (write, is_first_sight) = (observed.write, !object.is_known);
        object.learn(body, &write.namespace, &self.catalog);
        let is_as_before = |old: &Body<'_>| {
            let same = |a: Option<Value<'_>>, b: Option<Value<'_>>| a.map(Value::raw) == b.map(Value::raw);
            same(old.metadata.labels, body.metadata.labels) && same(old.metadata.annotations, body.metadata.annotations)
        };
        if is_first_sight || !write.old.as_ref().is_some_and(is_as_before) {
            object.managed_by = Some(body.managed_by(&observed.writer)).filter(|all| !all.is_empty()).map(Into::into);
        }
        if self.keeps_labels {
            object.learn_labels(body);
        }
        // A Deployment's ReplicaSets share its selector by design.
        if is_first_sight
            && !(write.is("apps", "replicasets") && object.owner.is_some())
            && let Some(workload) = Workload::of(observed.object, body, || self.catalog.written(write).to_string())
        {
            let mut workloads = self.workloads.take(NamespaceKey::of(&write.namespace));
            workloads.remember(workload);
            self.workloads.put(workloads);
        }
    }

    pub(super) fn subject_of(&self, event: &Event<'_>) -> ObjectRef {
        self.catalog.referenced(event.about, &event.about.string("namespace"))
    }
}

impl<A: HoldsWriters, C> HoldsWriters for Bequest<A, C> {
    fn for_each_writer(&mut self, visit: &mut dyn FnMut(&mut Arc<Writer>)) {
        self.parcel.value.for_each_writer(visit);
    }
}

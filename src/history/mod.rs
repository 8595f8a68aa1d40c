//! What is remembered of objects and writers, and which attempts landed. It holds no objects, only hashes and counts.
//!
//! For each write the [`History`] lends out its object's [`Past`], says what [`Act`] the write is in that light, and takes
//! the past back. An attempt is a write that was allowed; it has landed once a later write shows that it was stored.
//!
//! Later stages keep an attachment `A` with each object and charges `C` with each attempt, so that a write costs one
//! lookup. The history never looks inside either.

mod act;
mod attempts;
mod catalog;
mod children;
mod events;
mod fields;
mod life;
mod object;
mod past;
mod profile;
mod workloads;

use std::sync::Arc;

pub use act::{Act, Author, Creation, Recurrence, Removal, Siblings, Timing, Trigger, Update};
pub use attempts::Fate;
pub use catalog::Catalog;
pub use fields::{Move, Novelty};
pub use life::{Origin, Presence};
pub use object::Settled;
pub use past::Past;
use smallvec::SmallVec;

use self::{
    act::{Moves, Replacement},
    attempts::Witness,
    object::ObjectHistory,
    past::TakenHistory,
    profile::Profile,
    workloads::{Workload, Workloads},
};
use crate::{
    change::{Diff, Locator, Section},
    key::{NamespaceKey, ObjectKey, ResourceKey, UidKey, UserKey},
    software::Role,
    store::{Kept, Size, Store},
    text::hash_of,
    time::{Span, Time},
    write::{Body, Event, ObjectRef, Observed, Operation, Outcome, Write, Writer, labels_of},
};

/// A lower resourceVersion later than this is not a stale attempt, but a restored etcd.
const STALE_WITHIN: Span = Span::seconds(30);
/// How soon after a change a write must come to be taken for a reaction.
const REACTION_TIME: Span = Span::seconds(10);
/// A controller with a stale cache makes a few children to the old plan, and then replaces them.
const STALE_CACHE: Span = Span::seconds(30);
/// A rollout removes pods for this long after the change that began it.
const ROLLOUT: Span = Span::minutes(10);
const MAX_GENERATIONS: usize = 5;

/// An object's owners, the nearest first.
pub type Ancestors = SmallVec<[ObjectKey; 3]>;

pub struct History<A, C> {
    pub catalog: Catalog,
    /// Whether to remember labels, for writes that carry none.
    pub keeps_labels: bool,
    objects: Store<ObjectKey, ObjectHistory<A, C>>,
    /// By the object that the Events are about. Apart from the objects, so that a flood of Events pushes none out.
    events: Store<ObjectKey, ObjectHistory<A, C>>,
    users: Store<UserKey, Profile>,
    workloads: Store<NamespaceKey, Workloads>,
    inherit: fn(&mut A),
}

impl<A: Kept, C: Default + Send + 'static> History<A, C> {
    /// `inherit` cuts an attachment down to what a new object of the same name keeps.
    pub fn new(bytes: u64, inherit: fn(&mut A)) -> Self {
        let share = |parts: u64| bytes * parts / 87;
        Self {
            catalog: Catalog::default(),
            keeps_labels: false,
            objects: Store::new(share(68)),
            events: Store::new(share(10)),
            users: Store::new(share(5)),
            workloads: Store::new(share(4)),
            inherit,
        }
    }

    pub fn size(&self) -> Size {
        self.objects.size() + self.events.size() + self.users.size() + self.workloads.size()
    }

    pub fn identify(&mut self, write: &Write<'_>) -> Arc<Writer> {
        self.catalog.learn(write);
        let mut profile = self.users.take(UserKey::of(&write.user));
        let writer = profile.identify(write);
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
            return Some(Past { object, owner: None, presence: Presence::Present });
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
        Some(Past { presence: object.life.presence, object, owner: None })
    }

    /// Says what the write does. `None` for an Event whose count has not risen.
    pub fn interpret<'a>(
        &mut self,
        observed: &Observed<'a>,
        past: &mut Past<A, C>,
        diff: Option<Diff<'a>>,
    ) -> Option<Act<'a>> {
        let write = observed.write;
        if write.is_event() {
            return self.recurrence(write, past).map(Act::Event);
        }
        Some(match (write.operation, diff) {
            _ if write.outcome == Outcome::Conflict => Act::Conflict,
            (Operation::Update, Some(diff)) => Act::Update(self.update(observed, &past.object, diff)),
            (Operation::Update, None) if write.new.is_none() => Act::BodilessUpdate,
            (Operation::Update, None) => Act::Other,
            (Operation::Create, _) if write.subresource.is_empty() => self.creation(observed, past),
            (Operation::Create | Operation::Delete, _) => self.removal(observed, past),
        })
    }

    pub fn put_back(&mut self, observed: &Observed<'_>, Past { object, owner, .. }: Past<A, C>) {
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
        self.objects.put(object);
    }

    /// Gives any object's owners, also while `past` is out of the store.
    pub fn ancestry<'a>(&'a self, past: &Past<A, C>) -> impl Fn(ObjectKey) -> Ancestors + use<'a, A, C> {
        let link = |taken: &TakenHistory<A, C>| Some((taken.key(), taken.owner_key()?));
        let taken = [link(&past.object), past.owner.as_ref().and_then(link)];
        let owner_of = move |key: &ObjectKey| match taken.iter().flatten().find(|(child, _)| child == key) {
            Some((_, owner)) => Some(*owner),
            None => self.objects.peek(*key, |object| object.owner_key())?,
        };
        move |key| std::iter::successors(owner_of(&key), owner_of).take(MAX_GENERATIONS).collect()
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
    }

    fn learn(&mut self, observed: &Observed<'_>, object: &mut ObjectHistory<A, C>, body: &Body<'_>) {
        let (write, is_first_sight) = (observed.write, !object.is_known);
        object.learn(body, &write.namespace, &self.catalog);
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

    fn update<'a>(&self, observed: &Observed<'_>, object: &ObjectHistory<A, C>, diff: Diff<'a>) -> Update<'a> {
        let (write, now) = (observed.write, observed.now);
        let [base, next] = [&write.old, &write.new].map(|body| body.as_ref().map_or(0, |body| body.metadata.version));
        let timing = match (observed.is_attempt() && !diff.changes.is_empty(), object.attempts.has_one_on(base)) {
            (false, _) => Timing::Certain,
            (true, false) => Timing::FirstAttempt,
            (true, true) => Timing::RivalAttempt,
        };
        let is_beyond_status = diff.changes.first().is_some_and(|change| change.section != Section::Status);
        let (changed, changer) = object.changed;
        Update {
            moves: Moves::of(&diff.changes, &object.fields, &observed.writer),
            timing,
            author: object.author(observed.user),
            trigger: if is_beyond_status { self.trigger_of_update(observed, object) } else { Trigger::Unknown },
            follows: (changer != observed.user && now - changed <= REACTION_TIME).then_some(changed),
            is_stored: !diff.is_empty()
                || if observed.is_attempt() { write.moves_managed_fields() } else { next != base },
            diff,
        }
    }

    fn trigger_of_update(&self, observed: &Observed<'_>, object: &ObjectHistory<A, C>) -> Trigger {
        let Some(owner) = object.owner_key() else { return Trigger::Unknown };
        let is_built_in = observed.writer.is(Role::Controller);
        let has_just_changed =
            |owner: &mut ObjectHistory<A, C>| observed.now - owner.content_changed <= REACTION_TIME * 3;
        if is_built_in || self.objects.peek(owner, has_just_changed) == Some(true) {
            Trigger::Owner
        } else {
            Trigger::Unknown
        }
    }

    fn creation(&mut self, observed: &Observed<'_>, past: &mut Past<A, C>) -> Act<'static> {
        let (write, now, object) = (observed.write, observed.now, &mut past.object);
        if write.outcome == Outcome::AlreadyExists || (observed.is_attempt() && past.presence == Presence::Present) {
            return Act::CreationOfExisting;
        }
        let (had_owner, deleter) = (object.owner.is_some(), object.life.deleter(&observed.writer, now));
        object.start_anew(write.new.as_ref().map(|new| UidKey::of(&new.metadata.uid)), self.inherit);
        object.creator = Some(observed.user);
        if let Some(new) = &write.new {
            self.learn(observed, object, new);
        }
        // A controller's pods keep their names by design, and a log without bodies shows no owner.
        let is_managed_pod =
            write.is("", "pods") && (had_owner || object.owner.is_some() || observed.writer.is(Role::Platform));
        let deleter = deleter.filter(|_| !is_managed_pod);
        object.life.origin = if deleter.is_some() { Origin::Recreated } else { Origin::New };

        past.owner = object.owner.as_deref().map(|owner| self.take_owner(owner));
        let siblings = object.owner.clone().zip(past.owner.as_mut()).map(|(owner, history)| Siblings {
            owner,
            census: history.children(ResourceKey::of(&write.group, &write.resource), now).on_attempt(),
            wanted: history.wanted_pods.filter(|_| write.is("", "pods")),
        });
        let timing = if deleter.is_some() && observed.is_attempt() { Timing::FirstAttempt } else { Timing::Certain };
        Act::Creation(Creation { deleter, timing, siblings })
    }

    fn removal(&mut self, observed: &Observed<'_>, past: &mut Past<A, C>) -> Act<'static> {
        if past.object.life.is_removal_counted {
            past.object.life.on_deletion_continued(observed.now);
            return Act::Other;
        }
        past.owner = past.object.owner.as_deref().map(|owner| self.take_owner(owner));
        let author = past.object.author(observed.user);
        Act::Removal(Removal {
            origin: past.object.life.origin,
            is_first: !(observed.is_attempt() && past.presence == Presence::Terminating),
            author,
            replacement: self.replacement(observed, past, author),
        })
    }

    fn replacement(&self, observed: &Observed<'_>, past: &Past<A, C>, author: Author) -> Option<Replacement> {
        let (write, child, owner) = (observed.write, past.object.child?, past.owner.as_ref()?);
        let generation = child.generation(observed.now);
        if generation == 0 || owner.life.presence == Presence::Terminating {
            return None;
        }
        let was_changed = owner.content_changed + STALE_CACHE > child.born;
        let is_unwatched = !owner.is_known && observed.writer.is(Role::Platform);
        let is_passed_on = author == Author::Creator && (was_changed || is_unwatched);
        let overlap = if write.is("", "pods") && !is_passed_on {
            let labels = write.old.as_ref().map(|old| labels_of(old.metadata.labels));
            let family = self.ancestry(past)(observed.object);
            let overlapping = |workloads: &mut Workloads| workloads.overlapping(&family, labels.as_ref());
            self.workloads.peek(NamespaceKey::of(&write.namespace), overlapping).flatten()
        } else {
            None
        };
        let trigger = if is_passed_on { Trigger::Owner } else { Trigger::Unknown };
        Some(Replacement { owner: past.object.owner.clone()?, generation, trigger, overlap })
    }

    fn recurrence<'a>(&self, write: &Write<'a>, past: &mut Past<A, C>) -> Option<Recurrence<'a>> {
        let (event, new) = write.event().zip(write.new.as_ref())?;
        let old_count = write.old.as_ref().and_then(|old| Event::of(old.value)).map(|old| old.count);
        let identity = UidKey(hash_of([&*write.name, &new.metadata.uid]));
        let times = past.object.event_counts.advance(identity, old_count, event.count);
        (times > 0).then(|| Recurrence { about: self.subject_of(&event), event, times })
    }

    fn subject_of(&self, event: &Event<'_>) -> ObjectRef {
        self.catalog.referenced(event.about, &event.about.string("namespace"))
    }

    /// An owner that was recreated while its own kind went unwatched has new children.
    fn take_owner(&self, owner: &ObjectRef) -> TakenHistory<A, C> {
        let (mut history, uid) = (self.objects.take(owner.key()), Some(UidKey::of(&owner.uid)));
        if !history.is_known && history.uid != uid {
            history.start_anew(uid, self.inherit);
        }
        history
    }
}

//! Says what a write does, in the light of its object's past.

use super::{
    act::{Act, Author, Creation, Moves, PROMPT, Recurrence, Removal, Replacement, Siblings, Timing, Trigger, Update},
    life::{Origin, Presence},
    object::ObjectHistory,
    past::{Past, TakenHistory},
    stores::History,
    workloads::Workloads,
};
use crate::{
    change::{Change, Diff, Section},
    key::{NamespaceKey, ObjectKey, ResourceKey, UidKey},
    software::Role,
    store::Kept,
    text::hash_of,
    time::{Span, Time},
    write::{Body, Event, ObjectRef, Observed, Operation, Outcome, Write, labels_of},
};

/// How soon after a change a write must come to be taken for a reaction.
const REACTION_TIME: Span = Span::seconds(10);
/// A controller with a stale cache makes a few children to the old plan, and then replaces them.
const STALE_CACHE: Span = Span::seconds(30);

impl<A: Kept, C: Default + Send + 'static> History<A, C> {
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
            (Operation::Update, Some(diff)) => Act::Update(self.update(observed, &mut past.object, diff)),
            (Operation::Update, None) if write.new.is_none() => Act::BodilessUpdate,
            (Operation::Update, None) => {
                // A watch's first sight of an object is a change, and may be the one that begins a rollout.
                if observed.writer.is_unknown() {
                    past.object.content_changed = observed.now;
                }
                Act::Other
            }
            (Operation::Create, _) if write.subresource.is_empty() => self.creation(observed, past),
            (Operation::Create | Operation::Delete, _) => self.removal(observed, past),
        })
    }

    fn update<'a>(&mut self, observed: &Observed<'_>, object: &mut ObjectHistory<A, C>, diff: Diff<'a>) -> Update<'a> {
        let (write, now) = (observed.write, observed.now);
        let [base, next] = [&write.old, &write.new].map(|body| body.as_ref().map_or(0, |body| body.metadata.version));
        let timing = match (observed.is_attempt() && !diff.changes.is_empty(), object.attempts.has_one_on(base)) {
            (false, _) => Timing::Certain,
            (true, false) => Timing::FirstAttempt,
            (true, true) => Timing::RivalAttempt,
        };
        let is_beyond_status = diff.changes.first().is_some_and(|change| change.section != Section::Status);
        let (changed, changer) = object.changed;
        let is_reload = diff.changes.iter().any(Change::is_in_template) && self.follows_mount(observed, object, &diff);
        let trigger = match (is_reload, is_beyond_status) {
            (true, _) => Trigger::Owner,
            (false, true) => self.trigger_of_update(observed, object),
            (false, false) => Trigger::Unknown,
        };
        let update = Update {
            moves: Moves::of(&diff.changes, &object.fields, observed),
            input: object.input_for(observed.user),
            is_in_pass: !diff.changes.is_empty() && self.passes.has_worked_around(observed, now),
            since_idle: now - object.idled,
            is_owned: object.owner.is_some(),
            rolls_workload: object.rolled >= object.content_changed && object.rolled != Time::default(),
            timing,
            author: object.author(observed.user),
            trigger,
            follows: (changer != observed.user && now - changed <= REACTION_TIME).then_some(changed),
            is_stored: !diff.is_empty()
                || if observed.is_attempt() { write.moves_managed_fields() } else { next != base },
            diff,
        };
        if update.is_idle() {
            object.idled = now;
        }
        if update.has_news(&observed.writer) {
            self.passes.on_news(observed);
        }
        update
    }

    /// Whether a change of the pod template only passes on that of a mounted Secret or ConfigMap, as a reloader's does.
    fn follows_mount(&self, observed: &Observed<'_>, object: &mut ObjectHistory<A, C>, diff: &Diff<'_>) -> bool {
        let (write, now) = (observed.write, observed.now);
        let is_stamp = |change: &Change<'_>| change.path.contains(".annotations") || change.path.contains(".env[");
        let is_stamped = diff.changes.iter().filter(|change| change.is_in_template()).all(is_stamp);
        let mounts = write.new.iter().filter(|_| is_stamped).flat_map(Body::mounts);
        let has_just_changed = |mounted: &mut ObjectHistory<A, C>| {
            let has_changed = now - mounted.content_changed <= PROMPT;
            mounted.rolled = if has_changed { now } else { mounted.rolled };
            has_changed
        };
        let mut keys = mounts.map(|(resource, name)| ObjectKey::of("", resource, &write.namespace, &name));
        object.source = keys.find(|key| self.objects.peek(*key, has_just_changed) == Some(true));
        object.source.is_some()
    }

    fn trigger_of_update(&self, observed: &Observed<'_>, object: &ObjectHistory<A, C>) -> Trigger {
        let Some(owner) = object.owner_key() else { return Trigger::Unknown };
        let is_built_in = observed.writer.is(Role::Controller);
        let has_just_changed = |owner: &mut ObjectHistory<A, C>| observed.now - owner.content_changed <= PROMPT;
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
        let (had_owner, deletion) = (object.owner.is_some(), object.life.undone_by(&observed.writer, now));
        object.start_anew(write.new.as_ref().map(|new| UidKey::of(&new.metadata.uid)), self.inherit);
        object.creator = Some(observed.user);
        if let Some(new) = &write.new {
            self.learn(observed, object, new);
        }
        // A controller's pods keep their names by design, and a log without bodies shows no owner.
        let is_managed_pod =
            write.is("", "pods") && (had_owner || object.owner.is_some() || observed.writer.is(Role::Platform));
        let deletion = deletion.filter(|_| !is_managed_pod);
        object.life.origin = if deletion.is_some() { Origin::Recreated } else { Origin::New };

        let family = || {
            let prefix =
                write.new.as_ref().filter(|_| deletion.is_none() && !observed.writer.is_person())?.name_prefix()?;
            Some(Box::new(ObjectRef { name: prefix.into(), uid: "".into(), ..self.catalog.written(write) }.bounded()))
        };
        let (is_family, owner) = (object.owner.is_none(), object.owner.clone().or_else(family));
        past.owner =
            owner.as_deref().filter(|owner| owner.key() != observed.object).map(|owner| self.take_owner(owner));
        let siblings = owner.zip(past.owner.as_mut()).map(|(owner, history)| Siblings {
            owner,
            census: history.children(ResourceKey::of(&write.group, &write.resource), now).on_attempt(),
            wanted: history.wanted_pods.filter(|_| write.is("", "pods")),
            is_family,
        });
        let has_worked = |time| self.passes.has_worked_around(observed, time);
        Act::Creation(Creation {
            vacancy: deletion.as_ref().map_or(Span::ZERO, |deletion| now - deletion.at),
            is_rerun: deletion.as_ref().is_some_and(|it| it.had_finished && it.by.user == observed.writer.user),
            is_in_pass: deletion.as_ref().is_some_and(|it| has_worked(now) || it.born.is_some_and(has_worked)),
            timing: if deletion.is_some() && observed.is_attempt() { Timing::FirstAttempt } else { Timing::Certain },
            deleter: deletion.map(|deletion| deletion.by),
            siblings,
        })
    }

    fn removal(&mut self, observed: &Observed<'_>, past: &mut Past<A, C>) -> Act<'static> {
        if past.object.life.is_removal_counted {
            past.object.life.on_deletion_continued(observed.now);
            return Act::Other;
        }
        let family = past.object.piles_on.take();
        past.owner = past.object.owner.as_deref().map(|owner| self.take_owner(owner));
        past.owner = past.owner.take().or_else(|| Some(self.objects.take(family?)));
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
        if !child.is_replacement(observed.now) || owner.life.presence == Presence::Terminating {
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
        // An operator that restarts its few pods one after the other must not pass for a pool.
        let younger = owner.younger_siblings(ResourceKey::of(&write.group, &write.resource), child);
        let is_in_pool = author == Author::Creator && younger >= if write.is("", "pods") { 5 } else { 2 };
        let generation = child.generation(observed.now);
        Some(Replacement { owner: past.object.owner.clone()?, generation, is_in_pool, trigger, overlap })
    }

    fn recurrence<'a>(&self, write: &Write<'a>, past: &mut Past<A, C>) -> Option<Recurrence<'a>> {
        let (event, new) = write.event().zip(write.new.as_ref())?;
        let old_count = write.old.as_ref().and_then(|old| Event::of(old.value)).map(|old| old.count);
        let identity = UidKey(hash_of([&*write.name, &new.metadata.uid]));
        let times = past.object.event_counts.advance(identity, old_count, event.count);
        (times > 0).then(|| Recurrence { about: self.subject_of(&event), event, times })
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

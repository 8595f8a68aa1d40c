//! The history of the object in hand, taken out of its store while one write is judged.

use std::sync::Arc;

use super::{
    act::{Act, Creation, PROMPT, Removal, Timing, Update},
    attempts::{Attempt, Fate, Proof},
    life::{Origin, Presence},
    object::{ObjectHistory, Settled},
};
use crate::{
    change::{Diff, Section},
    json::Document,
    key::{FieldKey, ObjectKey, ResourceKey},
    store::{Taken, Worth},
    write::{Body, Observed},
};

pub(super) type TakenHistory<A, C> = Taken<ObjectKey, ObjectHistory<A, C>>;

pub struct Past<A, C> {
    /// The written object or, for an Event, the object that it is about.
    pub(super) object: TakenHistory<A, C>,
    /// Only for a creation or a removal.
    pub(super) owner: Option<TakenHistory<A, C>>,
    /// As it was before this write.
    pub presence: Presence,
    /// What this write says for keeping the history.
    pub worth: Worth,
}

impl<A: Default, C: Default> Past<A, C> {
    /// The object's labels, if they were asked to be kept.
    pub fn labels(&self) -> Option<Arc<Document>> {
        self.object.labels.clone()
    }

    /// What later stages keep with the object, or with its owner if `key` names that.
    pub fn attachment(&mut self, key: ObjectKey) -> &mut A {
        match &mut self.owner {
            Some(owner) if key != self.object.key() => &mut owner.attachment,
            _ => &mut self.object.attachment,
        }
    }

    /// Takes in a write that was not refused. `looping` is the field of its loop, if it is part of one.
    pub fn on_allowed(
        &mut self,
        observed: &Observed<'_>,
        act: Act<'_>,
        looping: Option<FieldKey>,
        charges: C,
        on_settled: impl FnMut(&mut A, Settled<C>),
    ) {
        let awaited = match act {
            Act::Update(update) => self.on_update(observed, &update, looping).map(|proof| (proof, update.moves.steps)),
            Act::Creation(creation) => self.on_creation(observed, &creation).map(|proof| (proof, Vec::new())),
            Act::Removal(removal) => return self.on_removal(observed, &removal),
            Act::BodilessUpdate | Act::Conflict | Act::CreationOfExisting | Act::Event(_) | Act::Other => None,
        };
        let Some((proof, steps)) = awaited else { return };
        let attempt = Attempt { proof, writer: observed.writer.clone(), steps, charges };
        if !observed.is_attempt() {
            self.object.conclude(attempt, Fate::Landed, on_settled);
        } else if let Some(dropped) = self.object.attempts.push(attempt) {
            self.object.conclude(dropped, Fate::Failed, on_settled);
        }
    }

    fn on_update(&mut self, observed: &Observed<'_>, update: &Update<'_>, looping: Option<FieldKey>) -> Option<Proof> {
        let (write, object, section) = (observed.write, &mut self.object, update.diff.changes.first()?.section);
        if section != Section::Status {
            object.changed = (observed.now, observed.user);
        }
        let is_prompted = update.input.is_some_and(|input| observed.now - input <= PROMPT);
        if !is_prompted && update.has_news(&observed.writer) {
            object.input = (observed.now, observed.user);
        }
        if section == Section::Content {
            object.content_changed = observed.now;
        }
        if let Some(scale) = write.new.as_ref().filter(|_| write.is_scale()) {
            object.wanted_pods = Diff::replicas(scale.value).as_i64().and_then(|count| count.try_into().ok());
        }
        Some(Proof::of_update(write.old.as_ref()?.metadata.version, &update.diff.changes, looping))
    }

    fn on_creation(&mut self, observed: &Observed<'_>, creation: &Creation) -> Option<Proof> {
        let (write, now) = (observed.write, observed.now);
        let resource = ResourceKey::of(&write.group, &write.resource);
        self.object.child = self.owner.as_mut().map(|owner| owner.children(resource, now).add(now));
        self.object.piles_on = self.owner.as_ref().map(|owner| owner.key());
        self.object.life.presence = Presence::Present;
        (creation.timing == Timing::FirstAttempt).then_some(Proof::Uid(self.object.uid))
    }

    fn on_removal(&mut self, observed: &Observed<'_>, removal: &Removal) {
        let (write, now, object) = (observed.write, observed.now, &mut self.object);
        if let Some(owner) = &mut self.owner {
            owner.children(ResourceKey::of(&write.group, &write.resource), now).remove(object.child, now);
        }
        if removal.is_first {
            let born = object.child.map(|child| child.born).or_else(|| write.old.as_ref()?.metadata.created());
            object.life.on_deleted(&observed.writer, born, write.old.as_ref().is_some_and(Body::has_finished), now);
        }
        // A DELETE that something else refuses leaves the object as it was, and the next one begins again.
        let ends_a_recreation = removal.is_first && removal.origin == Origin::Recreated;
        object.life.is_removal_counted = !observed.is_attempt() || (object.owner.is_some() && !ends_a_recreation);
    }
}

//! The platform's own objects that someone deletes, and that it only puts back.
//!
//! A watch does not name a deleter. But the platform never deletes a sound object to make its like: a rollout changes
//! the labels, and scaling down makes nothing.

use foldhash::HashMap;

use crate::{
    text::hash_of,
    write::{Body, ObjectRef},
};

/// The deleted objects, by what their replacements would share with them.
#[derive(Default)]
pub struct Vacancies(HashMap<u64, ObjectRef>);

impl Vacancies {
    pub fn on_deleted(&mut self, object: ObjectRef, body: &Body<'_>) {
        self.0.insert(likeness(&object, body), object);
    }

    /// Gives the object that this one replaces.
    pub fn on_created(&mut self, object: &ObjectRef, body: &Body<'_>) -> Option<ObjectRef> {
        self.0.remove(&likeness(object, body))
    }
}

fn likeness(object: &ObjectRef, body: &Body<'_>) -> u64 {
    let owner = body.metadata.owner().map_or(object.name.as_str().into(), |owner| owner.string("uid"));
    hash_of([&*object.resource, &object.namespace, &owner]) ^ body.metadata.labels.map_or(0, |labels| labels.essence())
}

//! Each writer's latest real change in a namespace. Its other writes at that moment are part of a pass that does work.

use crate::{
    key::{ObjectKey, UserInNamespaceKey},
    time::{Span, Time},
    write::Observed,
};

/// Writers that share a slot push each other out, and are then taken to have done nothing.
const SLOTS: usize = 2048;
const PASS: Span = Span::seconds(15);

pub struct Passes(Vec<(UserInNamespaceKey, ObjectKey, Time)>);

impl Passes {
    pub fn new() -> Self {
        Self(vec![Default::default(); SLOTS])
    }

    pub fn on_news(&mut self, observed: &Observed<'_>) {
        let key = key_of(observed);
        self.0[key.0 as usize % SLOTS] = (key, observed.object, observed.now);
    }

    /// Whether the writer's latest real change was to another object, and close to this time.
    pub fn has_worked_around(&self, observed: &Observed<'_>, time: Time) -> bool {
        let key = key_of(observed);
        let (writer, object, at) = self.0[key.0 as usize % SLOTS];
        writer == key && object != observed.object && (at - time).max(time - at) <= PASS
    }
}

fn key_of(observed: &Observed<'_>) -> UserInNamespaceKey {
    UserInNamespaceKey::of(observed.writer.user_or_manager(), &observed.write.namespace)
}

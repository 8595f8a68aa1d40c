//! The comings and goings of one name.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{
    software::Role,
    time::{Span, Time},
    write::{HoldsWriters, Writer},
};

const JUST_NOW: Span = Span::minutes(2);
/// How long a creator may take to notice that someone else removed its new object.
const SLOW_CREATOR: Span = Span::minutes(30);

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Life {
    pub presence: Presence,
    pub origin: Origin,
    /// One deletion makes several reviews, and only the first counts.
    pub is_removal_counted: bool,
    last_deletion: Option<Deletion>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Presence {
    /// Never seen, or its deletion was allowed.
    #[default]
    Absent,
    Present,
    /// It has a deletionTimestamp, and waits for its finalizers.
    Terminating,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Origin {
    #[default]
    New,
    /// It took its name from an object that had just been deleted.
    Recreated,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Deletion {
    pub by: Arc<Writer>,
    pub at: Time,
    was_newborn: bool,
    /// When the deleted object was created, if that is known.
    pub born: Option<Time>,
    pub had_finished: bool,
}

impl Life {
    pub fn on_deleted(&mut self, by: &Arc<Writer>, born: Option<Time>, had_finished: bool, now: Time) {
        let was_newborn = born.is_some_and(|born| now - born <= JUST_NOW);
        self.last_deletion = Some(Deletion { by: by.clone(), at: now, was_newborn, born, had_finished });
        self.on_deletion_continued(now);
    }

    /// A deletion lasts until the last finalizer goes, and stays charged to whoever began it.
    pub fn on_deletion_continued(&mut self, now: Time) {
        if self.presence == Presence::Present {
            self.presence = Presence::Absent;
        }
        if let Some(deletion) = &mut self.last_deletion {
            deletion.at = now;
        }
    }

    /// Another object has the name now.
    pub fn on_replaced(&mut self) {
        self.is_removal_counted = false;
        if self.presence == Presence::Terminating {
            self.presence = Presence::Absent;
        }
    }

    /// The name's deletion, if creating it now would be a recreation.
    pub fn undone_by(&self, creator: &Writer, now: Time) -> Option<Deletion> {
        let deletion = self.last_deletion.as_ref().filter(|_| self.presence != Presence::Present)?;
        // An applier puts back whatever is missing, but only at its next pass.
        let is_slow = deletion.by.user != creator.user && (deletion.was_newborn || creator.is(Role::Applier));
        (now - deletion.at <= if is_slow { SLOW_CREATOR } else { JUST_NOW }).then(|| deletion.clone())
    }
}

impl HoldsWriters for Life {
    fn for_each_writer(&mut self, visit: &mut dyn FnMut(&mut Arc<Writer>)) {
        self.last_deletion.iter_mut().for_each(|deletion| visit(&mut deletion.by));
    }
}

//! The comings and goings of one name.

use std::sync::Arc;

use crate::{
    time::{Span, Time},
    write::Writer,
};

const JUST_NOW: Span = Span::minutes(2);
/// How long a creator may take to notice that someone else removed its new object.
const SLOW_CREATOR: Span = Span::minutes(30);

#[derive(Debug, Default)]
pub struct Life {
    pub presence: Presence,
    pub origin: Origin,
    /// One deletion makes several reviews, and only the first counts.
    pub is_removal_counted: bool,
    last_deletion: Option<Deletion>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Presence {
    /// Never seen, or its deletion was allowed.
    #[default]
    Absent,
    Present,
    /// It has a deletionTimestamp, and waits for its finalizers.
    Terminating,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Origin {
    #[default]
    New,
    /// It took its name from an object that had just been deleted.
    Recreated,
}

#[derive(Debug)]
struct Deletion {
    by: Arc<Writer>,
    at: Time,
    was_newborn: bool,
}

impl Life {
    pub fn on_deleted(&mut self, by: &Arc<Writer>, born: Option<Time>, now: Time) {
        let was_newborn = born.is_some_and(|born| now - born <= JUST_NOW);
        self.last_deletion = Some(Deletion { by: by.clone(), at: now, was_newborn });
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

    /// Who deleted the name, if creating it now would be a recreation.
    pub fn deleter(&self, creator: &Writer, now: Time) -> Option<Arc<Writer>> {
        let deletion = self.last_deletion.as_ref().filter(|_| self.presence != Presence::Present)?;
        let patience = if deletion.was_newborn && deletion.by.user != creator.user { SLOW_CREATOR } else { JUST_NOW };
        (now - deletion.at <= patience).then(|| deletion.by.clone())
    }
}

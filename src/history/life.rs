//! The comings and goings of one name.

use serde::{Deserialize, Serialize};

use super::gists::Gists;
use crate::{
    evidence::{Predecessor, thresholds::LONGEST_PERIOD},
    time::Time,
};

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Life {
    presence: Presence,
    /// Empty unless it took its name from a deleted object.
    recreated_as: Gists,
    /// When it was first seen to have finished. Only kept for a recreation.
    finished: Option<Time>,
    /// One deletion makes several reviews, and only the first counts.
    is_removal_counted: bool,
    last_deletion: Option<Predecessor>,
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

impl Life {
    pub fn presence(&self) -> Presence {
        self.presence
    }

    pub fn was_recreated(&self) -> bool {
        !self.recreated_as.is_empty()
    }

    /// The object that had this name, if it is gone and was deleted lately.
    pub fn predecessor(&self, now: Time) -> Option<&Predecessor> {
        let is_recent = |deletion: &&Predecessor| now - deletion.deleted <= LONGEST_PERIOD;
        self.last_deletion.as_ref().filter(|_| self.presence != Presence::Present).filter(is_recent)
    }

    /// When an object of this name last went.
    pub fn deleted(&self) -> Option<Time> {
        self.last_deletion.as_ref().map(|deletion| deletion.deleted)
    }

    pub fn on_seen(&mut self, is_terminating: bool, now: Time) {
        self.presence = if is_terminating { Presence::Terminating } else { Presence::Present };
        if is_terminating {
            self.on_deletion_continued(now);
        }
    }

    pub fn finished(&self) -> Option<Time> {
        self.finished
    }

    pub fn on_finished(&mut self, now: Time) {
        self.finished.get_or_insert(now);
    }

    /// `gist` is given for a recreation. Says whether its content is new.
    pub fn on_creation(&mut self, gist: Option<u64>) -> bool {
        self.recreated_as.note(gist)
    }

    /// `deletion` is `None` where its start was missed. After one that is not `is_final`, the next begins again.
    pub fn on_deleted(&mut self, deletion: Option<Predecessor>, is_final: bool, now: Time) {
        if deletion.is_some() {
            self.last_deletion = deletion;
            self.on_deletion_continued(now);
        }
        self.is_removal_counted = is_final;
    }

    /// Takes in one more DELETE of an object that is already going. False if it is not going.
    pub fn continues_deletion(&mut self, now: Time) -> bool {
        if self.is_removal_counted {
            self.on_deletion_continued(now);
        }
        self.is_removal_counted
    }

    /// Another object has the name now.
    pub fn on_replaced(&mut self) {
        (self.is_removal_counted, self.finished) = (false, None);
        if self.presence == Presence::Terminating {
            self.presence = Presence::Absent;
        }
    }

    /// A deletion lasts until the last finalizer goes, and stays charged to whoever began it.
    fn on_deletion_continued(&mut self, now: Time) {
        if self.presence == Presence::Present {
            self.presence = Presence::Absent;
        }
        self.last_deletion.iter_mut().for_each(|deletion| deletion.deleted = now);
    }
}

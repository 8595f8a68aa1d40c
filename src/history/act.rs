//! What a write does, given what is remembered of its object. This is all that a detector sees of the history.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::{
    children::Census,
    fields::{Course, Fields, Move, Novelty, Step},
    life::Origin,
};
use crate::{
    change::{Change, ChangeKind, Diff, Omitted, Section},
    time::{Span, Time},
    write::{Event, ObjectRef, Observed, Writer, Writers},
};

/// The history follows this many fields of one write.
const MAX_FOLLOWED: usize = 24;
/// How soon after a change a write must come to be taken for acting on it.
pub const PROMPT: Span = Span::seconds(30);

pub enum Act<'a> {
    Update(Update<'a>),
    /// An update in a log that has no bodies.
    BodilessUpdate,
    /// A write that the API server refused because it came from a stale copy.
    Conflict,
    Creation(Creation),
    /// A CREATE of a name that is taken.
    CreationOfExisting,
    /// A DELETE or an eviction.
    Removal(Removal),
    Event(Recurrence<'a>),
    /// The first sight of an object in a log, or one more DELETE of an object that is already going.
    Other,
}

pub struct Update<'a> {
    pub diff: Diff<'a>,
    pub moves: Moves,
    pub timing: Timing,
    pub author: Author,
    pub trigger: Trigger,
    /// When another user last changed the object, if that was moments ago.
    pub follows: Option<Time>,
    /// Whether etcd stores a new version for it.
    pub is_stored: bool,
    /// When someone else last gave the object something new to act on.
    pub input: Option<Time>,
    /// Its writer has just made a real change to another object in the namespace.
    pub is_in_pass: bool,
    /// How long ago the object was last written without a real change, as far as that is remembered.
    pub since_idle: Span,
    /// The object has an owner.
    pub is_owned: bool,
    /// The object's last change made a workload that mounts it roll its pods.
    pub rolls_workload: bool,
}

/// What each change of an update is, given the earlier changes of its field.
#[derive(Default)]
pub struct Moves {
    /// By the change's position, for those that tell something: echoes count only where there is nothing else.
    telling: SmallVec<[(usize, Move); 8]>,
    /// The writers whose changes it takes back.
    pub opponents: Writers,
    /// What the history gains if the update lands.
    pub(super) steps: Vec<Step>,
    /// One for each step.
    courses: SmallVec<[Course; 2]>,
}

pub struct Creation {
    /// Who deleted this name just before.
    pub deleter: Option<Arc<Writer>>,
    /// How long ago that was.
    pub vacancy: Span,
    /// The deleted object had done its work, and its creator runs it again.
    pub is_rerun: bool,
    /// Its writer made a real change to another object just now, or just after it last created this name.
    pub is_in_pass: bool,
    pub timing: Timing,
    pub siblings: Option<Siblings>,
}

/// The children of one kind that a new child's owner has already.
pub struct Siblings {
    /// For objects without an owner this stands for their family: those whose names are generated from one prefix.
    pub owner: Box<ObjectRef>,
    pub census: Census,
    /// How many the owner asks for, where it says.
    pub wanted: Option<u32>,
    pub is_family: bool,
}

pub struct Removal {
    pub origin: Origin,
    /// False where the start of the deletion was missed. Whoever finishes it is not to blame.
    pub is_first: bool,
    pub author: Author,
    /// Set if the object took the place of an earlier child of an owner that lives on.
    pub replacement: Option<Replacement>,
}

pub struct Replacement {
    pub owner: Box<ObjectRef>,
    /// How many young children in a row it replaces. 0 if it has grown old itself.
    pub generation: u8,
    /// It is one of several that come and go in turn, as workers do.
    pub is_in_pool: bool,
    pub trigger: Trigger,
    /// Another workload whose selector matches this pod.
    pub overlap: Option<String>,
}

/// An Event whose count has risen.
pub struct Recurrence<'a> {
    pub event: Event<'a>,
    pub about: ObjectRef,
    pub times: u32,
}

/// When a write is charged to its budgets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Timing {
    /// Now: it has happened, or there is nothing to store.
    #[default]
    Certain,
    /// If it lands. It is the first attempt on this version of the object, so its finding shows it at once.
    FirstAttempt,
    /// If it lands. At most one of the attempts on a version does, so this one waits to be shown too.
    RivalAttempt,
    /// With the write after it, as a DELETE is with the CREATE that makes it a recreation.
    WithNextWrite,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Author {
    /// The user that created the object, as far as is known.
    #[default]
    Creator,
    Outsider,
}

/// What set a write off.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Trigger {
    #[default]
    Unknown,
    /// It passes on a change of the object's owner, so by itself it is healthy.
    Owner,
}

impl Act<'_> {
    /// Whether it changes nothing but times, so that only its pace can make it a loop.
    pub fn is_idle(&self) -> bool {
        match self {
            Self::Update(update) => update.is_idle(),
            Self::CreationOfExisting => true,
            _ => false,
        }
    }

    pub fn timing(&self) -> Timing {
        match self {
            Self::Update(Update { timing, .. }) | Self::Creation(Creation { timing, .. }) => *timing,
            _ => Timing::Certain,
        }
    }
}

impl<'a> Update<'a> {
    pub fn telling(&self) -> impl Iterator<Item = (&Change<'a>, Move)> {
        self.moves.telling.iter().map(|(position, kind)| (&self.diff.changes[*position], *kind))
    }

    /// How the change's field came to its value, what is new about the change, and how long the field has been growing.
    pub fn background(&self, change: &Change<'_>) -> (Course, Novelty, u8) {
        let position = self.diff.changes.iter().position(|other| other.field == change.field).unwrap_or(usize::MAX);
        let followed = self.moves.courses.get(position).zip(self.moves.steps.get(position));
        followed.map_or((Course::default(), Novelty::Novel, 0), |(course, step)| (*course, step.novelty, step.grown))
    }

    /// Whether it gives the object's content a value that takes back nobody's change.
    pub(super) fn has_news(&self, writer: &Writer) -> bool {
        let is_news = |kind: Move| kind == Move::New || (writer.is_person() && !kind.is_fighting());
        self.telling()
            .any(|(change, kind)| change.section == Section::Content && !change.is_cosmetic() && is_news(kind))
    }

    /// Whether it changes only times and orders, and takes back nobody's change.
    pub fn is_cosmetic(&self) -> bool {
        self.telling().all(|(change, kind)| change.is_cosmetic() && !kind.is_fighting())
    }

    pub(super) fn is_idle(&self) -> bool {
        self.is_cosmetic() && self.telling().all(|(change, _)| change.kind != ChangeKind::Order)
    }

    /// Every change, also those that are not followed.
    pub fn changes(&self) -> impl Iterator<Item = (&Change<'a>, Novelty)> {
        let novelties = self.moves.steps.iter().map(|step| step.novelty).chain(std::iter::repeat(Novelty::Novel));
        self.diff.changes.iter().zip(novelties)
    }

    /// Whether it changes more than `changes` lists: an ignored field, a lock's renewal for one.
    pub fn has_unlisted_changes(&self) -> bool {
        self.diff.truncated || self.diff.moves_empty_map || self.diff.omitted == Omitted::Ignored
    }
}

impl Moves {
    pub(super) fn of(
        changes: &[Change<'_>],
        fields: &Fields,
        Observed { writer, now, write, .. }: &Observed<'_>,
    ) -> Self {
        let mut moves = Self { steps: Vec::with_capacity(changes.len().min(MAX_FOLLOWED)), ..Self::default() };
        let only_echoes = changes.iter().all(Change::is_echo);
        for (position, change) in changes.iter().enumerate() {
            let (mut kind, is_telling) = (Move::New, only_echoes || !change.is_echo());
            if position < MAX_FOLLOWED {
                let (step, opponents) = fields.judge(change, writer, (!write.is_untimed).then_some(*now));
                moves.courses.push(fields.course(&step));
                moves.steps.push(step);
                // The items themselves show every other move.
                let is_shown_by_items = change.kind == ChangeKind::Members && step.kind != Move::Retry;
                kind = if is_shown_by_items { Move::HandOff } else { step.kind };
                if moves.opponents.is_empty() && kind.is_fighting() && is_telling {
                    moves.opponents = opponents;
                }
            }
            if is_telling {
                moves.telling.push((position, kind));
            }
        }
        moves
    }
}

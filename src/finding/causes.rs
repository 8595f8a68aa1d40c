//! Decides whether one finding is a reaction to another.

use foldhash::HashMap;
use smallvec::SmallVec;

use super::record::{FindingNumber, Record};
use crate::{
    history::{Author, Trigger},
    key::{ObjectKey, UserInNamespaceKey},
    pattern::{Level, Pattern},
    software::Role,
};

/// Bounds the pairs of findings whose timing is compared.
const MAX_PEERS: usize = 16;

pub(super) type Index<K> = HashMap<K, SmallVec<[FindingNumber; 2]>>;

/// The findings that one might be a reaction to, besides those on its object and its owners.
#[derive(Default)]
pub(super) struct Relatives {
    pub by_ancestor: Index<ObjectKey>,
    pub by_writer: Index<UserInNamespaceKey>,
}

/// Where a possible cause lies, seen from the possible consequence.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Relation {
    SameObject,
    Owner,
    Child,
    /// Anywhere in the namespace, with the same writers.
    InStep,
}

impl Relatives {
    pub fn add(&mut self, number: FindingNumber, record: &Record) {
        record.ancestors.iter().for_each(|ancestor| self.by_ancestor.entry(*ancestor).or_default().push(number));
        for writer in writer_keys(record).filter(|_| record.is_open() && level(record) <= Level::Children) {
            let peers = self.by_writer.entry(writer).or_default();
            if peers.len() < MAX_PEERS && peers.last() != Some(&number) {
                peers.push(number);
            }
        }
    }
}

pub(super) fn writer_keys(record: &Record) -> impl Iterator<Item = UserInNamespaceKey> {
    record.writers().map(|writer| UserInNamespaceKey::of(writer.user_or_manager(), &record.head.object.namespace))
}

pub(super) fn level(record: &Record) -> Level {
    match record.head.pattern.definition().level {
        Level::Content if record.clues.is_status() => Level::Status,
        level => level,
    }
}

pub(super) fn drives(cause: &Record, effect: &Record, relation: Relation) -> bool {
    let (upper, lower) = (level(cause), level(effect));
    let is_outsider = effect.clues.author == Author::Outsider && effect.clues.trigger != Trigger::Owner;
    let overlap = cause.tally.first <= effect.tally.last && effect.tally.first <= cause.tally.last + cause.quiet();
    // Two parties at odds, or a stranger deleting pods, is nobody's reaction.
    let has_own_cause = effect.head.pattern == Pattern::Fight
        || (lower <= Level::Children && is_outsider && relation != Relation::SameObject);
    if !overlap || upper > Level::Noop || cause.head.per_writer || (cause.is_low() && !effect.is_low()) {
        return false;
    }
    let same_user = effect
        .tally
        .writers()
        .any(|writer| cause.tally.writers().any(|other| other.user_or_manager() == writer.user_or_manager()));
    if effect.head.per_writer {
        return same_user && cause.head.pattern == effect.head.pattern && effect.is_low();
    }
    if has_own_cause && relation != Relation::InStep {
        return false;
    }
    let is_built_in = effect.tally.writers().all(|writer| writer.is(Role::Platform) || writer.is_unknown());
    // A no-op that is not stored wakes no controller, so it can only be part of its own writer's loop.
    if upper == Level::Noop && !same_user && cause.tally.cost.stored_writes == 0 {
        return false;
    }
    match relation {
        Relation::SameObject => match lower {
            _ if upper > lower => false,
            _ if upper == lower => {
                (same_user && is_side_effect(cause, effect)) || (!same_user && keeps_step(cause, effect))
            }
            Level::Children => !is_outsider,
            Level::Noop => same_user || is_built_in || effect.clues.is_status() || keeps_step(cause, effect),
            _ => true,
        },
        Relation::Owner if upper == Level::Content => {
            lower >= Level::Conflict || same_user || is_built_in || !is_outsider
        }
        // A time in the owner's status only records each pass.
        Relation::Owner if lower <= Level::Children => {
            same_user && upper == Level::Status && cause.head.pattern != Pattern::Timestamp
        }
        Relation::Owner => upper <= lower && (lower >= Level::Conflict || same_user || is_built_in || !is_outsider),
        Relation::InStep => is_same_pass(cause, effect),
        // An owner's status and Events report its children's trouble.
        Relation::Child => {
            upper <= Level::Children
                && lower >= Level::Status
                && (lower != Level::Noop || effect.clues.is_status())
                && !drives(effect, cause, Relation::Owner)
        }
    }
}

/// The same writers make both loops in the same passes, and `cause` is the one that explains more.
fn is_same_pass(cause: &Record, effect: &Record) -> bool {
    const TELLING: [Pattern; 5] =
        [Pattern::Fight, Pattern::Turnover, Pattern::Flap, Pattern::Reorder, Pattern::Rewrite];
    let rank = |record: &Record| {
        let pattern = TELLING.iter().position(|pattern| *pattern == record.head.pattern).unwrap_or(TELLING.len());
        (level(record).max(Level::Children), pattern, std::cmp::Reverse(record.severity()))
    };
    let has_its_writers =
        effect.writers().all(|writer| cause.writers().any(|other| other.user_or_manager() == writer.user_or_manager()));
    let family = |record: &Record| record.ancestors.last().copied().unwrap_or_else(|| record.head.object.key());
    // A hot loop writes at all times, so by itself it would seem to accompany anything.
    has_its_writers
        && effect.beats.accompany(&cause.beats)
        && (family(cause) == family(effect) || cause.beats.accompany(&effect.beats))
        && rank(cause) < rank(effect)
}

/// One loop's writes can fall under two patterns: an item added with a new value is a rewrite, and its removal a flap.
fn is_side_effect(cause: &Record, effect: &Record) -> bool {
    let order = |record: &Record| {
        [Pattern::Fight, Pattern::Flap].iter().position(|pattern| *pattern == record.head.pattern).unwrap_or(2)
    };
    cause.field == effect.field && order(cause) < order(effect)
}

/// Nearly every write of `effect` comes right after a change by someone else, and about as often as those of `cause`.
fn keeps_step(cause: &Record, effect: &Record) -> bool {
    let follows = |record: &Record| record.tally.follows * 5 >= record.tally.count * 4;
    follows(effect)
        && (cause.head.pattern == Pattern::Fight || !follows(cause))
        && effect.head.period() <= cause.head.period() * 3
}

//! Decides whether one finding is a reaction to another.

use super::record::Record;
use crate::{
    history::Author,
    pattern::{Level, Pattern},
    software::Role,
};

/// Where a possible cause lies, seen from the possible consequence.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Relation {
    SameObject,
    Owner,
    Child,
}

pub(super) fn level(record: &Record) -> Level {
    match record.head.pattern.definition().level {
        Level::Content if record.clues.is_status() => Level::Status,
        level => level,
    }
}

pub(super) fn drives(cause: &Record, effect: &Record, relation: Relation) -> bool {
    let (upper, lower) = (level(cause), level(effect));
    let is_outsider = effect.clues.author == Author::Outsider;
    let overlap = cause.tally.first <= effect.tally.last && effect.tally.first <= cause.tally.last + cause.quiet();
    // Two parties at odds, or a stranger deleting pods, is nobody's reaction.
    let has_own_cause = effect.head.pattern == Pattern::Fight
        || (lower <= Level::Children && is_outsider && relation != Relation::SameObject);
    if !overlap || has_own_cause || upper > Level::Noop || cause.head.per_writer || effect.head.per_writer {
        return false;
    }
    let same_user = effect.tally.writers().any(|writer| cause.tally.writers().any(|other| other.user == writer.user));
    let is_built_in = effect.tally.writers().all(|writer| writer.is(Role::Platform));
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
        Relation::Owner if lower <= Level::Children => same_user && upper == Level::Status,
        Relation::Owner => upper <= lower && (lower >= Level::Conflict || same_user || is_built_in || !is_outsider),
        // An owner's status and Events report its children's trouble.
        Relation::Child => {
            upper <= Level::Children
                && lower >= Level::Status
                && (lower != Level::Noop || effect.clues.is_status())
                && !drives(effect, cause, Relation::Owner)
        }
    }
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

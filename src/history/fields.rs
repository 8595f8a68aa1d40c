//! Whose earlier change a write takes back, field by field.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::{
    change::{Change, ChangeKind},
    key::FieldKey,
    time::{Span, Time},
    write::{HoldsWriters, Writer, Writers},
};

pub const AT_ONCE: Span = Span::seconds(5);
const MAX_FIELDS: usize = 48;
const MAX_STEPS: usize = 8;
/// A writer flaps only if it made this many of the latest steps. Otherwise it is taking turns.
const STEPS_ALONE: usize = 6;

/// The recent changes that landed on one object, the least recently changed field first.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Fields(Vec<Track>);

#[derive(Debug, Serialize, Deserialize)]
struct Track {
    field: FieldKey,
    steps: SmallVec<[(Step, Arc<Writer>); 1]>,
}

/// One change of one field, by the fingerprints of its values.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Step {
    field: FieldKey,
    from: u64,
    to: u64,
    is_item: bool,
    /// Exactly reverses the step that the same process made just before.
    cancels: bool,
    pub kind: Move,
    pub novelty: Novelty,
    at: Option<Time>,
    /// For a number: 1 if it rose, and -1 if it fell.
    direction: i8,
    /// How many steps in a row, with this one, have made the field longer.
    pub grown: u8,
}

/// How a field came to its present value, as the next step finds it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Course {
    /// When it was last changed, and the time before that, as far as that is known.
    pub changed: [Option<Time>; 2],
    /// It has lately climbed or fallen by several steps in a row.
    pub has_ramp: bool,
    /// All its steps go one way, the next one too.
    pub is_monotonic: bool,
    /// A writer's new value has lately stood until that writer's next.
    pub has_progressed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Novelty {
    /// The field is not remembered to have had this value.
    Novel,
    /// It returns from a novel value to an earlier one, as a rollback does.
    UndoesNovel,
    Familiar,
}

/// What a step is, given the steps before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Move {
    New,
    /// Back to an earlier value, among writers that each reverse only their own steps, or keep to their own ranges.
    HandOff,
    /// Back to an earlier value, by a writer that has the field to itself.
    Flap,
    /// Takes back another writer's change.
    Undo,
    /// Answers another writer's undo with a value not seen before.
    Retry,
}

impl Move {
    pub fn is_fighting(self) -> bool {
        matches!(self, Self::Undo | Self::Retry)
    }
}

impl Fields {
    /// What `change` would be if it landed, and against whom.
    pub fn judge(&self, change: &Change<'_>, writer: &Writer, now: Option<Time>) -> (Step, Writers) {
        let mut step = Step {
            field: change.field,
            from: change.from,
            to: change.to,
            is_item: change.kind == ChangeKind::Item,
            cancels: false,
            kind: Move::New,
            novelty: Novelty::Novel,
            at: now,
            direction: change.numbers().map_or(0, |(old, new)| new.total_cmp(&old) as i8),
            grown: change.grows().into(),
        };
        let Some(track) = self.track_before(&step) else {
            return (step, Writers::new());
        };
        let steps = &track.steps[..];
        let (last, last_writer) = &steps[steps.len() - 1];
        step.grown *= last.grown.saturating_add(1);
        step.cancels = last_writer.same_process(writer) && step.reverses(last);

        if steps.iter().any(|(earlier, _)| earlier.from == step.to || (step.is_item && step.to == 0)) {
            step.novelty = if last.novelty == Novelty::Novel { Novelty::UndoesNovel } else { Novelty::Familiar };
        }

        // A pod that has not written here before succeeds its program's earlier pods. One that comes back is their rival.
        let has_been_here = steps.iter().any(|(_, other)| other.same_process(writer));
        // Writers often remove what they set themselves, so a nameless step is a rival's only if it is answered at once.
        let is_answer = now.zip(last.at).is_some_and(|(now, last)| now - last <= AT_ONCE);
        let is_mine = |other: &Writer| match () {
            () if writer.is_anonymous() || (other.is_anonymous() && !is_answer) => true,
            () if has_been_here => other.same_process(writer),
            () => other.same_program(writer),
        };
        let my_last = steps.iter().rposition(|(_, other)| is_mine(other));
        let standing = standing(&steps[my_last.map_or(0, |position| position + 1)..]);
        let was_undone = my_last.is_some() && standing.last().is_some_and(|(other, _)| other.kind == Move::Undo);

        step.kind = if change.kind == ChangeKind::Members {
            // Writers that add and remove their own items in any order revisit old sets, so only an exact exchange counts.
            match standing[..] {
                [(only, _)] if was_undone && my_last.is_some_and(|mine| only.reverses(&steps[mine].0)) => Move::Retry,
                [.., (other, _)] if step.reverses(other) => Move::Undo,
                _ => Move::New,
            }
        } else if matches!(standing[..], [.., (away, one), (back, other)] if one.same_process(other) && step.carries_on(away, back))
        {
            Move::HandOff
        } else if standing.iter().any(|(other, _)| other.from == step.to)
            || (!standing.is_empty() && my_last.is_some_and(|mine| steps[mine].0.to == step.to))
        {
            Move::Undo
        } else if was_undone {
            Move::Retry
        } else if !standing.is_empty() || !steps.iter().any(|(earlier, _)| earlier.from == step.to) {
            Move::New
        } else if steps.iter().rev().take(STEPS_ALONE).all(|(_, other)| is_mine(other)) {
            Move::Flap
        } else {
            Move::HandOff
        };

        let mut opponents = Writers::new();
        for (_, other) in standing.iter().rev().filter(|_| step.kind.is_fighting()) {
            if !opponents.iter().any(|known| known.same_process(other)) {
                opponents.push(other.clone());
            }
        }
        (step, opponents)
    }

    pub fn course(&self, next: &Step) -> Course {
        let Some(Track { steps, .. }) = self.track_before(next) else { return Course::default() };
        let all: SmallVec<[&Step; MAX_STEPS + 1]> = steps.iter().map(|(step, _)| step).chain([next]).collect();
        let is_one_way =
            |run: &[&Step]| run.iter().all(|step| step.direction != 0 && step.direction == run[0].direction);
        // Two steps are a ramp only if they set out from a long rest.
        let is_short_ramp = |run: &[&Step]| match [run[0].at, run[1].at, run[2].at] {
            [Some(rested), Some(first), Some(second)] => is_one_way(&run[1..]) && first - rested > (second - first) * 3,
            _ => false,
        };
        let has_stood = |pair: &[(Step, Arc<Writer>)]| {
            pair[0].1.same_program(&pair[1].1) && pair.iter().all(|(step, _)| step.novelty == Novelty::Novel)
        };
        Course {
            changed: [1, 2].map(|back| next.at.and(steps[steps.len().checked_sub(back)?].0.at)),
            has_ramp: all.windows(3).any(|run| is_one_way(run) || is_short_ramp(run)),
            is_monotonic: is_one_way(&all),
            has_progressed: steps.windows(2).any(has_stood),
        }
    }

    fn track_before(&self, next: &Step) -> Option<&Track> {
        self.0.iter().rev().find(|track| track.field == next.field).filter(|track| track.joins(next))
    }

    pub fn land(&mut self, step: Step, writer: &Arc<Writer>) {
        let known = self.0.iter().rposition(|track| track.field == step.field).map(|position| self.0.remove(position));
        // Where the values do not join up, a write was missed, and what came before proves nothing.
        let mut track =
            known.filter(|track| track.joins(&step)).unwrap_or(Track { field: step.field, steps: SmallVec::new() });
        if track.steps.len() == MAX_STEPS {
            // A writer's latest step stays, so that a busy opponent cannot push it out.
            let is_superseded = |position: &usize| {
                track.steps[position + 1..].iter().any(|(_, later)| later.same_program(&track.steps[*position].1))
            };
            let oldest = (0..MAX_STEPS).find(is_superseded).unwrap_or(0);
            track.steps.remove(oldest);
        }
        track.steps.push((step, writer.clone()));
        if self.0.len() == MAX_FIELDS {
            let is_calm = |track: &Track| track.steps.iter().all(|(step, _)| step.kind == Move::New);
            let calm = self.0[..MAX_FIELDS / 2].iter().position(is_calm);
            self.0.remove(calm.unwrap_or(0));
        }
        self.0.reserve_exact(1);
        self.0.push(track);
    }

    pub fn heap_bytes(&self) -> usize {
        let spilled = self.0.iter().filter(|track| track.steps.spilled()).map(|track| track.steps.capacity());
        self.0.capacity() * size_of::<Track>() + spilled.sum::<usize>() * size_of::<(Step, Arc<Writer>)>()
    }
}

impl Track {
    /// An item's content may change under other paths between its arrival and its removal.
    fn joins(&self, next: &Step) -> bool {
        self.steps
            .last()
            .is_some_and(|(last, _)| last.to == next.from || (next.is_item && last.to != 0 && next.from != 0))
    }
}

impl Step {
    /// Another writer turned a count round in a range of its own, and this step takes it further the same way.
    fn carries_on(&self, away: &Self, back: &Self) -> bool {
        self.direction != 0 && self.direction == back.direction && away.direction == -back.direction
    }

    fn reverses(&self, earlier: &Self) -> bool {
        self.to == earlier.from || (self.is_item && self.to != 0 && earlier.from != 0)
    }
}

/// The steps that their own writers have not taken back.
fn standing(steps: &[(Step, Arc<Writer>)]) -> SmallVec<[&(Step, Arc<Writer>); MAX_STEPS]> {
    let mut standing: SmallVec<[&(Step, Arc<Writer>); MAX_STEPS]> = SmallVec::new();
    for (position, entry @ (step, writer)) in steps.iter().enumerate() {
        if standing.last().is_some_and(|(earlier, other)| other.same_process(writer) && step.reverses(earlier)) {
            standing.pop();
        } else if !(position == 0 && step.cancels) {
            standing.push(entry);
        }
    }
    standing
}

impl HoldsWriters for Fields {
    fn for_each_writer(&mut self, visit: &mut dyn FnMut(&mut Arc<Writer>)) {
        self.0.iter_mut().flat_map(|track| &mut track.steps).for_each(|(_, writer)| visit(writer));
    }
}

#[cfg(test)]
mod tests {
    use super::{Move::*, *};
    use crate::{change::Diff, json::Document};

    /// Plays steps such as `a1`: writer `a` sets the field to `1`. It starts at `0`.
    fn moves(script: &str) -> Vec<Move> {
        let object = |value: &str| Document::from_json(&serde_json::json!({"field": value}));
        let (mut fields, mut old) = (Fields::default(), object("0"));
        let play = |turn: &str| {
            let (writer, new) = (Arc::new(Writer { user: turn[..1].into(), ..Writer::default() }), object(&turn[1..]));
            let (step, _) = fields.judge(&Diff::between(old.root(), new.root(), Time(0)).changes[0], &writer, None);
            fields.land(step, &writer);
            old = new;
            step.kind
        };
        script.split(' ').map(play).collect()
    }

    #[test]
    fn two_or_three_writers_in_turn_fight() {
        assert_eq!(moves("a1 b0 a1 b0"), [New, Undo, Undo, Undo]);
        assert_eq!(moves("a1 b2 c3 a1 b2 c3"), [New, New, New, Undo, Undo, Undo]);
    }

    #[test]
    fn one_side_may_bring_a_new_value_each_time() {
        assert_eq!(moves("a1 b0 a2 b0 a3 b0 a4"), [New, Undo, Retry, Undo, Retry, Undo, Retry]);
    }

    #[test]
    fn a_busy_opponent_does_not_hide_a_slow_one() {
        assert_eq!(moves("a1 b2 b3 b4 b5 b6 b7 b8 b9 bA bB a1 bC")[12], Retry);
    }

    #[test]
    fn two_scalers_in_separate_ranges_do_not_fight() {
        assert!(!moves(&"a1 b3 a0 ".repeat(5)[..44]).iter().any(|kind| kind.is_fighting()));
    }

    #[test]
    fn a_writer_alone_flaps() {
        assert_eq!(moves("a1 a2 a0 a1"), [New, New, Flap, Flap]);
    }

    #[test]
    fn hand_offs_are_neither_fights_nor_flaps() {
        for round in ["a1 a0 b1 b0 c1 c0 ", "a1 a0 b2 b0 ", "a1 b2 b1 a0 "] {
            let moves = moves(round.repeat(6).trim_end());
            assert!(moves[2..].iter().all(|kind| matches!(kind, New | HandOff)), "{round}: {moves:?}");
        }
    }
}

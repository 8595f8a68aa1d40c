//! Names the pattern of an update: `noop`, `fight`, `reorder`, `timestamp`, `flap` or `rewrite`, in that order.

use smallvec::SmallVec;

use super::undo::{Fields, Move, Step, Writers};
use crate::{
    change::{Change, ChangeKind, Section},
    policy::Pattern,
    write::Writer,
};

/// The history follows this many fields of one write.
const MAX_FOLLOWED: usize = 24;

#[derive(Default)]
pub struct Reading<'a> {
    pub pattern: Option<Pattern>,
    /// The changes that make it that pattern.
    pub fields: SmallVec<[&'a Change<'a>; 4]>,
    pub opponents: Writers,
    /// It also changes something that the loop does not explain, so refusing it would lose real work.
    pub brings_news: bool,
    /// What to add to the history if the write lands.
    pub steps: Vec<Step>,
}

pub fn read<'a>(changes: &'a [Change<'a>], history: &Fields, writer: &Writer) -> Reading<'a> {
    if changes.is_empty() {
        return Reading { pattern: Some(Pattern::Noop), ..Reading::default() };
    }
    let mut reading = Reading { steps: Vec::with_capacity(changes.len().min(MAX_FOLLOWED)), ..Reading::default() };
    let only_echoes = changes.iter().all(is_echo);
    let mut judged: SmallVec<[(&Change<'_>, Move); 8]> = SmallVec::new();
    for change in changes {
        let mut kind = Move::New;
        if reading.steps.len() < MAX_FOLLOWED {
            let (step, opponents) = history.judge(change, writer);
            reading.steps.push(step);
            // The items themselves show every other move.
            kind =
                if change.kind == ChangeKind::Members && step.kind != Move::Retry { Move::HandOff } else { step.kind };
            if reading.opponents.is_empty() && kind.is_fighting() && (only_echoes || !is_echo(change)) {
                reading.opponents = opponents;
            }
        }
        let has_substance =
            matches!(change.kind, ChangeKind::Value | ChangeKind::Item) && change.section != Section::LastApplied;
        reading.brings_news |= has_substance && matches!(kind, Move::New | Move::Retry | Move::HandOff);
        if only_echoes || !is_echo(change) {
            judged.push((change, kind));
        }
    }

    let is_cosmetic = judged.iter().all(|(change, _)| matches!(change.kind, ChangeKind::Order | ChangeKind::Timestamp));
    let belongs = |pattern, change: &Change<'_>, kind: Move| match pattern {
        Pattern::Fight => kind.is_fighting(),
        Pattern::Reorder => is_cosmetic && change.kind == ChangeKind::Order,
        Pattern::Timestamp => is_cosmetic,
        _ if matches!(change.kind, ChangeKind::Order | ChangeKind::Timestamp) => false,
        Pattern::Flap => kind == Move::Flap,
        _ => kind == Move::New,
    };
    for pattern in [Pattern::Fight, Pattern::Reorder, Pattern::Timestamp, Pattern::Flap, Pattern::Rewrite] {
        reading
            .fields
            .extend(judged.iter().filter(|(change, kind)| belongs(pattern, change, *kind)).map(|(change, _)| *change));
        if let Some(first) = reading.fields.first().copied() {
            reading.fields.retain(|change| (change.section == Section::Status) == (first.section == Section::Status));
            reading.pattern = Some(pattern);
            break;
        }
    }
    reading
}

/// Whether a field moves only because others do.
fn is_echo(change: &Change<'_>) -> bool {
    change.section == Section::LastApplied || change.path.ends_with(".observedGeneration")
}

//! What time alone brings about: causes are linked, quiet loops resolve, and old findings are forgotten.

use std::ops::ControlFlow;

use smallvec::SmallVec;

use super::{Book, Notice, NoticeKind, Numbers};
use crate::{
    finding::{State, record::Annotation},
    time::{Span, Time},
};

const RECORDS_IN_A_STEP: usize = 8;

/// How far the present pass over the records has come.
#[derive(Default)]
pub(super) struct Progress {
    stage: Stage,
    next: u64,
    by_ancestor: Numbers,
}

#[derive(Clone, Copy, Default)]
enum Stage {
    #[default]
    Indexing,
    Linking,
    Settling,
}

#[derive(Clone, Copy)]
pub struct Upkeep {
    pub now: Time,
    pub keep_resolved: Span,
    pub may_patch: bool,
    pub visibility: u64,
}

impl Book {
    /// Takes one short step, so that writes can be judged in between. It breaks at the end of a pass.
    pub fn sweep_on(&mut self, upkeep: Upkeep) -> ControlFlow<()> {
        let numbers: SmallVec<[u64; RECORDS_IN_A_STEP]> =
            self.records_from(self.sweep.next).take(RECORDS_IN_A_STEP).map(|(number, _)| number).collect();
        for number in &numbers {
            match self.sweep.stage {
                Stage::Indexing => self.index_ancestors(*number),
                Stage::Linking => self.link_cause(*number),
                Stage::Settling => self.settle(*number, upkeep),
            }
        }
        (self.sweep.stage, self.sweep.next) = match (self.sweep.stage, numbers.last()) {
            (stage, Some(last)) => (stage, last + 1),
            (Stage::Indexing, None) => (Stage::Linking, 0),
            (Stage::Linking, None) => (Stage::Settling, 0),
            (Stage::Settling, None) => {
                self.sweep = Progress::default();
                return ControlFlow::Break(());
            }
        };
        ControlFlow::Continue(())
    }

    fn index_ancestors(&mut self, number: u64) {
        for key in &self.records[&number].ancestors {
            self.sweep.by_ancestor.entry(*key).or_default().push(number);
        }
    }

    fn link_cause(&mut self, number: u64) {
        let record = &self.records[&number];
        if !record.is_open() {
            return;
        }
        // A symptom that outlives its supposed cause stands by itself again.
        let is_live = |cause: &u64| {
            self.records
                .get(cause)
                .is_some_and(|cause| cause.is_open() || record.trail.last <= cause.trail.last + cause.quiet())
        };
        let cause = self.cause_of(record, &self.sweep.by_ancestor).or(record.cause).filter(is_live);
        let cause = cause.map(|cause| self.root(cause)).filter(|root| *root != number);
        if !(record.is_restored && cause.is_none()) {
            self.link(number, cause);
        }
    }

    fn settle(&mut self, number: u64, Upkeep { now, keep_resolved, may_patch, visibility }: Upkeep) {
        let Some(record) = self.records.get_mut(&number) else { return };
        record.revision += u64::from(record.samples.conceal(visibility));
        if record.is_open() && record.has_ended(now) {
            (record.head.state, record.head.resolved_at) = (State::Resolved, Some(now));
            record.revision += 1;
            self.may_have_resolved = true;
            self.notices.push(Notice { kind: NoticeKind::Resolved, finding: record.headline() });
        }
        if may_patch
            && !record.is_open()
            && let Annotation::SetOn(object) = std::mem::take(&mut record.annotation)
        {
            record.revision += 1;
            self.notices.push(Notice { kind: NoticeKind::Unannotate(*object), finding: record.headline() });
        }
        if record.head.resolved_at.is_some_and(|resolved| now - resolved > keep_resolved) {
            self.remove(number);
        }
    }
}

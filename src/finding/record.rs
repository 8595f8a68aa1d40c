//! A finding while the engine keeps it.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::{Decision, Finding, Samples, State, Trail, hint};
use crate::{
    time::{Span, Time},
    write::ObjectRef,
};

const PERIODS_OF_QUIET: i64 = 4;
const LEAST_QUIET: Span = Span::minutes(10);
const WARN_EVERY: Span = Span::minutes(1);

pub type Ancestors = SmallVec<[u64; 3]>;

#[derive(Debug, Default)]
pub struct Record {
    /// All but what the trail and the samples hold.
    pub head: Finding,
    pub trail: Trail,
    pub samples: Samples,
    pub clues: Clues,
    pub last_over: Time,
    /// The hash of the policy that `head.rule` belongs to.
    pub policy: u64,
    /// Rises with every change.
    pub revision: u64,
    /// Shared by the objects that have one cause.
    pub(super) group: u64,
    pub(super) field: u64,
    /// Counted writes by object key.
    pub(super) objects: HashMap<u64, u64>,
    /// The owners of `head.object`, nearest first.
    pub(super) ancestors: Ancestors,
    pub(super) cause: Option<u64>,
    pub(super) annotation: Annotation,
    /// The count and the number of objects when it was last logged.
    pub(super) announced: (u64, u64),
    /// Read back from storage, and not yet met again by the engine.
    pub(super) is_restored: bool,
    pub(super) warned: Vec<(u64, Decision, Time)>,
}

/// What the hint and the search for causes need to know of a loop's writes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Clues {
    pub status: bool,
    pub scale: bool,
    /// A no-op that is a CREATE.
    pub creates: bool,
    pub evicts: bool,
    /// The writer is known not to be the one that created the object.
    pub outsider: bool,
    /// The writes pass on a change of the owner, so by themselves they are healthy.
    pub driven: bool,
    /// The log has no bodies.
    pub blind: bool,
    /// Another workload whose selector matches these pods.
    pub overlap: Option<String>,
    /// The children that exist, and the number wanted.
    pub brood: Option<(u32, Option<u32>)>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Annotation {
    #[default]
    Unset,
    SetOn(Box<ObjectRef>),
}

/// A finding with what it takes to carry on with it in another process.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Stored {
    pub finding: Finding,
    memo: Memo,
}

/// Hashes are written in hexadecimal, since the API server's integers are signed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Memo {
    group: String,
    field: String,
    visibility: String,
    ancestors: Vec<String>,
    clues: Clues,
    annotation: Annotation,
}

impl Record {
    pub fn is_open(&self) -> bool {
        self.head.state == State::Open
    }

    /// Enough for one line about it: no values, hint, evidence or timeline.
    pub fn brief(&self) -> Finding {
        let mut finding = Finding { fields: self.samples.paths(), ..self.head.clone() };
        self.trail.fill(&mut finding);
        finding
    }

    /// The brief with its hint, which is all that a notice needs. Hundreds of those may wait in a queue.
    pub(super) fn headline(&self) -> Finding {
        let with_values = Finding { fields: self.samples.fields(), ..self.brief() };
        Finding { hint: hint::for_finding(&with_values, &self.clues), fields: self.samples.paths(), ..with_values }
    }

    pub fn finding(&self) -> Finding {
        let mut finding = self.brief();
        self.samples.fill(&mut finding);
        finding.hint = hint::for_finding(&finding, &self.clues);
        finding
    }

    pub fn stored(&self) -> Stored {
        let hex = |hash: &u64| format!("{hash:x}");
        let memo = Memo {
            group: hex(&self.group),
            field: hex(&self.field),
            visibility: hex(&self.samples.visibility()),
            ancestors: self.ancestors.iter().map(hex).collect(),
            clues: self.clues.clone(),
            annotation: self.annotation.clone(),
        };
        Stored { finding: self.finding(), memo }
    }

    pub(super) fn restore(Stored { mut finding, memo }: Stored, now: Time) -> Self {
        let hash = |hex: &String| u64::from_str_radix(hex, 16).unwrap_or(0);
        Self {
            samples: Samples::take_from(&mut finding, hash(&memo.visibility)),
            trail: Trail::take_from(&mut finding),
            clues: memo.clues,
            last_over: now,
            group: hash(&memo.group),
            field: hash(&memo.field),
            ancestors: memo.ancestors.iter().map(hash).collect(),
            annotation: memo.annotation,
            announced: (finding.count, finding.object_count),
            is_restored: true,
            head: finding,
            ..Self::default()
        }
    }

    /// How long the loop must be silent to count as over.
    pub(super) fn quiet(&self) -> Span {
        (self.head.period() * PERIODS_OF_QUIET).max(self.head.budget.per.min(LEAST_QUIET))
    }

    /// Silent for long enough, or within its budget for long enough.
    pub(super) fn has_ended(&self, now: Time) -> bool {
        // What was stored may be minutes old, so a restored finding gets a whole quiet time to show itself.
        let last = if self.is_restored { self.last_over } else { self.trail.last };
        now - last > self.quiet() || now - self.last_over > self.quiet().max(self.head.budget.per * 2)
    }

    /// Controllers log every warning, so each user gets one a minute.
    pub fn may_warn(&mut self, user: u64, decision: Decision, now: Time) -> bool {
        self.warned.retain(|(.., at)| now - *at < WARN_EVERY);
        let is_due = self.warned.len() < 16
            && !self.warned.iter().any(|(warned, about, _)| (*warned, *about) == (user, decision));
        if is_due {
            self.warned.push((user, decision, now));
        }
        is_due
    }
}

impl Clues {
    pub fn merge(&mut self, latest: &Self) {
        let overlap = latest.overlap.clone().or(self.overlap.take());
        *self = Self {
            scale: self.scale || latest.scale,
            outsider: self.outsider || latest.outsider,
            overlap,
            ..latest.clone()
        };
    }
}

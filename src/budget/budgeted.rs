//! Finds the budgets that apply to a write.

use smallvec::SmallVec;

use crate::{
    pattern::{Detected, Form, Occurrence, Pattern},
    policy::{Enforcement, Limit, Per, Rule, Scope},
    time::Span,
    write::Observed,
};

/// An occurrence, and one budget that it is held against.
#[derive(Clone, Copy)]
pub struct Budgeted<'a> {
    pub observed: &'a Observed<'a>,
    pub pattern: Pattern,
    pub occurrence: &'a Occurrence<'a>,
    pub scope: &'a Scope<'a>,
    pub per: Per,
    /// Never empty.
    pub limits: &'a [Limit],
    /// The rule that sets the limits.
    pub rule: &'a Rule,
}

impl<'a> Budgeted<'a> {
    /// The object's budget first, then the writer's. An unlimited one is left out.
    pub fn all(
        observed: &'a Observed<'a>,
        scope: &'a Scope<'a>,
        detected: Option<&'a Detected<'a>>,
        any_write: Option<&'a Detected<'a>>,
    ) -> SmallVec<[Self; 3]> {
        let budgeted = |(detected, per): (Option<&'a Detected<'a>>, Per)| {
            let Detected { pattern, occurrence } = detected?;
            // Without bodies, a write is taken for a rewrite.
            let budgeted_as = if occurrence.clues.form == Form::Bodiless { Pattern::Rewrite } else { *pattern };
            let (limits, rule) = scope.budget(budgeted_as, per)?;
            Some(Self { observed, pattern: *pattern, occurrence, scope, per, limits, rule })
        };
        let for_writer = detected.filter(|detected| detected.pattern != Pattern::Writes);
        [(detected, Per::Object), (for_writer, Per::Writer), (any_write, Per::Writer)]
            .into_iter()
            .filter_map(budgeted)
            .collect()
    }

    pub fn enforcement(&self) -> Enforcement<'a> {
        Enforcement::new(self.scope, self.pattern, self.rule)
    }

    /// How far back the budget looks.
    pub fn memory(&self) -> Span {
        self.limits.iter().map(|limit| limit.per).max().unwrap_or_default()
    }
}

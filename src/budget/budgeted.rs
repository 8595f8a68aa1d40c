//! Finds the budgets that apply to a write.

use smallvec::SmallVec;

use crate::{
    evidence::{Evidence, Sign, Signs},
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
    pub evidence: Evidence,
    pub scope: &'a Scope<'a>,
    pub per: Per,
    /// Never empty.
    pub limits: &'a [Limit],
    /// The rule that sets the limits.
    pub rule: &'a Rule,
    /// It passes down a change of its owner, which is in no loop.
    pub is_excused: bool,
    /// Its object is being deleted.
    pub is_terminating: bool,
}

/// What the other stages have made of a write, for each of its budgets.
#[derive(Clone, Copy, Default)]
pub struct Circumstances {
    pub evidence: Evidence,
    pub is_excused: bool,
    pub is_terminating: bool,
}

impl<'a> Budgeted<'a> {
    /// The object's budget first, then the writer's. An unlimited one is left out.
    pub fn all(
        observed: &'a Observed<'a>,
        scope: &'a Scope<'a>,
        detected: Option<&'a Detected<'a>>,
        any_write: Option<&'a Detected<'a>>,
        Circumstances { evidence, is_excused, is_terminating }: Circumstances,
    ) -> SmallVec<[Self; 3]> {
        let budgeted = |(detected, per): (Option<&'a Detected<'a>>, Per)| {
            let Detected { pattern, occurrence } = detected?;
            let pattern = *pattern;
            let (limits, rule) = scope.budget(budgeted_as(pattern, occurrence), per)?;
            let (evidence, is_excused) = if (pattern, per) == (Pattern::Writes, Per::Writer) {
                Default::default()
            } else {
                (evidence, is_excused)
            };
            Some(Self { observed, pattern, occurrence, evidence, scope, per, limits, rule, is_excused, is_terminating })
        };
        let of_object = budgeted((detected, Per::Object));
        // The default policy's doubts about a writer give way to what a user says of the object.
        let is_wanted = |of_writer: &Self| {
            !(of_writer.is_default() && of_writer.limits.iter().all(|limit| limit.is_low))
                || of_object.is_some_and(|it| it.is_default())
        };
        let of_writer = budgeted((detected.filter(|detected| detected.pattern != Pattern::Writes), Per::Writer));
        [of_object, of_writer.filter(is_wanted), budgeted((any_write, Per::Writer))].into_iter().flatten().collect()
    }

    /// The same under another scope, if that has a budget which this one's account can answer for.
    pub fn under<'b>(&self, scope: &'b Scope<'b>) -> Option<Budgeted<'b>>
    where
        'a: 'b,
    {
        let (limits, rule) = scope.budget(budgeted_as(self.pattern, self.occurrence), self.per)?;
        let shares_account = std::ptr::eq(rule, self.rule) || (self.per == Per::Object && !rule.tells_fields_apart());
        shares_account.then_some(Budgeted { scope, limits, rule, ..*self })
    }

    /// Whether writes like this one, with this pause between them, would come to exceed the budget.
    pub fn is_on_course(&self, pause: Span) -> bool {
        let own = self.evidence.signs;
        // Only the history shows these, and there may be none yet.
        let hoped_for = [Sign::Regular, Sign::Answered, Sign::Even]
            .into_iter()
            .fold(own.and(Signs::of_rest(pause, own)), |signs, sign| signs.with(sign, true));
        self.limits.iter().any(|limit| limit.counts(hoped_for) && limit.is_outpaced_by(pause))
    }

    fn is_default(&self) -> bool {
        self.limits.iter().all(|limit| self.rule.has_by_default(budgeted_as(self.pattern, self.occurrence), *limit))
    }

    pub fn enforcement(&self) -> Enforcement<'a> {
        Enforcement::new(self.scope, self.pattern, self.rule)
    }
}

/// Without bodies, a write is taken for a rewrite.
fn budgeted_as(pattern: Pattern, occurrence: &Occurrence<'_>) -> Pattern {
    if occurrence.clues.form == Form::Bodiless { Pattern::Rewrite } else { pattern }
}

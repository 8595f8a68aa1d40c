//! What a policy does about a loop that is over its budget.

use super::{
    document::{Rule, TOP_LEVEL, Who},
    glob::Globs,
    matching::is_writer,
    rules::Policy,
    scope::Scope,
    words::Action,
};
use crate::{pattern::Pattern, time::Span, write::Writer};

pub struct Enforcement<'a> {
    pub action: Action,
    /// The rule to name: the one that chose the action, else the one that set the budget.
    pub rule: &'a str,
    pub refuses: bool,
    pub dry_run: bool,
    pub retry_after: Option<Span>,
    pub annotate_objects: bool,
    policy: &'a Policy,
    winner: Option<&'a Who>,
    named_users: [Option<&'a Globs>; 2],
}

impl<'a> Enforcement<'a> {
    pub fn new(scope: &Scope<'a>, pattern: Pattern, budget_rule: &'a Rule) -> Self {
        let rules = &scope.policy.rules;
        let (chosen_at, action) = scope.first(|rule| rule.action).unwrap_or((rules.len() - 1, Action::default()));
        let chooser = &rules[chosen_at];
        let listed = |(listed_at, listed): (usize, &Vec<Pattern>)| {
            listed.contains(&pattern) || (listed_at > chosen_at && chooser.sets_budget(pattern))
        };
        Self {
            action,
            rule: if chooser.name == TOP_LEVEL { &budget_rule.name } else { &chooser.name },
            refuses: action == Action::Reject && scope.first(|rule| rule.refuse.as_ref()).is_some_and(listed),
            dry_run: scope.first(|rule| rule.dry_run.then_some(())).is_some_and(|(position, ())| position <= chosen_at),
            retry_after: scope.first(|rule| rule.retry_after).map(|(_, period)| period.0),
            annotate_objects: action > Action::Log
                && scope.first(|rule| rule.annotate_objects).is_some_and(|(_, wanted)| wanted),
            policy: scope.policy,
            winner: scope.first(|rule| rule.winner.as_ref()).map(|(_, winner)| winner),
            named_users: [chooser, budget_rule].map(|rule| rule.matches.users.as_ref()),
        }
    }

    pub fn is_protected(&self, writer: &Writer) -> bool {
        let listed = &self.policy.protected;
        let lifted = self.named_users[0].is_some_and(|users| users.texts().any(|user| user == writer.user));
        (writer.is_control_plane() && !lifted)
            || listed.users.matches(&writer.user)
            || writer.groups.iter().any(|group| listed.groups.matches(group))
    }

    pub fn is_person(&self, writer: &Writer) -> bool {
        !writer.is_service_account()
            && !writer.is_control_plane()
            && !self.named_users.iter().flatten().any(|users| users.singles_out(&writer.user))
    }

    pub fn may_refuse(&self, writer: &Writer) -> bool {
        !self.is_protected(writer) && !self.is_person(writer)
    }

    pub fn is_winner(&self, writer: &Writer) -> bool {
        self.winner.is_some_and(|who| {
            (who.users.is_some() || who.groups.is_some() || who.managers.is_some())
                && is_writer(writer, &who.users, &who.groups, &who.managers)
        })
    }
}

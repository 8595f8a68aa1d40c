//! Which rules match a write, and so which settings hold for it.

use super::{
    Action, Globs, Limit, Pattern, Policy, Rule, ShowValues, TOP_LEVEL,
    document::{Match, Who},
};
use crate::{json::Value, time::Span, write::Writer};

/// What rules are matched against.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    /// With its group: `deployments.apps`.
    pub resource: &'a str,
    pub namespace: &'a str,
    pub name: &'a str,
    pub subresource: &'a str,
    pub labels: Option<Value<'a>>,
    pub writer: &'a Writer,
    /// The resource and name of the owner, or of what an Event is about. A rule may name either object.
    pub related: Option<(&'a str, &'a str)>,
    /// An Event's type and reason.
    pub event: Option<(&'a str, &'a str)>,
    pub fields: &'a [&'a str],
}

#[derive(Clone, Copy)]
pub struct Scope<'a> {
    policy: &'a Policy,
    pub subject: Subject<'a>,
}

/// The positions of the rules that can answer what every write asks, so that the others are not read.
#[derive(Clone, Debug)]
pub(super) struct Shortlists {
    /// By pattern, then per object and per writer.
    budgets: Vec<[Vec<usize>; 2]>,
    ignoring: Vec<usize>,
    reads_labels: bool,
}

/// What a policy does about one pattern that is over budget.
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

impl<'a> Subject<'a> {
    pub fn new(resource: &'a str, namespace: &'a str, name: &'a str, writer: &'a Writer) -> Self {
        Self {
            resource,
            namespace,
            name,
            subresource: "",
            labels: None,
            writer,
            related: None,
            event: None,
            fields: &[],
        }
    }
}

impl Policy {
    pub fn scope<'a>(&'a self, subject: Subject<'a>) -> Scope<'a> {
        Scope { policy: self, subject }
    }

    /// Whether any rule looks at labels, which then have to be remembered for writes through `/scale`.
    pub fn reads_labels(&self) -> bool {
        self.shortlists.reads_labels
    }
}

impl Shortlists {
    pub fn of(rules: &[Rule]) -> Self {
        let those = |has: &dyn Fn(&Rule) -> bool| (0..rules.len()).filter(|position| has(&rules[*position])).collect();
        let setting =
            |pattern| [false, true].map(|per_writer| those(&|rule| rule.budget(pattern, per_writer).is_some()));
        Self {
            budgets: Pattern::ALL.iter().copied().map(setting).collect(),
            ignoring: those(&|rule| !rule.ignore_fields.is_empty()),
            reads_labels: rules.iter().any(|rule| rule.matches.reads(&|keys| keys.labels.is_some())),
        }
    }
}

impl<'a> Scope<'a> {
    fn first<T>(&self, setting: impl Fn(&'a Rule) -> Option<T>) -> Option<(usize, T)> {
        let rules = self.policy.rules.iter().enumerate();
        rules
            .filter_map(|(position, rule)| Some((position, setting(rule)?)))
            .find(|(position, _)| self.policy.rules[*position].matches.holds(&self.subject))
    }

    /// The limits and the rule that sets them, unless the pattern is unlimited.
    pub fn budget(&self, pattern: Pattern, per_writer: bool) -> Option<(&'a [Limit], &'a Rule)> {
        let rule = self.matching(&self.policy.shortlists.budgets[pattern as usize][usize::from(per_writer)]).next()?;
        rule.budget(pattern, per_writer).filter(|limits| !limits.is_empty()).map(|limits| (limits, rule))
    }

    /// The rules that ignore some field of this write.
    pub fn ignoring(&self) -> impl Iterator<Item = &'a Rule> {
        self.matching(&self.policy.shortlists.ignoring)
    }

    fn matching(&self, positions: &[usize]) -> impl Iterator<Item = &'a Rule> {
        positions.iter().map(|position| &self.policy.rules[*position]).filter(|rule| rule.matches.holds(&self.subject))
    }

    pub fn show_values(&self) -> ShowValues {
        self.first(|rule| rule.show_values).map(|(_, setting)| setting).unwrap_or_default()
    }

    pub fn showing(&self) -> impl Iterator<Item = &'a Rule> {
        self.policy.rules.iter().filter(|rule| !rule.safe_fields.is_empty() && rule.matches.holds(&self.subject))
    }

    /// A value hidden from one writer's writes must not show in its opponent's, so only the object is matched.
    pub fn redacting(&self) -> impl Iterator<Item = &'a Rule> {
        self.policy
            .rules
            .iter()
            .filter(|rule| !rule.redact_fields.is_empty() && rule.matches.holds_for_object(&self.subject))
    }

    pub fn enforcement(&self, pattern: Pattern, budget_rule: &'a Rule) -> Enforcement<'a> {
        let rules = &self.policy.rules;
        let (chosen_at, action) = self.first(|rule| rule.action).unwrap_or((rules.len() - 1, Action::default()));
        let chooser = &rules[chosen_at];
        let listed = |(listed_at, listed): (usize, &Vec<Pattern>)| {
            listed.contains(&pattern) || (listed_at > chosen_at && chooser.sets_budget(pattern))
        };
        Enforcement {
            action,
            rule: if chooser.name == TOP_LEVEL { &budget_rule.name } else { &chooser.name },
            refuses: action == Action::Reject && self.first(|rule| rule.refuse.as_ref()).is_some_and(listed),
            dry_run: self.first(|rule| rule.dry_run.then_some(())).is_some_and(|(position, ())| position <= chosen_at),
            retry_after: self.first(|rule| rule.retry_after).map(|(_, period)| period.0),
            annotate_objects: action > Action::Log
                && self.first(|rule| rule.annotate_objects).is_some_and(|(_, wanted)| wanted),
            policy: self.policy,
            winner: self.first(|rule| rule.winner.as_ref()).map(|(_, winner)| winner),
            named_users: [chooser, budget_rule].map(|rule| rule.matches.users.as_ref()),
        }
    }
}

impl Enforcement<'_> {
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

impl Rule {
    fn budget(&self, pattern: Pattern, per_writer: bool) -> Option<&[Limit]> {
        if per_writer { &self.writer_budgets } else { &self.budgets }.get(&pattern).map(|budget| &budget.0[..])
    }

    pub(super) fn sets_budget(&self, pattern: Pattern) -> bool {
        self.budgets.contains_key(&pattern) || self.writer_budgets.contains_key(&pattern)
    }

    /// Whether one user's writes to one object can fall now under this rule and now under another.
    pub fn tells_fields_apart(&self) -> bool {
        self.matches.reads(&|keys| keys.fields.is_some())
    }
}

impl Match {
    fn holds(&self, subject: &Subject<'_>) -> bool {
        allows(&self.subresources, subject.subresource)
            && self.event_types.as_ref().is_none_or(|types| subject.event.is_some_and(|(kind, _)| types.matches(kind)))
            && self
                .reasons
                .as_ref()
                .is_none_or(|reasons| subject.event.is_some_and(|(_, reason)| reasons.matches(reason)))
            && self.holds_for_object(subject)
            && is_writer(subject.writer, &self.users, &self.groups, &self.managers)
            && self.fields.as_ref().is_none_or(|fields| subject.fields.iter().any(|path| fields.covers(path)))
            && !self.except.as_ref().is_some_and(|except| except.reads(&Self::has_keys) && except.holds(subject))
    }

    fn holds_for_object(&self, subject: &Subject<'_>) -> bool {
        let is_named = |(resource, name): (&str, &str)| {
            let plural = || resource.bytes().position(|byte| byte == b'.').map(|dot| &resource[..dot]);
            self.resources
                .as_ref()
                .is_none_or(|globs| globs.matches(resource) || plural().is_some_and(|plural| globs.matches(plural)))
                && allows(&self.names, name)
        };
        let has_label = |(key, values): (&String, &Globs)| {
            subject.labels.and_then(|labels| labels.get(key)?.as_str()).is_some_and(|value| values.matches(&value))
        };
        allows(&self.namespaces, subject.namespace)
            && (is_named((subject.resource, subject.name)) || subject.related.is_some_and(is_named))
            && self.labels.iter().flatten().all(has_label)
    }

    fn has_keys(&self) -> bool {
        let Self {
            resources,
            namespaces,
            names,
            subresources,
            labels,
            fields,
            users,
            groups,
            managers,
            event_types,
            reasons,
            except: _,
        } = self;
        [resources, namespaces, names, subresources, users, groups, managers, event_types, reasons]
            .iter()
            .any(|key| key.is_some())
            || labels.is_some()
            || fields.is_some()
    }

    fn reads(&self, key: &impl Fn(&Self) -> bool) -> bool {
        key(self) || self.except.as_ref().is_some_and(|except| except.reads(key))
    }
}

fn allows(globs: &Option<Globs>, text: &str) -> bool {
    globs.as_ref().is_none_or(|globs| globs.matches(text))
}

fn is_writer(writer: &Writer, users: &Option<Globs>, groups: &Option<Globs>, managers: &Option<Globs>) -> bool {
    allows(users, &writer.user)
        && groups.as_ref().is_none_or(|groups| writer.groups.iter().any(|group| groups.matches(group)))
        && managers
            .as_ref()
            .is_none_or(|managers| writer.manager.as_ref().is_some_and(|manager| managers.matches(manager)))
}

//! The policy: how it is written, and which of its settings apply to a write.

mod advice;
mod budget;
mod document;
mod glob;
mod read;
mod scope;
mod words;

use std::sync::LazyLock;

pub use budget::{Budget, Limit, MAX_LIMITS};
pub use document::Rule;
use document::{Document, ProtectedWriters};
pub use glob::{FieldGlobs, Globs};
pub use read::MAX_POLICY_BYTES;
use scope::Shortlists;
pub use scope::{Enforcement, Scope, Subject};
pub(crate) use words::words;
pub use words::{Action, Mode, Pattern, ShowValues, parsed};

use crate::{text::hash_of, time::Span, yaml::Mistake};

pub const DEFAULT_YAML: &str = include_str!("default.yaml");
/// The key of the policy in its ConfigMap.
pub const CONFIGMAP_KEY: &str = "policy.yaml";
pub const PAUSE_ANNOTATION: &str = "churnguard.io/pause";
/// The rule name that stands for the top level.
pub const TOP_LEVEL: &str = "default";

static DEFAULTS: LazyLock<Document> =
    LazyLock::new(|| serde_saphyr::from_str(DEFAULT_YAML).expect("the default policy is valid"));

#[derive(Clone, Debug)]
pub struct Policy {
    mode: Mode,
    /// The off switch.
    pub paused: bool,
    /// Changes when the policy's meaning may have; comments and layout do not affect it.
    pub hash: u64,
    /// Changes when what may be shown does.
    pub visibility: u64,
    pub breaker_users: usize,
    pub breaker_per: Span,
    /// Things that are legal but probably not meant.
    pub advice: Vec<Mistake>,
    protected: ProtectedWriters,
    /// In the order consulted: the user's, the built-in ones, the user's top level, the default top level.
    rules: Vec<Rule>,
    shortlists: Shortlists,
}

impl Default for Policy {
    fn default() -> Self {
        Self::new(Document::default(), 0, Vec::new())
    }
}

impl Policy {
    fn new(mut document: Document, hash: u64, advice: Vec<Mistake>) -> Self {
        let (builtin_rules, default_top) = DEFAULTS.clone().into_rules();
        let (mode, protected) =
            (document.mode.unwrap_or_default(), document.protected_writers.take().unwrap_or_default());
        let (breaker, default_breaker) = (document.breaker.unwrap_or_default(), DEFAULTS.breaker.unwrap_or_default());
        let keeps_builtin_rules = document.builtin_rules.unwrap_or(true);
        let (mut rules, top) = document.into_rules();
        for (position, rule) in rules.iter_mut().enumerate().filter(|(_, rule)| rule.name.is_empty()) {
            rule.name = format!("rule-{}", position + 1);
        }
        rules.extend(builtin_rules.into_iter().filter(|_| keeps_builtin_rules));
        rules.extend([top, default_top]);
        let hiding = rules.iter().filter(|rule| {
            rule.show_values.is_some() || !rule.redact_fields.is_empty() || !rule.safe_fields.is_empty()
        });
        let hiding: Vec<_> = hiding
            .map(|rule| format!("{:?}", (&rule.matches, rule.show_values, &rule.redact_fields, &rule.safe_fields)))
            .collect();
        Self {
            mode,
            paused: false,
            hash,
            visibility: hash_of(hiding.iter().map(String::as_str)),
            breaker_users: breaker.users.or(default_breaker.users).unwrap_or_default() as usize,
            breaker_per: breaker.per.or(default_breaker.per).map_or(Span::ZERO, |per| per.0),
            advice,
            protected,
            shortlists: Shortlists::of(&rules),
            rules,
        }
    }

    /// The mode as written, which the off switch and the breaker may override.
    pub fn mode(&self) -> Mode {
        self.mode
    }

    pub fn schema() -> serde_json::Value {
        schemars::schema_for!(Document).to_value()
    }

    /// The limits that hold where no rule says otherwise.
    pub fn top_level_budget(&self, pattern: Pattern) -> &[Limit] {
        self.rules[self.rules.len() - 2..]
            .iter()
            .find_map(|rule| rule.budgets.get(&pattern))
            .map_or(&[], |budget| &budget.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A stored finding loses its values when this hash changes, so an upgrade must not change it.
    #[test]
    fn the_visibility_hash_keeps_its_recipe() {
        let text = "{apiVersion: churnguard.io/v1, kind: Policy, showValues: all, rules: [{redactFields: [spec.a, 'spec.*', 'b?*'], match: {names: [a*], labels: {k: v}, except: {users: [u]}}}]}";
        assert_eq!(Policy::default().visibility, 0x664f_5e92_2978_800c);
        assert_eq!(Policy::parse(text.as_bytes()).unwrap().visibility, 0x367b_36cd_5781_dc3c);
    }
}

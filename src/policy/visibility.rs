//! Stands for a policy's settings of what may be shown. A finding forgets its values when this key changes.

use super::{
    document::{Match, Rule},
    fields::FieldGlobs,
    words::ShowValues,
};
use crate::{key::VisibilityKey, text::hash_of};

/// Stands for the built-in settings, whatever they are now: the key is stored, and an upgrade must not change it.
const BUILT_IN: &str = "metadata.labels metadata.finalizers metadata.ownerReferences *.metadata.labels *.selector *Selector \
    *.image *.imagePullPolicy *.name *.namespace *.kind *.apiGroup *.apiGroups *.verbs \
    *.serviceAccountName *ClassName *.type *.protocol *.phase *.resources.limits *.resources.requests \
    rules[*].resources *.tolerations *.failurePolicy *.ip *IP *IPs *.addresses *.hostname \
    *.conditions[*].status *.conditions[*].reason";

pub(super) fn key_of(rules: &[Rule]) -> VisibilityKey {
    let has_a_say =
        |rule: &&Rule| rule.show_values.is_some() || !rule.redact_fields.is_empty() || !rule.safe_fields.is_empty();
    let text = |rule: &Rule| format!("{:?}", (&rule.matches, rule.show_values, &rule.redact_fields, &rule.safe_fields));
    let built_in =
        (Match::default(), Some(ShowValues::Safe), FieldGlobs::default(), FieldGlobs::from_iter(BUILT_IN.split(' ')));
    let own = rules.iter().filter(|rule| !rule.is_built_in).filter(has_a_say).map(text);
    let texts: Vec<_> = own.chain([format!("{built_in:?}")]).collect();
    VisibilityKey(hash_of(texts.iter().map(String::as_str)))
}

//! The writes that no policy can refuse.

use std::collections::{HashMap, HashSet};

use crate::{
    key::NamespaceKey,
    time::{Span, Time},
    write::{Observed, Operation, Outcome, Write},
};

const MAX_TERMINATING: usize = 10_000;
/// Another webhook may still refuse the DELETE, so it counts only until a watch can have confirmed it.
const DELETION_ALLOWED: Span = Span::seconds(5);
/// Without a watch, nothing tells when the namespace is gone.
const SEEN_GOING: Span = Span::hours(1);

/// What belongs to churnguard itself.
#[derive(Clone, Debug, Default)]
pub struct Identity {
    pub user: String,
    pub namespace: String,
    /// The policy ConfigMap's namespace and name.
    pub policy: Option<(String, String)>,
}

pub struct Exemptions {
    pub identity: Identity,
    /// The namespaces that a watch shows to be terminating.
    listed: HashSet<NamespaceKey>,
    /// Those that writes suggest to be, and until when.
    reviewed: HashMap<NamespaceKey, Time>,
}

impl Exemptions {
    pub(super) fn new(identity: Identity) -> Self {
        Self { identity, listed: HashSet::new(), reviewed: HashMap::new() }
    }

    pub(super) fn cover(&self, Observed { write, now, .. }: &Observed<'_>) -> bool {
        let (own, namespace) =
            (&self.identity, if write.is("", "namespaces") { &write.name } else { &write.namespace });
        is_exempt_anywhere(write)
            || write.user == own.user
            || (!namespace.is_empty() && *namespace == own.namespace)
            || own.policy.as_ref().is_some_and(|(namespace, name)| {
                write.is("", "configmaps") && write.namespace == *namespace && write.name == *name
            })
            || self.listed.contains(&NamespaceKey::of(namespace))
            || self.reviewed.get(&NamespaceKey::of(namespace)).is_some_and(|until| now < until)
    }

    pub fn on_write(&mut self, write: &Write<'_>, now: Time) {
        if !write.is("", "namespaces") {
            return;
        }
        let (key, is_deletion) = (NamespaceKey::of(&write.name), write.operation == Operation::Delete);
        let is_going = write.body().is_some_and(|body| body.metadata.deleting);
        let lasts = match write.outcome {
            _ if is_going => SEEN_GOING,
            Outcome::Succeeded if is_deletion => SEEN_GOING,
            Outcome::Attempted if is_deletion => DELETION_ALLOWED,
            // The CREATE of a name that is still going fails.
            Outcome::Attempted if write.operation == Operation::Create => return,
            _ => Span::ZERO,
        };
        if self.reviewed.len() >= MAX_TERMINATING {
            self.reviewed.retain(|_, until| *until > now);
        }
        if lasts == Span::ZERO {
            self.reviewed.remove(&key);
        } else if self.reviewed.len() < MAX_TERMINATING {
            self.reviewed.insert(key, now + lasts);
        }
    }

    /// Takes the full list of namespaces being deleted, which is surer than what reviews have shown.
    pub fn set_terminating(&mut self, namespaces: impl IntoIterator<Item = String>, now: Time) {
        self.listed = namespaces.into_iter().map(|name| NamespaceKey::of(&name)).collect();
        // A deletion that was just reviewed may not be in the list yet.
        self.reviewed.values_mut().for_each(|until| *until = (*until).min(now + DELETION_ALLOWED));
    }
}

/// In any cluster and at any time. The API server sends no review for a webhook configuration.
pub(super) fn is_exempt_anywhere(write: &Write<'_>) -> bool {
    write.subresource == "eviction"
        || write.is("coordination.k8s.io", "leases")
        || write.namespace == "kube-system"
        || (write.group == "admissionregistration.k8s.io" && write.resource.ends_with("webhookconfigurations"))
}

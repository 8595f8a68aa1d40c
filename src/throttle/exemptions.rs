//! The writes that no policy can refuse.

use std::collections::HashMap;

use crate::{
    key::NamespaceKey,
    time::{Span, Time},
    write::{Operation, Write},
};

const MAX_TERMINATING: usize = 10_000;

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
    /// The namespaces that are being deleted, and since when that is known.
    terminating: HashMap<NamespaceKey, Time>,
}

impl Exemptions {
    pub(super) fn new(identity: Identity) -> Self {
        Self { identity, terminating: HashMap::new() }
    }

    pub(super) fn cover(&self, write: &Write<'_>) -> bool {
        let (own, namespace) =
            (&self.identity, if write.is("", "namespaces") { &write.name } else { &write.namespace });
        write.subresource == "eviction"
            || write.is("coordination.k8s.io", "leases")
            || write.namespace == "kube-system"
            || write.user == own.user
            || (!namespace.is_empty() && *namespace == own.namespace)
            || own.policy.as_ref().is_some_and(|(namespace, name)| {
                write.is("", "configmaps") && write.namespace == *namespace && write.name == *name
            })
            || self.terminating.contains_key(&NamespaceKey::of(namespace))
    }

    pub fn on_write(&mut self, write: &Write<'_>, now: Time) {
        if !write.is("", "namespaces") {
            return;
        }
        let key = NamespaceKey::of(&write.name);
        if write.operation == Operation::Delete || write.body().is_some_and(|body| body.metadata.deleting) {
            if self.terminating.len() >= MAX_TERMINATING {
                self.terminating.retain(|_, since| now - *since < Span::minutes(10));
            }
            if self.terminating.len() < MAX_TERMINATING {
                self.terminating.insert(key, now);
            }
        } else {
            self.terminating.remove(&key);
        }
    }

    /// Replaces what reviews have shown of namespaces being deleted with the full list.
    pub fn set_terminating(&mut self, namespaces: impl IntoIterator<Item = String>, now: Time) {
        // A deletion that was just reviewed may not be in the list yet.
        self.terminating.retain(|_, since| now - *since < Span::seconds(10));
        self.terminating.extend(namespaces.into_iter().map(|name| (NamespaceKey::of(&name), now)));
    }
}

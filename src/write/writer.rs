use std::borrow::Cow;

use compact_str::CompactString;
use serde::{Deserialize, Serialize};

use super::{Body, Write};
use crate::{json::Value, text::shortened};

/// Stands for the user of a write that was seen through a watch.
pub const UNKNOWN_USER: &str = "(unknown)";

const SERVICE_ACCOUNT: &str = "system:serviceaccount:";
const MAX_GROUPS: usize = 256;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Writer {
    pub user: CompactString,
    pub manager: Option<CompactString>,
    pub manager_source: Option<ManagerSource>,
    pub pod: Option<CompactString>,
    #[serde(skip)]
    pub groups: Vec<CompactString>,
}

/// How the field manager's name was found, from the surest to the least sure.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum ManagerSource {
    Request,
    UserAgent,
    Reporter,
    ManagedFields,
    LastSeen,
}

impl Writer {
    pub fn new(write: &Write<'_>, manager: Option<(&str, ManagerSource)>) -> Self {
        let bounded = |text: &str| CompactString::from(shortened(text, 512));
        Self {
            user: bounded(&write.user),
            manager: manager.map(|(name, _)| bounded(name)),
            manager_source: manager.map(|(_, source)| source),
            pod: write.pod.as_deref().map(bounded),
            groups: groups(write).map(|group| bounded(&group)).collect(),
        }
    }

    /// Whether `new` would make this same writer.
    pub fn describes(&self, write: &Write<'_>, manager: Option<(&str, ManagerSource)>) -> bool {
        self.user == write.user
            && self.pod.as_deref() == write.pod.as_deref()
            && self.manager.as_deref().zip(self.manager_source) == manager
            && groups(write).eq(self.groups.iter().map(CompactString::as_str))
    }

    /// The same user and, as far as anyone knows, the same manager.
    pub fn same_program(&self, other: &Self) -> bool {
        let is_sure = |writer: &Self| writer.manager_source.is_some_and(|source| source != ManagerSource::LastSeen);
        // With no user to go by, the manager is all that tells two writers apart.
        self.user == other.user
            && (self.manager == other.manager || (self.user != UNKNOWN_USER && !(is_sure(self) && is_sure(other))))
    }

    pub fn same_process(&self, other: &Self) -> bool {
        self.same_program(other) && self.pod == other.pod
    }

    pub fn is_service_account(&self) -> bool {
        self.user.starts_with(SERVICE_ACCOUNT)
    }

    /// The control plane, nodes and kube-system's service accounts.
    pub fn is_control_plane(&self) -> bool {
        const USERS: [&str; 7] = [
            "system:serviceaccount:kube-system:",
            "system:kube-",
            "system:apiserver",
            "system:node:",
            "system:cloud-controller-manager",
            "system:k3s-",
            "system:rke2-",
        ];
        USERS.iter().any(|prefix| self.user.starts_with(prefix))
            || self.groups.iter().any(|group| group == "system:nodes")
    }

    pub fn is_autoscaler(&self) -> bool {
        self.user.ends_with(":horizontal-pod-autoscaler")
    }

    /// The user or, where a watch names none, the manager.
    pub fn user_or_manager(&self) -> &str {
        if self.user == UNKNOWN_USER { self.name() } else { &self.user }
    }

    /// The name that an operator would know this writer by.
    pub fn name(&self) -> &str {
        let account =
            if self.is_service_account() { self.user.rsplit(':').next().unwrap_or_default() } else { &self.user };
        // These managers are names of tools or libraries that many writers share.
        const SHARED: [&str; 9] = [
            "kube-controller-manager",
            "kubectl",
            "manager",
            "controller",
            "Go-http-client",
            "OpenAPI-Generator",
            "main",
            "operator",
            "unknown",
        ];
        match self.manager.as_deref() {
            Some(manager) if self.user == UNKNOWN_USER => manager,
            Some(manager) if !SHARED.contains(&manager) && !manager.starts_with("kubectl-") => manager,
            _ => account,
        }
    }

    pub fn heap_bytes(&self) -> usize {
        size_of::<Self>()
            + self.user.len()
            + self.groups.iter().map(|group| size_of::<CompactString>() + group.len()).sum::<usize>()
            + 64
    }
}

fn groups<'a>(write: &Write<'a>) -> impl Iterator<Item = Cow<'a, str>> + use<'a> {
    write.groups.into_iter().flat_map(Value::children).filter_map(Value::as_str).take(MAX_GROUPS)
}

/// The manager of the one managedFields entry that this write added, touched or enlarged.
///
/// An entry that only lost fields belongs to the writer that was overruled.
pub fn changed_manager<'a>(old: Option<&Body<'a>>, new: &Body<'a>) -> Option<Cow<'a, str>> {
    const MAX_ENTRIES: usize = 64;
    let (old, new) = (old.and_then(|old| old.metadata.managed_fields), new.metadata.managed_fields?);
    if old.is_some_and(|old| old.same_bytes(new)) || new.children().nth(MAX_ENTRIES).is_some() {
        return None;
    }
    let earlier = || old.into_iter().flat_map(Value::children).take(2 * MAX_ENTRIES);
    let mut changed =
        new.children().filter(|entry| !earlier().any(|before| before.same_bytes(*entry))).filter(|entry| {
            let same = |before: &Value<'_>, key| before.get(key).map(Value::raw) == entry.get(key).map(Value::raw);
            earlier()
                .find(|before| ["manager", "operation", "subresource"].iter().all(|key| same(before, key)))
                .is_none_or(|before| !same(&before, "time") || owned_fields(*entry) > owned_fields(before))
        });
    let manager = changed.next()?.string("manager");
    (!manager.is_empty() && changed.all(|entry| entry.string("manager") == manager)).then_some(manager)
}

fn owned_fields(entry: Value<'_>) -> usize {
    entry.get("fieldsV1").map_or(0, |fields| memchr::memchr_iter(b'{', fields.raw().as_bytes()).count())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::json::Document;

    fn manager(old: &[(&str, &str, &[&str])], new: &[(&str, &str, &[&str])]) -> Option<String> {
        let [old, new] = [old, new].map(|entries| {
            let entries = entries.iter().map(|(manager, time, fields)| {
                json!({"manager": manager, "time": time, "fieldsV1": fields.iter().map(|field| (*field, json!({}))).collect::<serde_json::Value>()})
            });
            Document::from_json(&json!({"metadata": {"managedFields": entries.collect::<Vec<_>>()}}))
        });
        changed_manager(Body::of(old.root()).as_ref(), &Body::of(new.root()).unwrap()).map(Into::into)
    }

    #[test]
    fn the_manager_that_takes_a_field_is_named_even_within_one_second() {
        let old = [("a", "1", &["x", "y"][..]), ("b", "1", &["z"])];
        assert_eq!(manager(&old, &[("a", "1", &["x"]), ("b", "1", &["y", "z"])]).unwrap(), "b");
        assert_eq!(manager(&old, &[("a", "2", &["x", "y"]), ("b", "1", &["z"])]).unwrap(), "a");
    }

    #[test]
    fn no_manager_is_guessed() {
        assert_eq!(manager(&[("a", "1", &["x", "y"])], &[("a", "1", &["x"])]), None, "a removal");
        assert_eq!(manager(&[], &[("a", "1", &["x"]), ("b", "1", &["y"])]), None, "entries copied from a backup");
    }
}

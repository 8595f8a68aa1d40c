//! The names of objects and of their kinds.

use compact_str::{CompactString, format_compact};
use serde::{Deserialize, Serialize};

use crate::{key::ObjectKey, text::shortened};

/// Names an object. `version` and `uid` say how to reach it, and are no part of its identity.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ObjectRef {
    pub group: CompactString,
    pub version: CompactString,
    pub resource: CompactString,
    pub kind: CompactString,
    /// Empty for a cluster-scoped object.
    pub namespace: CompactString,
    pub name: CompactString,
    pub uid: CompactString,
}

impl ObjectRef {
    pub fn key(&self) -> ObjectKey {
        ObjectKey::of(&self.group, &self.resource, &self.namespace, &self.name)
    }

    /// A forged review may hold names of any length; real ones are at most 253 bytes.
    pub fn bounded(mut self) -> Self {
        let Self { group, version, resource, kind, namespace, name, uid } = &mut self;
        for part in [group, version, resource, kind, namespace, name, uid] {
            if part.len() > 320 {
                *part = shortened(part, 320).into();
            }
        }
        self
    }

    pub fn heap_bytes(&self) -> usize {
        let Self { group, version, resource, kind, namespace, name, uid } = self;
        [group, version, resource, kind, namespace, name, uid]
            .iter()
            .filter(|part| part.is_heap_allocated())
            .map(|part| part.capacity())
            .sum()
    }

    pub fn api_version(&self) -> String {
        if self.group.is_empty() { self.version.to_string() } else { format!("{}/{}", self.group, self.version) }
    }

    pub fn qualified_resource(&self) -> CompactString {
        qualified(&self.group, &self.resource)
    }

    /// `deployment/api`, as kubectl prints it.
    pub fn short(&self) -> String {
        format!("{}/{}", if self.kind.is_empty() { &self.resource } else { &self.kind }.to_lowercase(), self.name)
    }
}

impl std::fmt::Display for ObjectRef {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let kind = if self.kind.is_empty() { &self.resource } else { &self.kind };
        match self.namespace.as_str() {
            "" => write!(f, "{kind} {}", self.name),
            namespace => write!(f, "{kind} {namespace}/{}", self.name),
        }
    }
}

/// `deployments.apps`, or `pods` in the core group.
pub fn qualified(group: &str, resource: &str) -> CompactString {
    let resource = CompactString::new(resource);
    if group.is_empty() { resource } else { resource + "." + group }
}

/// The group and the version.
pub fn split_api_version(api_version: &str) -> (&str, &str) {
    api_version.split_once('/').unwrap_or(("", api_version))
}

/// The usual plural, for a kind that is known only from references to it.
pub fn guess_resource(kind: &str) -> CompactString {
    let kind = CompactString::from_str_to_lowercase(kind);
    match kind.strip_suffix('y') {
        Some(stem) if !stem.ends_with(['a', 'e', 'o', 'u']) => format_compact!("{stem}ies"),
        _ if kind == "endpoints" => kind,
        _ if ["s", "x", "ch", "sh"].iter().any(|end| kind.ends_with(end)) => kind + "es",
        _ => kind + "s",
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn plurals_follow_the_api_conventions() {
        let plurals = ["DaemonSet", "NetworkPolicy", "Gateway", "Ingress", "Endpoints"].map(super::guess_resource);
        assert_eq!(plurals, ["daemonsets", "networkpolicies", "gateways", "ingresses", "endpoints"]);
    }
}

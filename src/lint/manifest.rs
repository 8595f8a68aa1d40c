//! A manifest, and which object it names.

use super::problem::Location;
use crate::{
    json::Document,
    write::{ObjectRef, guess_resource, split_api_version},
    yaml::{Content, Node},
};

const CLUSTER_SCOPED: [&str; 17] = [
    "Namespace",
    "Node",
    "PersistentVolume",
    "ClusterRole",
    "ClusterRoleBinding",
    "CustomResourceDefinition",
    "APIService",
    "PriorityClass",
    "StorageClass",
    "IngressClass",
    "RuntimeClass",
    "CSIDriver",
    "ValidatingWebhookConfiguration",
    "MutatingWebhookConfiguration",
    "ValidatingAdmissionPolicy",
    "ValidatingAdmissionPolicyBinding",
    "FlowSchema",
];

pub struct Source {
    pub file: String,
    pub node: Node,
}

pub struct Manifest<'a> {
    pub file: &'a str,
    pub node: &'a Node,
    pub object: ObjectRef,
    pub document: Document,
}

pub fn is_manifest(node: &Node) -> bool {
    !objects(node).is_empty()
}

/// The object itself, or the items of a List or an array.
fn objects(node: &Node) -> Vec<&Node> {
    let kind = node.get("kind").and_then(Node::as_str).unwrap_or_default();
    match (&node.content, node.get("items")) {
        (Content::List(items), _) => items.iter().flat_map(objects).collect(),
        (_, Some(items)) if kind.ends_with("List") => objects(items),
        _ if matches!(kind, "" | "Kustomization" | "Component")
            && text(node, &["apiVersion"]).starts_with("kustomize.config") =>
        {
            Vec::new()
        }
        _ if !kind.is_empty() && node.get("apiVersion").is_some() && node.get("metadata").is_some() => vec![node],
        _ => Vec::new(),
    }
}

pub fn all<'a>(sources: &'a [Source], default_namespace: &str) -> Vec<Manifest<'a>> {
    let nodes: Vec<_> = sources
        .iter()
        .flat_map(|source| objects(&source.node).into_iter().map(|node| (source.file.as_str(), node)))
        .collect();
    let is_cluster_crd = |node: &&Node| {
        text(node, &["kind"]) == "CustomResourceDefinition" && text(node, &["spec", "scope"]) == "Cluster"
    };
    let cluster_kinds: Vec<_> = nodes
        .iter()
        .map(|(_, node)| *node)
        .filter(is_cluster_crd)
        .map(|node| text(node, &["spec", "names", "kind"]))
        .collect();
    let manifest = |(file, node): &(&'a str, &'a Node)| {
        let (api_version, kind, namespace) =
            (text(node, &["apiVersion"]), text(node, &["kind"]), text(node, &["metadata", "namespace"]));
        let namespace = match &*namespace {
            _ if CLUSTER_SCOPED.contains(&&*kind) || cluster_kinds.contains(&kind) => "",
            "" => default_namespace,
            stated => stated,
        };
        let object = reference(&api_version, &kind, namespace, &text(node, &["metadata", "name"]));
        Manifest { file, node, object, document: Document::from_json(&node.to_json()) }
    };
    nodes.iter().map(manifest).collect()
}

pub fn reference(api_version: &str, kind: &str, namespace: &str, name: &str) -> ObjectRef {
    let (group, version) = split_api_version(api_version);
    // These kinds have moved, and are the same objects in either group.
    let group = match (group, kind) {
        ("extensions" | "", "Deployment" | "DaemonSet" | "ReplicaSet" | "StatefulSet") => "apps",
        ("extensions", "Ingress" | "NetworkPolicy") => "networking.k8s.io",
        _ => group,
    };
    ObjectRef {
        group: group.into(),
        version: version.into(),
        resource: guess_resource(kind),
        kind: kind.into(),
        namespace: namespace.into(),
        name: name.into(),
        uid: "".into(),
    }
}

/// The scalar at `keys` as text, or an empty string.
pub fn text(node: &Node, keys: &[&str]) -> String {
    match node.at(keys).map(|node| &node.content) {
        Some(Content::Scalar(serde_json::Value::String(text))) => text.clone(),
        Some(Content::Scalar(scalar)) if !scalar.is_null() => scalar.to_string(),
        _ => String::new(),
    }
}

impl Manifest<'_> {
    pub fn location(&self, node: &Node) -> Location {
        Location { file: self.file.into(), line: node.place.line }
    }

    /// Of the value at `keys`, or else of the manifest.
    pub fn location_of(&self, keys: &[&str]) -> Location {
        self.location(self.node.at(keys).unwrap_or(self.node))
    }
}

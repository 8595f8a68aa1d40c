//! Small manifests.

use serde_json::{Value, json};

pub const FINDINGS: &str = "/apis/churnguard.io/v1/churnfindings";
pub const WEBHOOK_CONFIGURATION: &str =
    "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/churnguard";
pub const POLICY: &str = "/api/v1/namespaces/churnguard/configmaps/churnguard-policy";
pub const WORKLOAD_CONTROLLERS: &str = "deployment,replicaset,daemonset,horizontalpodautoscaling";

/// In the namespace `shop`. The members of `content` go beside `metadata`.
pub fn object(api_version: &str, kind: &str, name: &str, content: Value) -> Value {
    with(json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "namespace": "shop"}}), content)
}

/// Applies a merge patch.
pub fn with(mut object: Value, patch: Value) -> Value {
    json_patch::merge(&mut object, &patch);
    object
}

pub fn in_namespace(object: Value, namespace: Option<&str>) -> Value {
    with(object, json!({"metadata": {"namespace": namespace}}))
}

pub fn configmap(name: &str, value: impl ToString) -> Value {
    object("v1", "ConfigMap", name, json!({"data": {"value": value.to_string()}}))
}

pub fn workload(kind: &str, name: &str, image: &str, replicas: Option<u32>) -> Value {
    let template =
        json!({"metadata": {"labels": {"app": name}}, "spec": {"containers": [{"name": "main", "image": image}]}});
    object(
        "apps/v1",
        kind,
        name,
        json!({"spec": {"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template}}),
    )
}

/// Without metrics, the autoscaler still raises its target to the minimum.
pub fn autoscaler(target: &str, minimum: u32) -> Value {
    let spec = json!({"scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": target}, "minReplicas": minimum, "maxReplicas": 9});
    object("autoscaling/v2", "HorizontalPodAutoscaler", target, json!({"spec": spec}))
}

/// Of a namespaced kind in `example.com/v1` that takes any content.
pub fn definition(kind: &str, short_names: &[&str]) -> Value {
    let plural = format!("{}s", kind.to_lowercase());
    let version = json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}}});
    let spec = json!({"group": "example.com", "scope": "Namespaced", "names": {"kind": kind, "plural": plural, "shortNames": short_names}, "versions": [version]});
    in_namespace(
        object(
            "apiextensions.k8s.io/v1",
            "CustomResourceDefinition",
            &format!("{plural}.example.com"),
            json!({"spec": spec}),
        ),
        None,
    )
}

/// `body` is all that follows the first two keys.
pub fn policy(body: &str) -> String {
    format!("apiVersion: churnguard.io/v1\nkind: Policy\n{body}\n")
}

pub fn policy_configmap(body: &str) -> Value {
    in_namespace(
        object("v1", "ConfigMap", "churnguard-policy", json!({"data": {"policy.yaml": policy(body)}})),
        Some("churnguard"),
    )
}

pub fn resource_of(object: &Value) -> String {
    let kind = object["kind"].as_str().unwrap().to_lowercase();
    match kind.strip_suffix('y') {
        Some(stem) => format!("{stem}ies"),
        None if kind == "endpoints" => kind,
        None if kind.ends_with('s') => kind + "es",
        None => kind + "s",
    }
}

pub fn path(object: &Value) -> String {
    let (api_version, metadata) = (object["apiVersion"].as_str().unwrap(), &object["metadata"]);
    let namespace =
        metadata["namespace"].as_str().map(|namespace| format!("namespaces/{namespace}/")).unwrap_or_default();
    format!(
        "/api{}/{api_version}/{namespace}{}/{}",
        if api_version == "v1" { "" } else { "s" },
        resource_of(object),
        metadata["name"].as_str().unwrap()
    )
}

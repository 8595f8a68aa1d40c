//! Two Flux objects that apply the same thing.

use std::collections::HashMap;

use super::{
    manifest::{Manifest, text},
    problem::Problem,
};
use crate::json::Value;

pub fn find(manifests: &[Manifest<'_>]) -> Vec<Problem> {
    let (mut firsts, mut problems) = (HashMap::new(), Vec::new());
    for second in manifests.iter().filter(|manifest| text(manifest.node, &["spec", "suspend"]) != "true") {
        let (place, what, identities, fix) = match (&*second.object.group, &*second.object.kind) {
            ("helm.toolkit.fluxcd.io", "HelmRelease") => {
                let (name, identities) = release(second);
                ("releaseName", format!("manage the Helm release {name}"), identities, "releaseName")
            }
            ("kustomize.toolkit.fluxcd.io", "Kustomization") => {
                let (path, identity) = build(second);
                (
                    "path",
                    format!("apply {path} from one source to one place"),
                    vec![identity],
                    "path or targetNamespace",
                )
            }
            _ => continue,
        };
        let cluster = local_setting(second, &["kubeConfig"]);
        let rivals: Vec<&Manifest<'_>> =
            identities.into_iter().map(|it| *firsts.entry((it, cluster.clone())).or_insert(second)).collect();
        if let Some(first) = rivals.into_iter().find(|first| first.object.key() != second.object.key()) {
            let message = format!(
                "It and {} both {what}, and each will undo the other. Keep one, or give each its own {fix}.",
                first.object
            );
            problems.push(Problem::error(
                "two-flux-objects",
                second,
                message,
                [first, second].map(|it| it.location_of(&["spec", place])),
            ));
        }
    }
    problems
}

/// Its name, and that with the namespace of its records and with that of its objects.
fn release(manifest: &Manifest<'_>) -> (String, Vec<String>) {
    let spec = |key| Some(text(manifest.node, &["spec", key])).filter(|value| !value.is_empty());
    let prefix = spec("targetNamespace").map(|target| target + "-").unwrap_or_default();
    let name = spec("releaseName").unwrap_or(format!("{prefix}{}", manifest.object.name));
    let identity = |key| format!("{key} {name} {}", spec(key).as_deref().unwrap_or(&manifest.object.namespace));
    (name.clone(), vec![identity("storageNamespace"), identity("targetNamespace")])
}

/// Its path, and all that decides which objects come of it.
fn build(manifest: &Manifest<'_>) -> (String, String) {
    let spec = |keys: &[&str]| text(manifest.node, &[&["spec"], keys].concat());
    let path = spec(&["path"]);
    let path = format!("./{}", path.split('/').filter(|part| !matches!(*part, "" | ".")).collect::<Vec<_>>().join("/"));
    let namespace = Some(spec(&["sourceRef", "namespace"]))
        .filter(|it| !it.is_empty())
        .unwrap_or(manifest.object.namespace.to_string());
    let setting = |keys: &[&str]| manifest.document.root().get("spec")?.at(keys);
    let renaming = setting(&["patches"]).filter(|patches| patches.raw().contains("/metadata/name"));
    let parts = (
        [&["sourceRef", "kind"][..], &["sourceRef", "name"], &["targetNamespace"], &["namePrefix"], &["nameSuffix"]]
            .map(spec),
        [renaming, setting(&["postBuild", "substitute"])].map(|value| value.map(Value::fingerprint)),
        local_setting(manifest, &["postBuild", "substituteFrom"]),
    );
    (path.clone(), format!("{path} {namespace} {parts:?}"))
}

/// A setting that names objects in the manifest's own namespace.
fn local_setting(manifest: &Manifest<'_>, keys: &[&str]) -> Option<(String, u64)> {
    Some((manifest.object.namespace.to_string(), manifest.document.root().get("spec")?.at(keys)?.fingerprint()))
}

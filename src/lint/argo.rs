//! An Argo CD Application that ignores a field has already settled the fight over it.

use super::{
    manifest::{Manifest, items, text},
    problem::Problem,
};
use crate::yaml::Node;

const RESPECT: &str = "RespectIgnoreDifferences=true";

/// Each with its spec.
pub struct Applications<'a>(Vec<(&'a Manifest<'a>, &'a Node)>);

impl<'a> Applications<'a> {
    pub fn among(manifests: &'a [Manifest<'a>]) -> Self {
        let spec = |manifest: &'a Manifest<'a>| match (&*manifest.object.group, &*manifest.object.kind) {
            ("argoproj.io", "Application") => Some((manifest, manifest.node.get("spec")?)),
            ("argoproj.io", "ApplicationSet") => Some((manifest, manifest.node.at(&["spec", "template", "spec"])?)),
            _ => None,
        };
        Self(manifests.iter().filter_map(spec).collect())
    }

    /// `pointer` leads to the field of `manifest` that the problem is about.
    pub fn unless_ignored(&self, mut problem: Problem, manifest: &Manifest<'_>, pointer: &str) -> Option<Problem> {
        let mut ignoring =
            self.0.iter().filter(|(_, spec)| deploys_to(spec, manifest)).filter_map(|(application, spec)| {
                let rule = items(spec, &["ignoreDifferences"]).iter().find(|rule| covers(rule, manifest, pointer))?;
                let is_respected =
                    items(spec, &["syncPolicy", "syncOptions"]).iter().any(|option| option.as_str() == Some(RESPECT));
                Some((application, rule, is_respected))
            });
        if ignoring.clone().any(|(.., is_respected)| is_respected) {
            return None;
        }
        if let Some((application, rule, _)) = ignoring.next() {
            problem.message = format!(
                "{} ignores {pointer} when it compares, but each sync still resets it. Add {RESPECT} to its syncPolicy.syncOptions.",
                application.object
            );
            problem.locations.push(application.location(rule));
        }
        Some(problem)
    }
}

/// A manifest that names no namespace takes the destination's. That of an ApplicationSet may be a template.
fn deploys_to(spec: &Node, manifest: &Manifest<'_>) -> bool {
    let (destination, stated) =
        (text(spec, &["destination", "namespace"]), text(manifest.node, &["metadata", "namespace"]));
    destination.is_empty() || stated.is_empty() || destination == stated || destination.contains("{{")
}

fn covers(rule: &Node, manifest: &Manifest<'_>, pointer: &str) -> bool {
    let object = &manifest.object;
    let fits = |key, own: &str| wildmatch::WildMatch::new(&text(rule, &[key])).matches(own);
    let is_free_or = |key, own: &str| own.is_empty() || [own, ""].contains(&&*text(rule, &[key]));
    let listed = |key| items(rule, &[key]).iter().filter_map(Node::as_str);
    let of_jq = |path: &str| path.trim().replace('?', "").replace("[]", ".*").replace(['.', '['], "/").replace(']', "");
    let leads_to_field = |path: String| {
        let mut keys = pointer.split('/');
        path.len() > 1 && path.split('/').all(|key| keys.next().is_some_and(|own| key == own || key == "*"))
    };
    let is_other_writer = |manager: &str| match pointer {
        "/spec/replicas" => manager == "kube-controller-manager",
        "/rules" => manager.contains("aggregation"),
        _ => manager.contains("cainjector") || manager.contains("service-ca"),
    };
    fits("group", &object.group)
        && fits("kind", &object.kind)
        && is_free_or("name", &object.name)
        && is_free_or("namespace", &text(manifest.node, &["metadata", "namespace"]))
        && (listed("jsonPointers").map(String::from).chain(listed("jqPathExpressions").map(of_jq)).any(leads_to_field)
            || listed("managedFieldsManagers").any(is_other_writer))
}

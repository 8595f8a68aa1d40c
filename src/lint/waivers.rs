//! The annotation `lint.churnguard.io/CHECK: REASON` waives that check for the problems that its object is part of.

use serde::Serialize;

use super::{
    manifest::{Manifest, members, text},
    problem::Problem,
};
use crate::words::UnknownWord;

const PREFIX: &str = "lint.churnguard.io/";
const CHECKS: [&str; 10] = [
    "duplicate-object",
    "overlapping-selectors",
    "replicas-with-autoscaler",
    "two-autoscalers",
    "vertical-and-horizontal",
    "two-secret-owners",
    "two-flux-objects",
    "aggregated-rules",
    "injected-ca-bundle",
    "rewritten-quantity",
];

#[derive(Serialize)]
pub struct Waived {
    #[serde(flatten)]
    pub problem: Problem,
    pub reason: String,
}

/// Splits off the waived problems. A waiver that cannot work is a problem itself.
pub fn apply(problems: Vec<Problem>, manifests: &[Manifest<'_>]) -> (Vec<Problem>, Vec<Waived>) {
    let (mut kept, mut waived): (Vec<_>, _) = (manifests.iter().flat_map(mistakes).collect(), Vec::new());
    for problem in problems {
        let key = format!("{PREFIX}{}", problem.check);
        let mut reasons = problem
            .locations
            .iter()
            .map(|place| text(manifests[place.manifest].node, &["metadata", "annotations", &key]));
        match reasons.find(|reason| is_reason(reason)) {
            Some(reason) => waived.push(Waived { problem, reason }),
            None => kept.push(problem),
        }
    }
    (kept, waived)
}

fn is_reason(text: &str) -> bool {
    !matches!(text.trim(), "" | "true" | "false")
}

fn mistakes(manifest: &Manifest<'_>) -> Vec<Problem> {
    let mistake = |(key, reason): &(String, _)| {
        let message = match key.strip_prefix(PREFIX)? {
            check if !CHECKS.contains(&check) => UnknownWord::new("check", check, &CHECKS).to_string(),
            _ if is_reason(&text(reason, &[])) => return None,
            _ => format!("{key} waives nothing without a reason. Write why the check does not apply as its value."),
        };
        Some(Problem::error("bad-waiver", manifest, message, [manifest.location(reason)]))
    };
    members(manifest.node, &["metadata", "annotations"]).iter().filter_map(mistake).collect()
}

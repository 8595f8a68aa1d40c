//! Which entries a replay is asked to judge.

use super::clusters;
use crate::{json::Value, time::Time};

#[derive(Clone, Default)]
pub struct Sieve {
    pub since: Option<Time>,
    pub until: Option<Time>,
    pub cluster: Option<String>,
    pub namespace: Option<String>,
}

impl Sieve {
    pub(super) fn passes(&self, entry: Value<'_>, time: Time, cluster: &str) -> bool {
        let is_in_namespace = |wanted: &String| {
            let target = entry.get("objectRef").or(entry.get("request"));
            // A definition tells how to read the writes to its kind, in any namespace.
            let resource = target.and_then(|target| target.get("resource"));
            target.is_some_and(|target| target.string("namespace") == *wanted)
                || resource.is_some_and(|resource| resource.raw().contains("\"customresourcedefinitions\""))
        };
        self.since.is_none_or(|since| time >= since)
            && self.until.is_none_or(|until| time <= until)
            && self.cluster.as_ref().is_none_or(|wanted| clusters::is_called(cluster, wanted))
            && self.namespace.as_ref().is_none_or(is_in_namespace)
    }
}

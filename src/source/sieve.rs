//! Which entries a replay is asked to judge.

use super::{clusters, entry::NEVER};
use crate::{json::Value, time::Time};

#[derive(Clone, Default)]
pub struct Sieve {
    pub since: Option<Time>,
    pub until: Option<Time>,
    pub cluster: Option<String>,
    pub namespace: Option<String>,
}

impl Sieve {
    /// `is_in` tells whether the entry concerns a namespace.
    pub(super) fn passes(&self, time: Time, cluster: &str, is_in: impl FnOnce(&str) -> bool) -> bool {
        self.spans(time)
            && self.cluster.as_ref().is_none_or(|wanted| clusters::is_called(cluster, wanted))
            && self.namespace.as_deref().is_none_or(is_in)
    }

    /// What has no time may lie in any span.
    pub(super) fn spans(&self, time: Time) -> bool {
        time == NEVER || (self.since.is_none_or(|since| time >= since) && self.until.is_none_or(|until| time <= until))
    }
}

/// For a review or an audit event.
pub(super) fn concerns(write: Value<'_>, namespace: &str) -> bool {
    target(write).is_some_and(|target| target.string("namespace") == namespace)
}

pub(super) fn is_of_definition(write: Value<'_>) -> bool {
    let resource = target(write).and_then(|target| target.get("resource"));
    resource.is_some_and(|resource| resource.raw().contains("\"customresourcedefinitions\""))
}

fn target(write: Value<'_>) -> Option<Value<'_>> {
    write.get("objectRef").or(write.get("request"))
}

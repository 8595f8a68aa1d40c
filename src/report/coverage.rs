//! What a scan could and could not see.

use serde::{Deserialize, Serialize};

use super::wording::{NAMED, instant, some_of};
use crate::{
    text::{counted, listed},
    time::Time,
};

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Coverage {
    /// Null for all.
    pub namespace: Option<String>,
    /// The one namespace in which some kinds were read, for want of permission in all.
    pub narrowed_to: Option<String>,
    pub kinds: Vec<String>,
    pub metadata_only: Vec<String>,
    pub without_past: Vec<String>,
    pub with_gaps: Vec<String>,
    pub unread: Vec<Unread>,
    pub changes: u64,
    /// The oldest change on offer.
    pub reaches_back_to: Option<Time>,
    pub began: Time,
    pub ended: Time,
    /// Where its metrics could be read.
    pub api_server_started: Option<Time>,
    pub estimated_noops: Option<Vec<Noops>>,
    pub requests: u64,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Unread {
    /// A resource, or an API version that did not answer.
    pub resource: String,
    #[serde(rename = "forbidden")]
    pub is_forbidden: bool,
    pub reason: String,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Noops {
    pub resource: String,
    pub count: u64,
    pub per_minute: f64,
}

impl Coverage {
    pub fn sentences(&self) -> Vec<String> {
        let place =
            self.namespace.as_ref().map_or("all namespaces".into(), |namespace| format!("namespace {namespace}"));
        let kinds = if self.kinds.len() <= NAMED {
            listed(&self.kinds, "and")
        } else {
            counted(self.kinds.len() as u64, "kind")
        };
        let (changes, requests) = (counted(self.changes, "change"), counted(self.requests, "request"));
        let mut sentences = vec![format!(
            "Scanned {kinds} in {place} for {}: {changes}, with {requests}.",
            (self.ended - self.began).rounded()
        )];
        let restart = self
            .api_server_started
            .map(|started| format!(" The API server started {} ago.", (self.ended - started).rounded()));
        sentences.push(match self.reaches_back_to {
            Some(oldest) => format!(
                "The past reaches back {}, to {}. For a busy kind it is shorter.",
                (self.began - oldest).rounded(),
                instant(oldest)
            ),
            None => format!(
                "No past was on offer, so this covers only the time since the scan began.{}",
                restart.unwrap_or_default()
            ),
        });
        let forbidden: Vec<_> =
            self.unread.iter().filter(|unread| unread.is_forbidden).map(|unread| unread.resource.clone()).collect();
        for (kinds, words) in [
            (&self.without_past, "Watched from now on only, with no past"),
            (&self.with_gaps, "Some changes were missed when a watch broke"),
            (&self.metadata_only, "Read as metadata only, unless you name them"),
            (&forbidden, "No permission to watch"),
        ] {
            sentences.extend((!kinds.is_empty()).then(|| format!("{words}: {}.", some_of(kinds))));
        }
        sentences.extend(
            self.narrowed_to.iter().map(|namespace| format!("Some kinds could be read only in namespace {namespace}.")),
        );
        let failed = self.unread.iter().filter(|unread| !unread.is_forbidden);
        sentences.extend(
            failed
                .clone()
                .take(NAMED)
                .map(|unread| format!("Could not read {}: {}.", unread.resource, unread.reason.trim_end())),
        );
        sentences.extend(
            Some(failed.count())
                .filter(|count| *count > NAMED)
                .map(|count| format!("Nor {} more; -o json lists them.", count - NAMED)),
        );
        sentences.push(match self.estimated_noops.as_deref() {
            None => "No-ops could not be estimated: that needs the API server's /metrics.".into(),
            Some([]) => "An estimate from one API server's metrics shows no no-ops.".into(),
            Some(estimates) => {
                let rates: Vec<_> =
                    estimates.iter().map(|noops| format!("{} {}", noops.resource, noops.per_minute)).collect();
                format!(
                    "No-ops a minute in all namespaces, as an estimate from one API server's metrics: {}.",
                    some_of(&rates)
                )
            }
        });
        sentences.push(
            "Only the webhook or an audit log shows who makes no-ops, who deletes, and the writers' users.".into(),
        );
        sentences
    }
}

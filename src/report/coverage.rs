//! What a scan could and could not see.

use serde::{Deserialize, Serialize};

use super::wording::some_of;
use crate::{
    text::{counted, listed},
    time::{Span, Time},
};

/// Six rounds of a loop at the pace of most resyncs, and of Argo CD's self-heal.
const LONG_ENOUGH: Span = Span::minutes(30);
/// Fewer could hardly be a loop.
const MANY_UPDATES: u64 = 8;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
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
    /// Those that are updates of the `metadata_only` kinds, and so were not judged.
    pub unread_updates: u64,
    /// The oldest change that the API server had kept, of any kind.
    pub reaches_back_to: Option<Time>,
    /// The kinds whose past does not reach that far, the shortest first.
    pub short_pasts: Vec<ShortPast>,
    pub began: Time,
    pub ended: Time,
    /// Where its metrics could be read.
    pub api_server_started: Option<Time>,
    pub estimated_noops: Option<Vec<Noops>>,
    pub requests: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ShortPast {
    pub resource: String,
    pub reaches_back_to: Time,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Unread {
    /// A resource, or an API version that did not answer.
    pub resource: String,
    #[serde(rename = "forbidden")]
    pub is_forbidden: bool,
    pub reason: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Noops {
    pub resource: String,
    pub count: u64,
    pub per_minute: f64,
}

impl Coverage {
    /// Which kinds, and where.
    pub fn scope(&self) -> String {
        let place =
            self.namespace.as_ref().map_or("all namespaces".into(), |namespace| format!("namespace {namespace}"));
        let is_few = self.kinds.len() <= 2;
        format!(
            "{} in {place}",
            if is_few { listed(&self.kinds, "and") } else { counted(self.kinds.len() as u64, "kind") }
        )
    }

    /// What every scan has to say, in a line or two.
    pub fn extent(&self) -> String {
        let (scope, changes) = (self.scope(), counted(self.changes, "change"));
        let span = (self.ended - self.reaches_back_to.unwrap_or(self.began)).rounded();
        format!("Scanned {scope}: {changes} in the last {span}. A watch does not show who makes no-ops or who deletes.")
    }

    /// The estimate, if it shows any.
    pub fn noops(&self) -> Option<String> {
        let rates =
            self.estimated_noops.iter().flatten().map(|noops| format!("{} {}", noops.resource, noops.per_minute));
        let rates = Some(rates.collect::<Vec<_>>()).filter(|rates| !rates.is_empty())?;
        Some(format!("No-ops a minute in all namespaces, by one API server's metrics: {}.", some_of(&rates)))
    }

    /// Where a loop may have been missed.
    pub fn gaps(&self) -> Vec<String> {
        self.short_past().into_iter().chain(self.unseen()).collect()
    }

    /// What could not be watched, or not all the time.
    pub fn unseen(&self) -> Vec<String> {
        let (forbidden, failed): (Vec<_>, Vec<_>) = self.unread.iter().partition(|unread| unread.is_forbidden);
        let forbidden: Vec<_> = forbidden.iter().map(|unread| unread.resource.clone()).collect();
        let failed: Vec<_> = failed.iter().map(|it| format!("{} ({})", it.resource, it.reason.trim_end())).collect();
        let lists = [
            (&self.with_gaps, "Some changes were missed"),
            (&forbidden, "No permission to watch"),
            (&failed, "Could not read"),
        ];
        let lists = lists.into_iter().filter(|(kinds, _)| !kinds.is_empty());
        let narrowed =
            self.narrowed_to.iter().map(|name| format!("Some kinds could be read only in namespace {name}."));
        let unread = (self.unread_updates >= MANY_UPDATES).then(|| {
            let kinds = listed(&self.metadata_only, "and");
            format!(
                "{} of {kinds} were not judged: name that kind to have it read.",
                counted(self.unread_updates, "update")
            )
        });
        lists.map(|(kinds, words)| format!("{words}: {}.", some_of(kinds))).chain(narrowed).chain(unread).collect()
    }

    /// All of it, for a file that is read later.
    pub fn sentences(&self) -> Vec<String> {
        let lists =
            [(&self.without_past, "Watched from the start only"), (&self.metadata_only, "Read as metadata only")];
        let lists = lists.into_iter().filter(|(kinds, _)| !kinds.is_empty());
        let unknown =
            self.estimated_noops.is_none().then(|| "No-ops could not be estimated: that needs /metrics.".into());
        ([self.extent()].into_iter().chain(self.noops()).chain(unknown).chain(self.gaps()))
            .chain(lists.map(|(kinds, words)| format!("{words}: {}.", some_of(kinds))))
            .collect()
    }

    fn short_past(&self) -> Option<String> {
        let advice = format!("To find a loop that goes round every 5m, watch with --for {LONG_ENOUGH}.");
        if self.reaches_back_to.is_none() {
            let restart =
                self.api_server_started.map(|started| format!(" It started {} ago.", (self.ended - started).rounded()));
            let said = format!("The API server kept no earlier changes.{} {advice}", restart.unwrap_or_default());
            return (self.ended - self.began < LONG_ENOUGH).then_some(said);
        }
        let length = |past: &ShortPast| self.ended - past.reaches_back_to;
        let short = self.short_pasts.iter().filter(|past| length(past) < LONG_ENOUGH);
        let short: Vec<_> = short.map(|past| format!("{} of {}", length(past).rounded(), past.resource)).collect();
        (!short.is_empty()).then(|| format!("It saw only the last {}. {advice}", some_of(&short)))
    }
}

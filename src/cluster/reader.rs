//! Reads a cluster's findings as the user, for the command line.

use std::collections::HashMap;

use futures::StreamExt;
use k8s_openapi::api::coordination::v1::Lease;
use kube::{
    Api,
    runtime::{
        WatchStreamExt,
        watcher::{self, Event},
    },
};

use super::{
    api::{self, Failure, bounded},
    findings::{self, NO_CRD},
    lease::{self, Pulse},
    login::{AccessError, Login},
};
use crate::{
    finding::{Finding, State},
    product::NAME,
    report::Report,
    text::counted,
    time::{Span, Time},
    words::words,
};

/// Allows for the difference between this machine's clock and the leader's.
const STALE_LEASE: Span = Span::minutes(1);

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("{NO_CRD}")]
    NoCrd,
    #[error(
        "you have no permission to list churnfindings in {place}; ask for the ClusterRole view or churnguard-view there, or pick a namespace with -n"
    )]
    Forbidden { place: String },
    #[error(transparent)]
    Other(AccessError),
}

/// Each is given the namespace of the install.
#[derive(Debug, thiserror::Error)]
pub enum NoPulse {
    #[error("Whether churnguard is running is unknown: you may not read the Lease {0}/{NAME}.")]
    Unreadable(String),
    #[error(
        "churnguard does not seem to be running: there is no Lease {0}/{NAME}. It keeps one only with --leader-elect; if it lives elsewhere, pass --install-namespace."
    )]
    NoLease(String),
    #[error(
        "churnguard is not running, so it is blind since {silence} ago, when it was last heard from. See `kubectl -n {namespace} get pods`."
    )]
    Silent { namespace: String, silence: Span },
}

pub struct Reader(pub Login);

words!(Transition, "transition" {
    #[default]
    Existing = "existing",
    Opened = "opened",
    Updated = "updated",
    Resolved = "resolved",
});

/// Tells real changes from what a watch repeats after a reconnect, or when a finding expires or moves.
#[derive(Default)]
struct Tracker {
    known: HashMap<String, Finding>,
    has_listed: bool,
}

impl Reader {
    /// In one namespace, or in all.
    pub async fn findings(&self, namespace: Option<&str>) -> Result<Vec<Finding>, ReadError> {
        let mut found = Vec::new();
        let listed = findings::list(&findings::api_in(&self.0.client, namespace), |object| {
            found.extend(findings::stored_in(&object).map(|stored| stored.finding))
        })
        .await;
        listed.map_err(|failure| self.explain(failure, namespace))?;
        // A finding that is moving to another namespace is in both for a moment.
        found.sort_by(|a, b| a.id.cmp(&b.id).then(b.last_seen.cmp(&a.last_seen)));
        found.dedup_by(|a, b| a.id == b.id);
        Ok(found)
    }

    /// Calls `show` with each change until it fails. An outage is waited out, and passed to `warn` once.
    pub async fn watch<E>(
        &self,
        namespace: Option<&str>,
        mut show: impl FnMut(Transition, &Finding) -> Result<(), E>,
        warn: impl Fn(&str),
    ) -> Result<(), E> {
        let mut events = watcher::watcher(
            findings::api_in(&self.0.client, namespace),
            watcher::Config::default().timeout(api::WATCH_SECONDS),
        )
        .backoff(api::backoff())
        .boxed();
        let (mut tracker, mut is_down) = (Tracker::default(), false);
        while let Some(event) = events.next().await {
            match event.map_err(Failure::from) {
                Ok(Event::InitApply(object) | Event::Apply(object)) => {
                    is_down = false;
                    if let Some(stored) = findings::stored_in(&object)
                        && let Some(transition) = tracker.see(&stored.finding)
                    {
                        show(transition, &stored.finding)?;
                    }
                }
                Ok(Event::InitDone) => tracker.has_listed = true,
                Ok(Event::Init | Event::Delete(_)) => {}
                Err(expired) if expired.is(410) => {}
                Err(failure) => {
                    if !std::mem::replace(&mut is_down, true) {
                        warn(&format!("{}; trying again", self.explain(failure, namespace)));
                    }
                }
            }
        }
        Ok(())
    }

    /// Adds to the report how the webhook is doing. Gives a sentence on that, which is an error if it may not be running.
    pub async fn add_pulse(&self, namespace: &str, report: &mut Report) -> Result<String, NoPulse> {
        let Pulse { status, overview, .. } = self.pulse(namespace, report.as_of).await?;
        let traffic = match overview.last_write {
            Some(last) => format!(
                "and has seen {}, the last {} ago",
                counted(overview.writes, "write"),
                (report.as_of - last).rounded()
            ),
            None => "but has seen no writes yet; `churnguard doctor` checks the install".into(),
        };
        let problem =
            status.policy_error.as_ref().or(status.problems.first()).map(|problem| format!(" It reports: {problem}"));
        let sentence =
            format!("churnguard is running in {} mode {traffic}.{}", status.mode, problem.unwrap_or_default());
        (report.status, report.overview) = (Some(status), Some(overview));
        Ok(sentence)
    }

    pub(super) async fn pulse(&self, namespace: &str, now: Time) -> Result<Pulse, NoPulse> {
        let lease = bounded(Api::<Lease>::namespaced(self.0.client.clone(), namespace).get_opt(NAME)).await;
        let lease = lease
            .map_err(|_| NoPulse::Unreadable(namespace.into()))?
            .ok_or_else(|| NoPulse::NoLease(namespace.into()))?;
        let silence = now
            - lease.spec.as_ref().and_then(|spec| spec.renew_time.as_ref()).map_or(Time(0), |renewed| renewed.0.into());
        if lease::holder(&lease).is_none() || silence > STALE_LEASE {
            return Err(NoPulse::Silent { namespace: namespace.into(), silence: silence.rounded() });
        }
        Ok(lease::pulse_of(&lease))
    }

    fn explain(&self, failure: Failure, namespace: Option<&str>) -> ReadError {
        match failure {
            Failure::Status(404, _) => ReadError::NoCrd,
            Failure::Status(403, _) => ReadError::Forbidden {
                place: namespace.map_or("all namespaces".into(), |namespace| format!("namespace {namespace}")),
            },
            other => ReadError::Other(self.0.explain(other)),
        }
    }
}

impl Tracker {
    fn see(&mut self, finding: &Finding) -> Option<Transition> {
        let brief = Finding { evidence: Vec::new(), timeline: Vec::new(), ..finding.clone() };
        let before = self.known.insert(finding.id.clone(), brief.clone());
        match (before.as_ref().map(|before| before.state), finding.state) {
            _ if before == Some(brief) => None,
            _ if !self.has_listed => Some(Transition::Existing),
            (Some(State::Resolved), State::Resolved) => None,
            (_, State::Resolved) => Some(Transition::Resolved),
            (Some(State::Open), State::Open) => Some(Transition::Updated),
            (_, State::Open) => Some(Transition::Opened),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Transition::*, *};

    #[test]
    fn what_a_reconnect_repeats_is_not_news() {
        let finding = |id: &str, state, count| Finding { id: id.into(), state, count, ..Finding::default() };
        let mut tracker = Tracker::default();
        assert_eq!(tracker.see(&finding("a", State::Open, 1)), Some(Existing));
        tracker.has_listed = true;
        let changes = [
            ("a", State::Open, 1),
            ("a", State::Open, 2),
            ("b", State::Open, 1),
            ("a", State::Resolved, 2),
            ("a", State::Resolved, 2),
            ("a", State::Open, 3),
        ];
        assert_eq!(
            changes.map(|(id, state, count)| tracker.see(&finding(id, state, count))),
            [None, Some(Updated), Some(Opened), Some(Resolved), None, Some(Opened)]
        );
    }
}

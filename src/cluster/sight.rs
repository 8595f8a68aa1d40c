//! Keeps track of whether the API server's reviews arrive, and of what it leaves out.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use super::{
    api::Failure,
    context::Cluster,
    probe::{self, Cause, Probe},
    registration::{Namespaces, Registration, writable_kinds},
};
use crate::{
    finding::Sight,
    report::{Blindness, Outlook, Reason, some_of},
    text::printable,
    time::{Span, Time},
    write::Kind,
};

const EVERY: Duration = Duration::from_secs(30);
const WHILE_BLIND: Duration = Duration::from_secs(8);
const SHORTEST_PAUSE: Duration = Duration::from_secs(3);
/// One lost probe may be a replica that is restarting.
const LOST_TO_BE_BLIND: u32 = 3;
/// Where no probe can pass, a review this recent stands in for one.
const RECENT: Span = Span::seconds(20);
const KINDS_KEPT: Span = Span::minutes(1);
/// After this long, a narrower configuration is taken to be meant.
const NARROWED_FOR: Span = Span::hours(1);

struct Watchman {
    kinds: (Vec<Kind>, Time),
    /// The configuration before it was narrowed.
    widest: Registration,
    /// How many probes in a row were lost.
    lost: u32,
    /// How many were turned away. Each such moves the probe to another namespace.
    refused: usize,
    seen_since: Option<Time>,
    proven: Time,
    outlook: Outlook,
}

impl Cluster {
    pub(super) async fn keep_sight(self: Arc<Self>) {
        let now = self.guard.clock.now();
        let (kinds, widest, outlook) = Default::default();
        let mut watchman = Watchman { kinds, widest, lost: 0, refused: 0, seen_since: Some(now), proven: now, outlook };
        watchman.publish(&self);
        _ = tokio::time::timeout(SHORTEST_PAUSE, self.knows_namespaces.cancelled()).await;
        loop {
            let outcome = watchman.look(&self).await;
            self.knows_coverage.cancel();
            watchman.publish(&self);
            let pause = match (watchman.lost, &outcome) {
                (0, Ok(())) => EVERY,
                (1..LOST_TO_BE_BLIND, _) => SHORTEST_PAUSE,
                _ => WHILE_BLIND,
            };
            self.guard.set_health(
                "probe",
                outcome.map_err(|failure| format!("cannot tell whether reviews arrive: {failure}")),
            );
            tokio::time::sleep(SHORTEST_PAUSE).await;
            _ = tokio::time::timeout(pause - SHORTEST_PAUSE, self.guard.lookout.wants_probe.notified()).await;
        }
    }
}

impl Watchman {
    async fn look(&mut self, cluster: &Cluster) -> Result<(), Failure> {
        let (guard, namespaces) = (&cluster.guard, cluster.namespaces());
        let registration = Registration::read(&cluster.client).await;
        if let Ok(registration) = &registration {
            self.survey(cluster, registration, &namespaces).await;
        }
        cluster.knows_coverage.cancel();
        let route = registration.as_ref().ok().and_then(|registration| registration.for_probe(&namespaces));
        let namespace = route.as_ref().map_or("default", |(_, names)| names[self.refused % names.len()]);
        let (began, probe) = (guard.clock.now(), probe::send(&cluster.client, namespace).await);
        self.refused += usize::from(probe.is_err());
        let last_review = guard.lookout.last_review();
        let cause = match (&probe, route) {
            (Ok(Probe::Arrived), _) => None,
            (Ok(Probe::Lost(took)), Some((entry, _))) => {
                Some(Cause::of(entry, *took, guard.tls.keys().as_ref().map(|keys| &keys.pem.certificate[..])))
            }
            (Err(Failure::Unreachable(_) | Failure::Status(429 | 500.., _)), _) => return probe.map(drop),
            _ if registration.as_ref().is_ok_and(|it| it.0.is_empty())
                && last_review.is_none_or(|last| began - last > RECENT) =>
            {
                Some(Cause::Gone)
            }
            (Ok(Probe::Lost(_)), None)
                if last_review.is_none_or(|last| self.outlook.narrowed.is_some() && began - last > RECENT) =>
            {
                Some(Cause::Unselected)
            }
            // A review has come, but this is no proof that they still do.
            (Ok(Probe::Lost(_)), None)
                if self.outlook.narrowed.is_some() || registration.as_ref().is_ok_and(|it| it.0.is_empty()) =>
            {
                guard.lookout.wants_probe.notify_one();
                return Ok(());
            }
            _ => None,
        };
        match cause {
            Some(cause) => self.on_lost(&cause, last_review),
            None => self.on_proven(began),
        }
        guard
            .metrics
            .reachable
            .set((self.lost < LOST_TO_BE_BLIND && (self.lost == 0 || guard.metrics.reachable.get() == 1)).into());
        probe.map(drop)
    }

    fn on_proven(&mut self, at: Time) {
        (self.lost, self.proven) = (0, at);
        self.seen_since.get_or_insert(at);
        if self.outlook.blind.take().is_some() {
            tracing::info!("reviews arrive again");
        }
    }

    fn on_lost(&mut self, cause: &Cause, last_review: Option<Time>) {
        self.lost += 1;
        if self.lost >= LOST_TO_BE_BLIND {
            let since =
                self.outlook.blind.as_ref().map_or(self.proven.max(last_review.unwrap_or_default()), |it| it.since);
            let blindness = Blindness { since, reason: cause.reason(), cause: format!("{cause}. {}", cause.fix()) };
            if self.outlook.blind.as_ref() != Some(&blindness) {
                tracing::error!(%since, cause = &*printable(&blindness.cause), "blind: the API server's reviews do not arrive");
            }
            (self.outlook.blind, self.seen_since) = (Some(blindness), None);
        }
    }

    async fn survey(&mut self, cluster: &Cluster, registration: &Registration, namespaces: &Namespaces) {
        let now = cluster.guard.clock.now();
        if now - self.kinds.1 > KINDS_KEPT
            && let Ok(kinds) = writable_kinds(&cluster.client).await
        {
            self.kinds = (kinds, now);
        }
        // What a deleted configuration left out stays out.
        if registration.0.is_empty() {
            return;
        }
        let (versions, kinds, all) =
            ([self.widest.clone(), registration.clone()], self.kinds.0.clone(), namespaces.clone());
        let evaluated =
            tokio::task::spawn_blocking(move || versions.map(|version| version.admitted(&kinds, &all))).await;
        let Ok([formerly, admitted]) = evaluated else { return };
        let left_out = || namespaces.iter().filter(|(_, labels)| registration.leaves_out(labels));
        // The managed clouds take kube-system out of every webhook.
        let lost_namespaces = left_out().filter(|(name, labels)| {
            !name.starts_with("kube-") && !self.widest.0.is_empty() && !self.widest.leaves_out(labels)
        });
        let lost: Vec<_> = (formerly.difference(&admitted).cloned())
            .chain(lost_namespaces.map(|(name, _)| format!("namespace {name}")))
            .collect();
        self.on_surveyed(registration, &lost, now);

        self.outlook.unwatched_namespaces = left_out().map(|(name, _)| name.clone()).collect();
        let mut coverage = cluster.coverage.lock();
        self.outlook.unwatched = unwatched(&self.kinds.0, &admitted, &coverage.watched);
        (coverage.registration, coverage.admitted) = (registration.clone(), admitted);
    }

    fn on_surveyed(&mut self, registration: &Registration, lost: &[String], now: Time) {
        let since = self.outlook.narrowed.as_ref().map_or(now, |narrowed| narrowed.since);
        if lost.is_empty() || now - since > NARROWED_FOR {
            // The silence of what was lost proves nothing.
            self.seen_since = self.seen_since.map(|seen| if self.outlook.narrowed.is_some() { now } else { seen });
            return (self.widest, self.outlook.narrowed) = (registration.clone(), None);
        }
        let cause = format!(
            "the webhook configuration was narrowed, and no longer selects {}. {}",
            some_of(lost),
            Cause::Gone.fix()
        );
        if self.outlook.narrowed.is_none() {
            tracing::error!(cause = &*printable(&cause), "partly blind");
        }
        self.outlook.narrowed = Some(Blindness { since, reason: Reason::Configuration, cause });
    }

    fn publish(&self, Cluster { guard, .. }: &Cluster) {
        *guard.lookout.outlook.lock() = self.outlook.clone();
        guard.engine.lock().records_mut().sight = Sight {
            since: self.seen_since,
            proven: self.proven,
            unwatched_kinds: self.outlook.unwatched.iter().cloned().collect(),
            unwatched_namespaces: self.outlook.unwatched_namespaces.iter().cloned().collect(),
        };
    }
}

pub fn unwatched(kinds: &[Kind], admitted: &BTreeSet<String>, watched: &BTreeSet<String>) -> Vec<String> {
    // The core group has the same Events, and churnguard's own findings are no gap.
    let is_seen = |kind: &Kind| {
        kind.group == "churnguard.io"
            || admitted.contains(&kind.qualified())
            || watched.contains(&kind.qualified().replace(".events.k8s.io", ""))
    };
    kinds.iter().filter(|kind| !is_seen(kind)).map(Kind::qualified).collect()
}

//! Updates, and telling the attempts that landed from those that did not.

use std::sync::Arc;

use smallvec::SmallVec;

use super::{
    Engine, Verdict, Visit,
    accounting::{Count, Timing},
    history::{Attempt, History, Proof, Workload},
};
use crate::{
    change::{Change, ChangeKind, Diff, Locator, Section},
    detect::{brood, update},
    finding::{Clues, Decision, FINDING_ANNOTATION},
    json::Document,
    policy::Pattern,
    text::hash_of,
    time::Span,
    write::{Body, ObjectRef, Operation, Selector, labels_of},
};

const MAX_ATTEMPTS: usize = 8;
/// This many of an attempt's fields are enough to tell it from its rivals.
const MAX_PROOFS: usize = 4;
/// A lower resourceVersion later than this is not a stale attempt, but a restored etcd.
const STALE_WITHIN: Span = Span::seconds(30);
/// How soon after a change a write must come to be taken for a reaction.
const REACTION_TIME: Span = Span::seconds(10);
/// Larger labels and selectors are not remembered.
const MAX_REMEMBERED_BYTES: usize = 4096;

impl Engine {
    /// Learns what the old object shows. False for an attempt on an outdated version, which cannot land and will be retried.
    pub(super) fn catch_up(&mut self, visit: &Visit<'_>, history: &mut History, changes: &[Change<'_>]) -> bool {
        let (write, now) = (visit.write, visit.now);
        let stored = write
            .old
            .as_ref()
            .or(write.new.as_ref().filter(|_| !visit.is_attempt() && write.operation == Operation::Update));
        let Some(stored) = stored else { return true };
        let (uid, version) = (hash_of([&*stored.metadata.uid]), stored.metadata.version);
        if uid == history.uid && version != 0 && version < history.version.0 && now - history.version.1 < STALE_WITHIN {
            return false;
        }
        self.settle(visit, history, (stored, uid), changes);
        if history.uid == 0 {
            history.uid = uid;
        } else if history.uid != uid {
            history.start_anew(uid);
        }
        if version != history.version.0 {
            history.version = (version, now);
        }
        if write.carries_object() {
            history.is_being_deleted = stored.metadata.deleting;
            if stored.metadata.deleting {
                history.life.linger(now);
            } else {
                history.life.exists = true;
            }
            self.learn_object(visit, history, write.new.as_ref().unwrap_or(stored));
        }
        true
    }

    /// Remembers what later writes will not carry: the owner, the wanted count, the labels and the selector.
    pub(super) fn learn_object(&mut self, visit: &Visit<'_>, history: &mut History, body: &Body<'_>) {
        let (write, is_first_sight) = (visit.write, !std::mem::replace(&mut history.is_known, true));
        let owner = body.metadata.owner();
        if owner.map(|owner| owner.string("name")).as_deref() != history.owner.as_ref().map(|owner| owner.name.as_str())
        {
            history.owner = owner.map(|owner| Box::new(self.catalog.referenced(owner, &write.namespace)));
        }
        history.wanted_pods = brood::wanted_pods(body.value);
        if !history.broods.is_empty() && brood::fails_to_create(body.value) {
            history.broods.clear();
        }
        if visit.policy.reads_labels() {
            let labels = body.metadata.labels.filter(|labels| labels.raw().len() <= MAX_REMEMBERED_BYTES);
            if labels.map(|labels| labels.raw()) != history.labels.as_ref().map(|labels| labels.root().raw()) {
                history.labels = labels.and_then(|labels| Document::parse(labels.raw().to_owned()).ok()).map(Arc::new);
            }
        }
        // A Deployment's ReplicaSets share its selector by design.
        let is_deployment_s_own = write.is("apps", "replicasets") && owner.is_some();
        if is_first_sight
            && let Some(selector) = body.value.at(&["spec", "selector"])
            && let Some(pod_labels) = body.value.at(&["spec", "template", "metadata", "labels"])
            && !is_deployment_s_own
            && let bytes @ ..=MAX_REMEMBERED_BYTES = selector.raw().len() + pod_labels.raw().len()
            && let Some(selector) = Selector::of(selector)
        {
            let name = self.catalog.written(write).to_string();
            let mut workloads = self.workloads.take(hash_of([&*write.namespace]));
            workloads.remember(Workload {
                key: visit.key,
                name,
                selector,
                pod_labels: labels_of(Some(pod_labels)),
                bytes: 8 * bytes,
            });
            self.workloads.put(workloads);
        }
    }

    fn settle(
        &mut self,
        visit: &Visit<'_>,
        history: &mut History,
        (stored, uid): (&Body<'_>, u64),
        changes: &[Change<'_>],
    ) {
        if history.attempts.is_empty() {
            return;
        }
        let write = visit.write;
        let replicas =
            write.is_scale().then(|| Locator::of_keys(&self.catalog.replicas_path(&write.group, &write.resource)));
        // A loop changes the same field again, and then the diff has hashed it already, outside the lock.
        let fingerprint = |locator: &Locator| match changes
            .iter()
            .find(|change| change.kind != ChangeKind::Members && change.locator == *locator)
        {
            Some(change) => change.from,
            None => locator.find(stored.value).map_or(0, |value| value.fingerprint()),
        };
        // `None` where a Scale cannot tell.
        let holds = |(locator, wanted): &(Locator, u64)| match &replicas {
            Some(replicas) => (locator == replicas).then(|| Diff::replicas(stored.value).fingerprint() == *wanted),
            None => Some(fingerprint(locator) == *wanted),
        };
        let mut outcomes: SmallVec<[Option<bool>; MAX_ATTEMPTS]> = SmallVec::new();
        let mut taken: SmallVec<[u64; 2]> = SmallVec::new();
        // Newest first: had an earlier attempt landed, the later one would have seen another version.
        for attempt in history.attempts.iter().rev() {
            outcomes.push(match &attempt.proof {
                Proof::Uid(created) => Some(*created == uid),
                Proof::Fields { base, .. } if uid != history.uid || (*base != 0 && taken.contains(base)) => Some(false),
                Proof::Fields { base, fields } => {
                    let landed = fields.iter().filter_map(holds).reduce(|all, next| all && next);
                    taken.extend(Some(*base).filter(|_| landed == Some(true)));
                    // On the same version, it may still be on its way.
                    landed.filter(|landed| *landed || *base != stored.metadata.version || *base == 0)
                }
            });
        }
        let mut position = 0;
        for outcome in outcomes.into_iter().rev() {
            match outcome {
                Some(has_landed) => {
                    let attempt = history.attempts.remove(position);
                    self.conclude(visit, history, attempt, has_landed);
                }
                None => position += 1,
            }
        }
    }

    fn conclude(&mut self, visit: &Visit<'_>, history: &mut History, attempt: Attempt, has_landed: bool) {
        if has_landed {
            attempt.steps.iter().for_each(|step| history.fields.land(*step, &attempt.writer));
        }
        self.settle_charges(attempt.charges, has_landed, &attempt.writer, &visit.write.namespace, &mut history.tallies);
    }

    /// Keeps an allowed write until its fate is known, which for a log is at once.
    pub(super) fn await_landing(&mut self, visit: &Visit<'_>, history: &mut History, attempt: Attempt) {
        if !visit.is_attempt() {
            return self.conclude(visit, history, attempt, true);
        }
        if history.attempts.len() == MAX_ATTEMPTS {
            // The oldest is the likeliest to have landed, and the newest to be a retry of it.
            let dropped = history.attempts.remove(MAX_ATTEMPTS / 2);
            self.conclude(visit, history, dropped, false);
        }
        history.attempts.reserve_exact(1);
        history.attempts.push(attempt);
    }

    pub(super) fn observe_update(
        &mut self,
        visit: &Visit<'_>,
        history: &mut History,
        diff: Option<Diff<'_>>,
    ) -> Verdict {
        let (write, now) = (visit.write, visit.now);
        let Some((old, new)) = write.old.as_ref().zip(write.new.as_ref()) else {
            let blind = Count {
                pattern: Pattern::Writes,
                clues: Clues { blind: true, status: write.subresource == "status", ..Clues::default() },
                owner: owner_key(history),
                ..Count::default()
            };
            return self.account(visit, &mut history.tallies, write.new.is_none().then_some(&blind), Timing::Certain).0;
        };
        let scale = write
            .is_scale()
            .then(|| Diff::of_scale(old.value, new.value, &self.catalog.replicas_path(&write.group, &write.resource)));
        let is_scale = scale.is_some();
        let Diff { mut changes, truncated } = scale.or(diff).unwrap_or_default();
        let has_changes = truncated || !changes.is_empty();
        let has_ignored = drop_ignored(visit, &mut changes);

        let base = old.metadata.version;
        let has_rival = history
            .attempts
            .iter()
            .any(|attempt| matches!(attempt.proof, Proof::Fields { base: other, .. } if other == base));
        let timing = match (visit.is_attempt() && !changes.is_empty(), has_rival) {
            (false, _) => Timing::Certain,
            (true, false) => Timing::FirstAttempt,
            (true, true) => Timing::RivalAttempt,
        };
        let reading = if changes.is_empty() && has_changes {
            update::Reading::default()
        } else {
            update::read(&changes, &history.fields, visit.writer)
        };
        let user = visit.user;
        let count = reading.pattern.map(|pattern| {
            let status = reading
                .fields
                .first()
                .map_or(write.subresource == "status", |change| change.section == Section::Status);
            let driven = !status
                && !matches!(pattern, Pattern::Noop | Pattern::Fight)
                && self.passes_on_a_change(visit, history);
            Count {
                pattern,
                fields: &reading.fields,
                opponents: &reading.opponents,
                owner: owner_key(history),
                clues: Clues {
                    status,
                    driven,
                    scale: is_scale,
                    outsider: history.creator != 0 && history.creator != user,
                    ..Clues::default()
                },
                timing,
                is_refusable: pattern == Pattern::Rewrite || !(reading.brings_news || has_ignored || truncated),
                is_stored: has_changes
                    || if visit.is_attempt() { write.moves_managed_fields() } else { new.metadata.version != base },
                follows: Some(history.changed)
                    .filter(|(at, by)| *by != user && now - *at <= REACTION_TIME)
                    .map(|(at, _)| at),
                ..Count::default()
            }
        });
        let (verdict, charges) = self.account(visit, &mut history.tallies, count.as_ref(), timing);
        if verdict.decision() == Decision::Rejected || changes.is_empty() {
            return verdict;
        }

        if changes[0].section != Section::Status {
            history.changed = (now, user);
        }
        if changes[0].section == Section::Content {
            history.content_changed = now;
        }
        if is_scale {
            history.wanted_pods = Diff::replicas(new.value).as_i64().and_then(|count| count.try_into().ok());
        }
        let mut telling: SmallVec<[&Change<'_>; MAX_PROOFS]> =
            reading.fields.iter().copied().filter(|change| change.kind != ChangeKind::Members).take(1).collect();
        let first = telling.first().map(|change| change.field);
        telling.extend(
            changes
                .iter()
                .filter(|change| change.kind != ChangeKind::Members && Some(change.field) != first)
                .take(MAX_PROOFS - 1),
        );
        let proof =
            Proof::Fields { base, fields: telling.iter().map(|change| (change.locator.clone(), change.to)).collect() };
        self.await_landing(
            visit,
            history,
            Attempt { proof, writer: visit.writer.clone(), steps: reading.steps, charges },
        );
        verdict
    }

    pub(super) fn observe_conflict(&mut self, visit: &Visit<'_>, history: &mut History) -> Verdict {
        let count = Count { pattern: Pattern::Conflict, owner: owner_key(history), ..Count::default() };
        self.account(visit, &mut history.tallies, Some(&count), Timing::Certain).0
    }

    /// Whether a controller is carrying its owner's latest change down to this child.
    fn passes_on_a_change(&self, visit: &Visit<'_>, history: &History) -> bool {
        let Some(owner) = owner_key(history) else { return false };
        let is_built_in = visit.writer.manager.as_deref() == Some("kube-controller-manager");
        is_built_in
            || self.objects.peek(owner, |owner| visit.now - owner.content_changed <= REACTION_TIME * 3).unwrap_or(false)
    }
}

pub(super) fn owner_key(history: &History) -> Option<u64> {
    history.owner.as_deref().map(ObjectRef::key)
}

/// Returns whether the policy ignored any. Such a change, a lock's renewal for one, must not be refused with the rest.
fn drop_ignored(visit: &Visit<'_>, changes: &mut Vec<Change<'_>>) -> bool {
    changes.retain(|change| change.section != Section::Metadata || !change.path.contains(FINDING_ANNOTATION));
    if changes.is_empty() {
        return false;
    }
    let paths: SmallVec<[&str; 8]> = changes.iter().map(|change| change.path.as_str()).collect();
    let scope = visit.policy.scope(visit.subject(&paths));
    let rules: SmallVec<[_; 4]> = scope.ignoring().collect();
    let mut is_kept: SmallVec<[bool; 16]> =
        paths.iter().map(|path| !rules.iter().any(|rule| rule.ignore_fields.covers(path))).collect();
    if !is_kept.contains(&false) {
        return false;
    }
    // A list's summary goes with its items.
    for (position, summary) in changes.iter().enumerate().filter(|(_, change)| change.kind == ChangeKind::Members) {
        is_kept[position] &= changes
            .iter()
            .zip(&is_kept)
            .any(|(item, is_kept)| *is_kept && item.kind == ChangeKind::Item && item.anchor == summary.anchor);
    }
    drop(rules);
    drop(paths);
    let mut is_kept = is_kept.into_iter();
    changes.retain(|_| is_kept.next().unwrap_or(true));
    true
}

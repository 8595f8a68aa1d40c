//! Creations and removals, for the name itself and for its owner.

use super::{
    Engine, Verdict, Visit,
    accounting::{Count, Timing},
    history::{Attempt, History, Proof},
    updates::owner_key,
};
use crate::{
    finding::{Clues, Decision},
    policy::Pattern,
    text::hash_of,
    time::Span,
    write::{ObjectRef, Outcome, labels_of},
};

/// A controller with a stale cache makes a few children to the old plan, and then replaces them.
const STALE_CACHE: Span = Span::seconds(30);
/// A rollout removes pods for this long after the change that began it.
const ROLLOUT: Span = Span::minutes(10);

impl Engine {
    pub(super) fn observe_creation(&mut self, visit: &Visit<'_>, history: &mut History) -> Verdict {
        let (write, now) = (visit.write, visit.now);
        if write.outcome == Outcome::AlreadyExists || (visit.is_attempt() && history.life.exists) {
            let count = Count {
                pattern: Pattern::Noop,
                owner: owner_key(history),
                clues: Clues { creates: true, ..Clues::default() },
                ..Count::default()
            };
            return self.account(visit, &mut history.tallies, Some(&count), Timing::Certain).0;
        }
        let had_owner = history.owner.is_some();
        let deleter = history.life.deleter(visit.writer, now);
        let uid = write.new.as_ref().map_or(0, |new| hash_of([&*new.metadata.uid]));
        history.start_anew(uid);
        history.creator = visit.user;
        if let Some(new) = &write.new {
            self.learn_object(visit, history, new);
        }
        // A controller's pods keep their names by design, and a log without bodies shows no owner.
        let is_managed_pod =
            write.is("", "pods") && (had_owner || history.owner.is_some() || visit.writer.is_control_plane());
        let deleter = deleter.filter(|_| !is_managed_pod);

        let (owner, kind) = (history.owner.clone(), hash_of([visit.resource.as_str()]));
        let mut parent = owner.as_deref().map(|owner| (owner, self.take_owner(owner)));
        let verdict = match (&deleter, &mut parent) {
            (Some(deleter), _) => {
                let timing = if visit.is_attempt() { Timing::FirstAttempt } else { Timing::Certain };
                let count = Count {
                    pattern: Pattern::Recreate,
                    opponents: std::slice::from_ref(deleter),
                    owner: owner_key(history),
                    timing,
                    is_stored: true,
                    ..Count::default()
                };
                let (verdict, charges) = self.account(visit, &mut history.tallies, Some(&count), timing);
                self.await_landing(
                    visit,
                    history,
                    Attempt { proof: Proof::Uid(uid), writer: visit.writer.clone(), steps: Vec::new(), charges },
                );
                verdict
            }
            (None, Some((owner, parent))) => {
                let wanted = parent.wanted_pods.filter(|_| write.is("", "pods"));
                let (grandparent, brood) = (owner_key(parent), parent.brood(kind, now));
                let count = brood.is_running_away(wanted, now).then(|| Count {
                    pattern: Pattern::Runaway,
                    related: Some(owner),
                    owner: grandparent,
                    clues: Clues { brood: Some((brood.live, wanted)), ..Clues::default() },
                    is_refusable: true,
                    is_stored: true,
                    ..Count::default()
                });
                self.account(visit, &mut parent.tallies, count.as_ref(), Timing::Certain).0
            }
            (None, None) => self.account(visit, &mut history.tallies, None, Timing::Certain).0,
        };
        let is_allowed = verdict.decision() != Decision::Rejected;
        if let Some((_, mut parent)) = parent {
            history.child = is_allowed.then(|| parent.brood(kind, now).add(now));
            self.objects.put(parent);
        }
        (history.life.exists, history.life.is_recreation) = (is_allowed, deleter.is_some());
        verdict
    }

    /// A DELETE or an eviction.
    pub(super) fn observe_removal(&mut self, visit: &Visit<'_>, history: &mut History) -> Verdict {
        let (write, now) = (visit.write, visit.now);
        if history.is_removed {
            history.life.linger(now);
            return self.account(visit, &mut history.tallies, None, Timing::Certain).0;
        }
        // Where the start of a deletion was missed, whoever finishes it is not to blame.
        let is_first = !(visit.is_attempt() && history.is_being_deleted);
        let is_recreation = history.life.is_recreation && is_first;
        let mut verdict = None;
        if is_recreation || history.owner.is_none() {
            let count = Count {
                pattern: Pattern::Recreate,
                owner: owner_key(history),
                timing: Timing::Prelude,
                is_refusable: true,
                is_stored: true,
                ..Count::default()
            };
            let (judged, _) =
                self.account(visit, &mut history.tallies, is_recreation.then_some(&count), Timing::Certain);
            if judged.decision() == Decision::Rejected {
                return judged;
            }
            verdict = Some(judged);
        }
        let verdict = match (history.owner.clone(), verdict) {
            (Some(owner), verdict) => self.remove_child(visit, history, &owner, is_first, verdict),
            (None, verdict) => verdict.unwrap_or_default(),
        };
        if verdict.decision() != Decision::Rejected {
            let born = history.child.map(|child| child.born).or_else(|| write.old.as_ref()?.metadata.created());
            if is_first {
                history.life.delete(visit.writer, born, now);
            }
            // A DELETE that something else refuses leaves the object as it was, and the next one begins again.
            history.is_removed = !visit.is_attempt() || (history.owner.is_some() && !is_recreation);
            if !write.is("", "pods") {
                self.workloads.peek(hash_of([&*write.namespace]), |workloads| workloads.forget(visit.key));
            }
        }
        verdict
    }

    fn remove_child(
        &mut self,
        visit: &Visit<'_>,
        history: &History,
        owner: &ObjectRef,
        is_first: bool,
        judged: Option<Verdict>,
    ) -> Verdict {
        let (write, now) = (visit.write, visit.now);
        let mut parent = self.take_owner(owner);
        let evicts = write.subresource == "eviction";
        let has_finished =
            write.old.as_ref().is_some_and(|old| old.value.string_at(&["status", "phase"]) == "Succeeded");
        let is_turnover = parent.brood(hash_of([visit.resource.as_str()]), now).remove(history.child, evicts, now)
            && is_first
            && !has_finished
            && !parent.is_being_deleted;
        let outsider = history.creator != 0 && history.creator != visit.user;
        let grandparent = owner_key(&parent);

        let count = is_turnover.then(|| {
            let was_changed = history.child.is_some_and(|child| parent.content_changed + STALE_CACHE > child.born);
            let driven = !outsider && (was_changed || (!parent.is_known && visit.writer.is_control_plane()));
            let pod_labels = write.old.as_ref().map(|old| labels_of(old.metadata.labels));
            let family: Vec<u64> = self.ancestors(grandparent).into_iter().chain([owner.key()]).collect();
            let overlap = (!driven && write.is("", "pods"))
                .then(|| {
                    self.workloads.peek(hash_of([&*write.namespace]), |workloads| {
                        workloads.overlapping(&family, pod_labels.as_ref())
                    })?
                })
                .flatten();
            Count {
                pattern: Pattern::Turnover,
                related: Some(owner),
                owner: grandparent,
                clues: Clues { evicts, outsider, driven, overlap, ..Clues::default() },
                is_stored: true,
                ..Count::default()
            }
        });
        let verdict =
            judged.unwrap_or_else(|| self.account(visit, &mut parent.tallies, count.as_ref(), Timing::Certain).0);

        if write.is("", "pods") && is_first && !outsider && !evicts {
            self.charge_pod(visit, &mut parent);
            for key in self.ancestors(grandparent).into_iter().filter(|key| *key != owner.key()) {
                let mut ancestor = self.objects.take(key);
                self.charge_pod(visit, &mut ancestor);
                self.objects.put(ancestor);
            }
        }
        self.objects.put(parent);
        verdict
    }

    /// Adds a removed pod to the cost of the loop that last changed this owner.
    fn charge_pod(&mut self, visit: &Visit<'_>, owner: &mut History) {
        let changed = Some(owner.content_changed).filter(|changed| visit.now - *changed <= ROLLOUT);
        for tally in owner
            .tallies
            .0
            .iter_mut()
            .filter(|tally| tally.changes_content && changed.is_some() && tally.rhythm.last() == changed)
        {
            self.trail(tally).cost.pods_replaced += 1;
        }
    }

    /// An owner that was recreated while its own kind went unwatched has a new brood.
    fn take_owner(&mut self, owner: &ObjectRef) -> super::store::Loan<History> {
        let (mut history, uid) = (self.objects.take(owner.key()), hash_of([owner.uid.as_str()]));
        if !history.is_known && history.uid != uid {
            history.start_anew(uid);
        }
        history
    }
}

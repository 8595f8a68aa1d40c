//! Whether a write that is over budget is refused. Every rule here errs toward letting it through.

use std::{collections::HashMap, sync::Arc};

use super::{Engine, Visit, accounting::Count, history::Tally};
use crate::{
    finding::Decision,
    policy::{Enforcement, Mode, Pattern, Policy},
    text::hash_of,
    time::{Span, Time},
    write::{Operation, Write, Writer},
};

const MAX_TERMINATING: usize = 10_000;

/// What belongs to churnguard itself.
#[derive(Clone, Debug, Default)]
pub struct Identity {
    pub user: String,
    pub namespace: String,
    /// The policy ConfigMap's namespace and name.
    pub policy: Option<(String, String)>,
}

#[derive(Default)]
pub struct Breaker {
    /// The hash of the policy that the rest belongs to.
    policy: u64,
    is_tripped: bool,
    last_refused: HashMap<u64, Time>,
}

/// The namespaces that are being deleted, and since when that is known.
#[derive(Default)]
pub struct Terminating(HashMap<u64, Time>);

impl Engine {
    pub(super) fn decide(
        &mut self,
        visit: &Visit<'_>,
        count: &Count<'_>,
        tally: &mut Tally,
        enforcement: &Enforcement<'_>,
    ) -> Decision {
        let is_refusable =
            enforcement.refuses && count.is_refusable && enforcement.may_refuse(visit.writer) && !self.is_exempt(visit);
        if !is_refusable || (count.pattern == Pattern::Fight && !loses(visit, count.opponents, tally, enforcement)) {
            return Decision::Flagged;
        }
        let enforces = self.mode(visit.policy) == Mode::Enforce && visit.is_attempt() && !enforcement.dry_run;
        if enforces && self.breaker.admits(visit) { Decision::Rejected } else { Decision::WouldReject }
    }

    fn is_exempt(&self, visit: &Visit<'_>) -> bool {
        let (write, own) = (visit.write, &self.settings.identity);
        let namespace = if write.is("", "namespaces") { &write.name } else { &write.namespace };
        visit.is_being_deleted
            || write.subresource == "eviction"
            || write.is("coordination.k8s.io", "leases")
            || write.namespace == "kube-system"
            || write.user == own.user
            || (!namespace.is_empty() && *namespace == own.namespace)
            || own.policy.as_ref().is_some_and(|(namespace, name)| {
                write.is("", "configmaps") && write.namespace == *namespace && write.name == *name
            })
            || self.terminating.0.contains_key(&hash_of([&**namespace]))
    }
}

/// Picks the side of a fight to refuse and keeps to it, so that one side can always write.
fn loses(visit: &Visit<'_>, opponents: &[Arc<Writer>], tally: &mut Tally, enforcement: &Enforcement<'_>) -> bool {
    const MAX_LOSERS: usize = 8;
    let (losers, policy) = &mut tally.losers;
    if std::mem::replace(policy, visit.policy.hash) != visit.policy.hash {
        losers.clear();
    }
    let place = |writer: &Writer| losers.iter().position(|loser| loser.same_process(writer));
    let my_place = place(visit.writer);
    let outranks_me =
        |opponent: &&Arc<Writer>| place(opponent).is_none_or(|theirs| my_place.is_some_and(|mine| mine < theirs));
    let mut rivals = opponents.iter().filter(outranks_me);
    let has_person = opponents.iter().any(|opponent| enforcement.is_person(opponent));
    let beats_me = |rival: &Arc<Writer>| {
        enforcement.is_winner(rival)
            || enforcement.is_protected(rival)
            || (!enforcement.is_person(rival) && (my_place.is_some() || !has_person))
    };
    let loses = !enforcement.is_winner(visit.writer) && rivals.any(beats_me);
    if loses && my_place.is_none() {
        losers.drain(..losers.len().saturating_sub(MAX_LOSERS - 1));
        losers.push(visit.writer.clone());
    }
    loses
}

impl Breaker {
    pub fn is_tripped(&self, policy: &Policy) -> bool {
        self.is_tripped && self.policy == policy.hash
    }

    /// Forgets a trip once another policy is in force, even if the old one comes back later.
    pub fn follow(&mut self, policy: &Policy) {
        if self.policy != policy.hash {
            *self = Self { policy: policy.hash, ..Self::default() };
        }
    }

    fn admits(&mut self, Visit { writer, policy, now, .. }: &Visit<'_>) -> bool {
        self.follow(policy);
        if self.last_refused.insert(hash_of([writer.user.as_str()]), *now).is_none() {
            self.last_refused.retain(|_, at| *now - *at < policy.breaker_per);
        }
        self.is_tripped |= self.last_refused.len() > policy.breaker_users;
        !self.is_tripped
    }
}

impl Terminating {
    pub fn learn(&mut self, write: &Write<'_>, now: Time) {
        if !write.is("", "namespaces") {
            return;
        }
        let key = hash_of([&*write.name]);
        if write.operation == Operation::Delete || write.body().is_some_and(|body| body.metadata.deleting) {
            if self.0.len() >= MAX_TERMINATING {
                self.0.retain(|_, since| now - *since < Span::minutes(10));
            }
            if self.0.len() < MAX_TERMINATING {
                self.0.insert(key, now);
            }
        } else {
            self.0.remove(&key);
        }
    }

    pub fn set(&mut self, namespaces: impl IntoIterator<Item = String>, now: Time) {
        // A deletion that was just reviewed may not be in the list yet.
        self.0.retain(|_, since| now - *since < Span::seconds(10));
        self.0.extend(namespaces.into_iter().map(|name| (hash_of([name.as_str()]), now)));
    }
}

//! Decides whether a write that is over its budget must wait. Every rule here errs toward letting it through.
//!
//! The [`Throttle`] turns a usage into a [`Decision`]. In a fight it refuses only the [`Losers`], so that one side can always
//! write. Some writes are exempt, whatever the policy says. The breaker forces audit mode when too many users are refused.

mod breaker;
mod exemptions;
mod losers;

pub use exemptions::{Exemptions, Identity};
pub use losers::Losers;

use self::breaker::Breaker;
use crate::{
    budget::{Budgeted, Usage},
    history::{Presence, Timing},
    pattern::{Pattern, Refusal, Substance},
    policy::{Enforcement, Mode, Policy},
    words::words,
};

words!(
    /// From the mildest to the strictest.
    Decision, "decision" {
        #[default]
        Allowed = "allowed",
        Flagged = "flagged",
        WouldReject = "would-reject",
        Rejected = "rejected",
    }
);

pub struct Throttle {
    pub exemptions: Exemptions,
    breaker: Breaker,
    /// The writes have already happened, so nothing can be refused whatever the policy's mode.
    in_hindsight: bool,
}

impl Throttle {
    pub fn new(identity: Identity, in_hindsight: bool) -> Self {
        Self { exemptions: Exemptions::new(identity), breaker: Breaker::default(), in_hindsight }
    }

    /// The mode in force, after the off switch and the breaker.
    pub fn mode(&self, policy: &Policy) -> Mode {
        if policy.paused || self.in_hindsight || self.is_tripped(policy) { Mode::Audit } else { policy.mode() }
    }

    pub fn is_tripped(&self, policy: &Policy) -> bool {
        self.breaker.is_tripped(policy)
    }

    pub fn on_policy(&mut self, policy: &Policy) {
        self.breaker.follow(policy);
    }

    pub fn decide(
        &mut self,
        budgeted: &Budgeted<'_>,
        usage: Usage,
        presence: Presence,
        losers: &mut Losers,
    ) -> Decision {
        if !usage.is_over() {
            return Decision::Allowed;
        }
        let (observed, policy, enforcement) = (budgeted.observed, budgeted.scope.policy, budgeted.enforcement());
        let is_spared = !self.may_refuse(budgeted, &enforcement, presence)
            || (budgeted.pattern == Pattern::Fight && !losers.loses(budgeted, &enforcement));
        if is_spared {
            // What is charged with the next write is flagged with it too.
            return if budgeted.occurrence.timing == Timing::WithNextWrite {
                Decision::Allowed
            } else {
                Decision::Flagged
            };
        }
        let enforces = self.mode(policy) == Mode::Enforce && observed.is_attempt() && !enforcement.dry_run;
        if enforces && self.breaker.admits(observed, policy) { Decision::Rejected } else { Decision::WouldReject }
    }

    fn may_refuse(&self, budgeted: &Budgeted<'_>, enforcement: &Enforcement<'_>, presence: Presence) -> bool {
        let is_refusable = match (budgeted.pattern.definition().refusal, budgeted.occurrence.substance) {
            (Refusal::Never, _) | (_, Substance::Essential) => false,
            (Refusal::AnyWrite, _) | (_, Substance::Repeat) => true,
            (Refusal::Repeats | Refusal::RiskyRepeats, Substance::News) => false,
        };
        enforcement.refuses
            && is_refusable
            && enforcement.may_refuse(&budgeted.observed.writer)
            && presence != Presence::Terminating
            && !self.exemptions.cover(budgeted.observed.write)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::{Decision::*, *};
    use crate::{
        pattern::{Detected, Occurrence},
        policy::{Scope, Subject},
        time::Time,
        write::{Observed, Write, Writer},
    };

    /// The decisions on these writers' turns in a fight that is over its budget. Each takes back the one before.
    fn decisions(keys: &str, namespace: &str, substance: Substance, users: [&str; 3]) -> [Decision; 2] {
        let (policy, mut throttle) = (Policy::of_keys(keys), Throttle::new(Identity::default(), false));
        let users =
            users.map(|user| if user.contains('@') { user.into() } else { format!("system:serviceaccount:{user}") });
        let writers = users.map(|user| Arc::new(Writer { user: user.into(), ..Writer::default() }));
        let mut losers = Losers::default();
        [1, 2].map(|turn| {
            let write = Write { user: (&*writers[turn].user).into(), namespace: namespace.into(), ..Write::default() };
            let observed = Observed::new(&write, writers[turn].clone(), Time(0));
            let occurrence = Occurrence { opponents: &writers[turn - 1..turn], substance, ..Occurrence::default() };
            let (detected, scope) =
                (Detected { pattern: Pattern::Fight, occurrence }, Scope::new(&policy, Subject::of(&observed, None)));
            let budgeted = Budgeted::all(&observed, &scope, Some(&detected), None)[0];
            let usage = Usage { limit: budgeted.limits[0], used: u32::MAX };
            throttle.decide(&budgeted, usage, Presence::Present, &mut losers)
        })
    }

    #[test]
    fn who_is_refused() {
        use Substance::{News, Repeat};
        let (reject, pair) = ("mode: enforce\naction: reject", ["ops:a", "ops:b", "ops:a"]);
        let with = |keys: &str| format!("{reject}\n{keys}");
        for (what, keys, namespace, substance, users, expected) in [
            ("the first over budget loses", reject, "shop", Repeat, pair, [Rejected, Flagged]),
            ("a named winner wins", &with("winner: {users: ['*:b']}"), "shop", Repeat, pair, [Flagged, Rejected]),
            ("the default only flags", "mode: enforce", "shop", Repeat, pair, [Flagged, Flagged]),
            ("audit mode only says so", "action: reject", "shop", Repeat, pair, [WouldReject, Flagged]),
            ("so does a dry run", &with("rules: [{dryRun: true}]"), "shop", Repeat, pair, [WouldReject, Flagged]),
            ("and a tripped breaker", &with("breaker: {users: 0}"), "shop", Repeat, pair, [WouldReject, Flagged]),
            ("news passes", reject, "shop", News, pair, [Flagged, Flagged]),
            ("kube-system is exempt", reject, "kube-system", Repeat, pair, [Flagged, Flagged]),
            (
                "the control plane wins",
                reject,
                "shop",
                Repeat,
                ["ops:a", "kube-system:b", "ops:a"],
                [Flagged, Rejected],
            ),
            (
                "against a person nobody loses",
                reject,
                "shop",
                Repeat,
                ["ops:a", "b@example.com", "ops:a"],
                [Flagged, Flagged],
            ),
        ] {
            assert_eq!(decisions(keys, namespace, substance, users), expected, "{what}");
        }
    }
}

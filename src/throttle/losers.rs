//! Picks the side of a fight to refuse and keeps to it, so that one side can always write.

use std::sync::Arc;

use crate::{budget::Budgeted, key::PolicyKey, policy::Enforcement, write::Writer};

const MAX_LOSERS: usize = 8;

#[derive(Default)]
pub struct Losers {
    /// In the order in which they lost.
    writers: Vec<Arc<Writer>>,
    /// The policy under which they did.
    policy: PolicyKey,
}

impl Losers {
    pub(super) fn loses(&mut self, budgeted: &Budgeted<'_>, enforcement: &Enforcement<'_>) -> bool {
        let (me, opponents, policy) =
            (&budgeted.observed.writer, budgeted.occurrence.opponents, budgeted.scope.policy.key);
        if std::mem::replace(&mut self.policy, policy) != policy {
            self.writers.clear();
        }
        let place = |writer: &Writer| self.writers.iter().position(|loser| loser.same_process(writer));
        let my_place = place(me);
        let outranks_me =
            |opponent: &&Arc<Writer>| place(opponent).is_none_or(|theirs| my_place.is_some_and(|mine| mine < theirs));
        let has_person = opponents.iter().any(|opponent| enforcement.is_person(opponent));
        let beats_me = |rival: &Arc<Writer>| {
            enforcement.is_winner(rival)
                || enforcement.is_protected(rival)
                || (!enforcement.is_person(rival) && (my_place.is_some() || !has_person))
        };
        let loses = !enforcement.is_winner(me) && opponents.iter().filter(outranks_me).any(beats_me);
        if loses && my_place.is_none() {
            self.writers.drain(..self.writers.len().saturating_sub(MAX_LOSERS - 1));
            self.writers.push(me.clone());
        }
        loses
    }
}

//! How close the traffic that is not a loop comes to each top-level limit. `policy suggest` builds on this.

use std::collections::HashMap;

use super::{account::Account, budgeted::Budgeted};
use crate::{
    key::{ObjectKey, UserKey},
    pattern::Pattern,
    policy::{Limit, Per, TOP_LEVEL},
};

const MAX_ENTRIES: usize = 100_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Peak {
    pub pattern: Pattern,
    pub per: Per,
    pub limit: Limit,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Spender {
    Object(ObjectKey),
    User(UserKey),
}

/// By spender, since which of them are loops is known only at the end.
#[derive(Default)]
pub struct Peaks(HashMap<(Peak, Spender), u32>);

impl Peaks {
    pub fn note(&mut self, budgeted: &Budgeted<'_>, account: &Account) {
        let Budgeted { observed, pattern, occurrence, per, rule, .. } = *budgeted;
        if rule.name != TOP_LEVEL || occurrence.is_passed_on() {
            return;
        }
        let spender = match per {
            Per::Object => Spender::Object(occurrence.object(observed)),
            Per::Writer => Spender::User(UserKey::of(&observed.writer.user)),
        };
        for usage in account
            .counting(budgeted)
            .filter_map(|limit| account.window.usage([limit], observed.now))
            .filter(|usage| usage.used > 1)
        {
            let peak = self.0.entry((Peak { pattern, per, limit: usage.limit }, spender)).or_default();
            *peak = usage.used.max(*peak);
        }
        let mut floor = 2;
        while self.0.len() > if floor == 2 { MAX_ENTRIES } else { MAX_ENTRIES / 2 } {
            floor *= 2;
            self.0.retain(|_, peak| *peak >= floor);
        }
    }

    pub fn highest(&self, is_looping: impl Fn(Spender) -> bool) -> HashMap<Peak, u32> {
        let mut highest = HashMap::new();
        for ((peak, _), used) in self.0.iter().filter(|((_, spender), _)| !is_looping(*spender)) {
            let known = highest.entry(*peak).or_default();
            *known = (*used).max(*known);
        }
        highest
    }
}

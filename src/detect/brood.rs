//! `turnover` and `runaway`: what happens to one owner's children of one kind.

use std::collections::VecDeque;

use crate::{
    json::Value,
    time::{Span, Time},
};

const YOUNG: Span = Span::minutes(35);
/// An owner may wait this long for a child to terminate before it makes the next.
const REPLACED_WITHIN: Span = Span::minutes(5);
const MAX_VACANCIES: usize = 128;
/// Without a wanted count, growth must be large and lasting: a big set-up also only grows.
const GROWN_TO: u32 = 50;
const GROWN_FOR: Span = Span::minutes(5);

#[derive(Debug)]
pub struct Brood {
    /// Children seen created and not seen removed.
    pub live: u32,
    since: Time,
    has_shrunk: bool,
    vacancies: VecDeque<(Time, u8)>,
}

#[derive(Clone, Copy, Debug)]
pub struct Child {
    pub born: Time,
    /// How many children in a row this one replaces.
    generation: u8,
}

impl Brood {
    pub fn new(now: Time) -> Self {
        Self { live: 0, since: now, has_shrunk: false, vacancies: VecDeque::new() }
    }

    pub fn is_running_away(&self, wanted: Option<u32>, now: Time) -> bool {
        match wanted {
            Some(wanted) => self.live >= wanted.saturating_mul(2).saturating_add(10),
            None => !self.has_shrunk && self.live >= GROWN_TO && now - self.since >= GROWN_FOR,
        }
    }

    pub fn add(&mut self, now: Time) -> Child {
        self.live = self.live.saturating_add(1);
        self.vacancies.retain(|(at, _)| now - *at <= REPLACED_WITHIN);
        Child {
            born: now,
            generation: self.vacancies.pop_front().map_or(0, |(_, generation)| generation.saturating_add(1)),
        }
    }

    /// Whether this removal is turnover. That the child was itself a replacement shows that the owner replaces them.
    pub fn remove(&mut self, child: Option<Child>, is_eviction: bool, now: Time) -> bool {
        self.live = self.live.saturating_sub(1);
        self.has_shrunk = true;
        let generation = child.filter(|child| now - child.born <= YOUNG).map_or(0, |child| child.generation);
        if self.vacancies.len() == MAX_VACANCIES {
            self.vacancies.pop_front();
        }
        self.vacancies.push_back((now, generation));
        // While nodes are drained in turn, a replacement often lands on the next one.
        generation > u8::from(is_eviction)
    }

    pub fn heap_bytes(&self) -> usize {
        size_of::<Self>() + self.vacancies.capacity() * 16
    }
}

/// How many pods an owner asks for, where it says.
pub fn wanted_pods(owner: Value<'_>) -> Option<u32> {
    owner
        .at(&["spec", "replicas"])
        .or_else(|| owner.at(&["status", "desiredNumberScheduled"]))?
        .as_i64()?
        .try_into()
        .ok()
}

/// Quota is checked after admission, so such an owner's creations were allowed but not stored.
pub fn fails_to_create(owner: Value<'_>) -> bool {
    owner
        .get("status")
        .is_some_and(|status| status.items("conditions").any(|condition| condition.string("type") == "ReplicaFailure"))
}

//! What happens to one owner's children of one kind.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use crate::{
    json::Value,
    time::{Span, Time},
};

const YOUNG: Span = Span::minutes(35);
/// A child that lives longer than a day is part of no loop.
const OLDEST: Span = Span::hours(32);
/// Siblings born this much later belong to another round.
const SAME_ROUND: Span = Span::seconds(30);
/// An owner may wait this long for a child to terminate before it makes the next.
const REPLACED_WITHIN: Span = Span::minutes(5);
const MAX_VACANCIES: usize = 128;

#[derive(Debug, Serialize, Deserialize)]
pub struct Children {
    census: Census,
    /// When each child that is not yet replaced was removed, and its generation.
    vacancies: VecDeque<(Time, u8)>,
    /// Creations that were counted since the owner was last seen.
    unconfirmed: u32,
    outlook: Outlook,
    /// How many have been born, and when the latest was.
    births: (u32, Time),
}

/// What becomes of the owner's creations.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
enum Outlook {
    Stored,
    /// The latest was not allowed, so a failure that the owner reports is churnguard's own doing.
    Refused,
    /// They fail after admission, as they do at a quota.
    Failing,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Census {
    /// Children seen created and not seen removed.
    pub live: u32,
    pub since: Time,
    /// One has been removed or has finished its work, so they do not just pile up.
    pub has_turnover: bool,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Child {
    pub born: Time,
    generation: u8,
    /// Its place among the births.
    serial: u32,
}

impl Child {
    pub fn is_replacement(self, now: Time) -> bool {
        self.generation > 0 && now - self.born <= OLDEST
    }

    /// How many children in a row this one replaces. One that has grown old ends the row.
    pub fn generation(self, now: Time) -> u8 {
        if now - self.born <= YOUNG { self.generation } else { 0 }
    }
}

impl Children {
    pub fn new(now: Time) -> Self {
        let census = Census { live: 0, since: now, has_turnover: false };
        Self { census, vacancies: VecDeque::new(), unconfirmed: 0, outlook: Outlook::Stored, births: (0, now) }
    }

    /// A creation is being judged. `add` follows unless it is refused.
    pub fn on_attempt(&mut self) -> Census {
        if self.outlook == Outlook::Stored {
            self.outlook = Outlook::Refused;
        }
        self.census
    }

    /// Takes back the latest creations if the owner says that they failed. Those before them exist.
    pub fn on_owner_seen(&mut self, owner: Value<'_>) {
        let unconfirmed = std::mem::take(&mut self.unconfirmed);
        match (fails_to_create(owner), self.outlook) {
            (true, Outlook::Stored) => {
                self.census.live = self.census.live.saturating_sub(unconfirmed.min(wanted_pods(owner).unwrap_or(1)));
                self.outlook = Outlook::Failing;
            }
            (false, Outlook::Failing) => self.outlook = Outlook::Stored,
            _ => {}
        }
    }

    pub fn add(&mut self, now: Time) -> Child {
        if self.outlook != Outlook::Failing {
            self.census.live = self.census.live.saturating_add(1);
            (self.unconfirmed, self.outlook) = (self.unconfirmed.saturating_add(1), Outlook::Stored);
        }
        self.vacancies.retain(|(at, _)| now - *at <= REPLACED_WITHIN);
        self.births = (self.births.0.wrapping_add(1), now);
        Child {
            born: now,
            serial: self.births.0,
            generation: self.vacancies.pop_front().map_or(0, |(_, generation)| generation.saturating_add(1)),
        }
    }

    pub fn on_progress(&mut self) {
        self.census.has_turnover = true;
    }

    /// How many siblings were born in later rounds than this child.
    pub fn younger_than(&self, child: Child) -> u32 {
        if self.births.1 - child.born < SAME_ROUND { 0 } else { self.births.0.wrapping_sub(child.serial) }
    }

    pub fn remove(&mut self, child: Option<Child>, now: Time) {
        self.census.live = self.census.live.saturating_sub(1);
        self.on_progress();
        if self.vacancies.len() == MAX_VACANCIES {
            self.vacancies.pop_front();
        }
        self.vacancies.push_back((now, child.map_or(0, |child| child.generation(now))));
    }

    pub fn heap_bytes(&self) -> usize {
        size_of::<Self>() + self.vacancies.capacity() * 16
    }
}

/// How many pods an owner asks for, where it says.
pub fn wanted_pods(owner: Value<'_>) -> Option<u32> {
    let count = |keys: &[&str]| u32::try_from(owner.at(keys)?.as_i64()?).ok();
    let of_job = || count(&["spec", "completions"]).max(count(&["spec", "parallelism"]));
    count(&["spec", "replicas"]).or_else(|| count(&["status", "desiredNumberScheduled"])).or_else(of_job)
}

/// Quota is checked after admission, so such an owner's creations were allowed but not stored.
fn fails_to_create(owner: Value<'_>) -> bool {
    owner
        .get("status")
        .is_some_and(|status| status.items("conditions").any(|condition| condition.string("type") == "ReplicaFailure"))
}

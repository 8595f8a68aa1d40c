//! Who and what is written most, over budget or not. It takes a fixed room, so a count may be too low, and never too high.

use serde::{Deserialize, Serialize};

use crate::{
    text::hash_of,
    time::{Span, Time},
    write::{ObjectRef, Observed},
};

const SHOWN: usize = 10;
const WAYS: usize = 4;
const SETS: usize = 256;
/// A running webhook's rates cover about this long.
const RECENT: Span = Span::minutes(15);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Busiest {
    pub writers: Vec<Busy<WriterName>>,
    pub objects: Vec<Busy<ObjectRef>>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Busy<T: Default> {
    #[serde(flatten)]
    pub name: T,
    pub writes: u64,
    pub stored_bytes: u64,
    /// From its first counted write until now, and over a minute at least.
    pub writes_per_minute: f64,
    pub stored_bytes_per_minute: f64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct WriterName {
    /// The name that findings use.
    pub name: String,
    pub user: String,
    pub manager: Option<String>,
}

pub struct Traffic {
    writers: Ranking<WriterName>,
    objects: Ranking<ObjectRef>,
    /// Older writes count for less and less.
    fades: bool,
}

/// A key belongs to one set of a few slots. A newcomer to a full set wears down the weakest, so a busy key soon gets in.
struct Ranking<T>(Vec<Slot<T>>);

#[derive(Default)]
struct Slot<T> {
    key: u64,
    strength: u64,
    since: Time,
    writes: u64,
    bytes: u64,
    name: Option<Box<T>>,
}

impl Traffic {
    pub fn new(fades: bool) -> Self {
        Self { writers: Ranking::new(), objects: Ranking::new(), fades }
    }

    pub fn count(&mut self, observed: &Observed<'_>, stored_bytes: usize, object: impl FnOnce() -> ObjectRef) {
        let (writer, write) = (&observed.writer, (observed.now, stored_bytes as u64));
        let manager = writer.manager.as_deref();
        let name = || WriterName {
            name: writer.name().into(),
            user: writer.user.to_string(),
            manager: manager.map(Into::into),
        };
        self.writers.count(observed.user.0 ^ hash_of(manager).rotate_left(1), write, self.fades, name);
        self.objects.count(observed.object.0, write, self.fades, object);
    }

    pub fn busiest(&self, now: Time) -> Busiest {
        Busiest { writers: self.writers.top(now), objects: self.objects.top(now) }
    }
}

impl Busiest {
    /// Of two clusters together.
    pub fn joined(self, other: Self) -> Self {
        Self {
            writers: ranked([self.writers, other.writers].concat()),
            objects: ranked([self.objects, other.objects].concat()),
        }
    }
}

impl<T: Clone + Default> Ranking<T> {
    fn new() -> Self {
        Self(std::iter::repeat_with(Slot::default).take(SETS * WAYS).collect())
    }

    fn count(&mut self, key: u64, (now, bytes): (Time, u64), fades: bool, name: impl FnOnce() -> T) {
        let set = &mut self.0[key as usize % SETS * WAYS..][..WAYS];
        let Some(slot) = set.iter_mut().min_by_key(|slot| (slot.key != key, slot.strength)) else { return };
        // In a flood of keys that are each written once, no name is made.
        let is_worth_naming = slot.key == key || slot.writes == 0;
        if slot.key != key {
            if slot.strength > 1 {
                slot.strength -= slot.strength.div_ceil(8);
                return;
            }
            *slot = Slot { key, since: now, ..Slot::default() };
        }
        let age = now - slot.since;
        if fades && age > RECENT {
            let kept = |count: u64| (count as f64 * (RECENT / 2).as_seconds_f64() / age.as_seconds_f64()) as u64;
            (slot.writes, slot.bytes, slot.strength) = (kept(slot.writes), kept(slot.bytes), kept(slot.strength));
            slot.since = now + RECENT / -2;
        }
        (slot.strength, slot.writes, slot.bytes) = (slot.strength + 1, slot.writes + 1, slot.bytes + bytes);
        if is_worth_naming && slot.name.is_none() {
            slot.name = Some(Box::new(name()));
        }
    }

    fn top(&self, now: Time) -> Vec<Busy<T>> {
        let busy = |slot: &Slot<T>| {
            let minutes = ((now - slot.since).as_seconds_f64() / 60.0).max(1.0);
            let rate = |count: u64| (count as f64 / minutes * 100.0).round() / 100.0;
            Some(Busy {
                name: *slot.name.clone()?,
                writes: slot.writes,
                stored_bytes: slot.bytes,
                writes_per_minute: rate(slot.writes),
                stored_bytes_per_minute: rate(slot.bytes).round(),
            })
        };
        ranked(self.0.iter().filter_map(busy).collect())
    }
}

/// By writes. Whatever stores most keeps the last place, however seldom it is written.
fn ranked<T: Default>(mut all: Vec<Busy<T>>) -> Vec<Busy<T>> {
    let by_bytes = |a: &Busy<T>, b: &Busy<T>| a.stored_bytes_per_minute.total_cmp(&b.stored_bytes_per_minute);
    all.sort_by(|a, b| b.writes_per_minute.total_cmp(&a.writes_per_minute).then(by_bytes(b, a)));
    if let Some(largest) = (0..all.len()).rev().max_by(|a, b| by_bytes(&all[*a], &all[*b])).filter(|at| *at >= SHOWN) {
        all.swap(largest, SHOWN - 1);
    }
    all.truncate(SHOWN);
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_busy_key_and_a_large_one_stand_out_of_a_flood() {
        let mut ranking = Ranking::<u64>::new();
        for number in 0..100_000u64 {
            let key = match number % 1000 {
                0 => 1,
                rest if rest % 10 == 0 => 2 + rest / 10 % 12,
                _ => 100 + number,
            };
            let write = (Time(0) + Span(number as i64 * 1200), if key == 1 { 1 << 20 } else { 100 });
            ranking.count(hash_of([key.to_string().as_str()]), write, false, || key);
        }
        let top = ranking.top(Time(0) + Span::minutes(2));
        assert!(
            top[..9]
                .iter()
                .all(|busy| (2..14).contains(&busy.name) && (400.0..=451.0).contains(&busy.writes_per_minute))
        );
        assert_eq!(top[9].name, 1);
    }
}

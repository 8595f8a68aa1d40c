//! When each of very many keys was last met. About one key in 4,000 is taken for another.

use crate::time::{Span, Time};

/// Sixteen bits of these go round in 36 hours.
const TICK: Span = Span::seconds(2);

/// A key belongs to one cache line. Each slot holds 16 bits of a key and 16 of a time, or 0.
pub struct Traces(Vec<[u32; 16]>);

impl Traces {
    /// Only the pages that get used take memory.
    pub fn new(bytes: u64) -> Self {
        Self(vec![[0; 16]; (bytes as usize / 64).max(1)])
    }

    pub fn bytes(&self) -> u64 {
        self.0.len() as u64 * 64
    }

    pub fn age(&self, key: u64, now: Time) -> Option<Span> {
        self.0[self.line(key)].iter().find(|slot| **slot >> 16 == tag(key)).map(|slot| age(*slot, now))
    }

    /// Gives the age of another key's trace, if that had to make room.
    pub fn note(&mut self, key: u64, at: Time, now: Time) -> Option<Span> {
        let position = self.line(key);
        let line = &mut self.0[position];
        let free = line.iter().position(|slot| *slot >> 16 == tag(key) || *slot == 0);
        let chosen = free.or_else(|| (0..line.len()).max_by_key(|slot| tick(now).wrapping_sub(line[*slot] as u16)))?;
        let displaced = std::mem::replace(&mut line[chosen], tag(key) << 16 | u32::from(tick(at)));
        free.is_none().then(|| age(displaced, now))
    }

    fn line(&self, key: u64) -> usize {
        ((u64::from(key as u32) * self.0.len() as u64) >> 32) as usize
    }
}

fn tag(key: u64) -> u32 {
    ((key >> 48) as u32).max(1)
}

fn tick(time: Time) -> u16 {
    (time.0 / TICK.0) as u16
}

fn age(slot: u32, now: Time) -> Span {
    TICK * i64::from(tick(now).wrapping_sub(slot as u16))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_makes_room_and_ages_hold_across_the_clock_s_turn() {
        let (mut traces, at) = (Traces::new(64), |seconds: u64| Time(0) + Span::seconds(131_060 + seconds as i64));
        let displaced: Vec<_> = (1..=17).map(|key| traces.note(key << 48, at(key * 2), at(key * 2))).collect();
        assert_eq!(displaced[15..], [None, Some(Span::seconds(32))]);
        assert_eq!(
            [1, 2, 17].map(|key| traces.age(key << 48, at(40))),
            [None, Some(Span::seconds(36)), Some(Span::seconds(6))]
        );
    }
}

//! Estimates a loop's period. Writes often come in bursts, and then the period is the pause between bursts.

use serde::{Deserialize, Serialize};

use crate::{
    pattern::{Sign, Signs},
    time::{Span, Time},
};

/// A gap this many times shorter than the pauses lies within a burst.
const BURST_RATIO: i64 = 10;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Rhythm {
    /// The latest pauses, newest first. Zero is none.
    pauses: [Span; 4],
    burst_began: Time,
    gaps_in_burst: u32,
    /// How many pauses in a row were a few times the one before.
    backoffs: u8,
    last: Option<Time>,
}

impl Rhythm {
    pub fn last(&self) -> Option<Time> {
        self.last
    }

    pub fn beat(&mut self, now: Time) {
        let Some(gap) = self.last.replace(now).map(|last| (now - last).max(Span(1))) else { return };
        let longest = self.pauses.into_iter().max().unwrap_or_default();
        let has_sped_up = now - self.burst_began > longest * 2;
        if gap * BURST_RATIO < longest && !has_sped_up {
            self.gaps_in_burst += 1;
            return;
        }
        let has_backed_off = gap * 2 >= self.pauses[0] * 3 && gap <= self.pauses[0] * 4;
        self.backoffs = if has_backed_off { self.backoffs.saturating_add(1) } else { 0 };
        let alike = self.pauses.into_iter().filter(|pause| *pause * BURST_RATIO >= gap && *pause <= gap * BURST_RATIO);
        let mut pauses = [gap].into_iter().chain(alike);
        self.pauses = std::array::from_fn(|_| pauses.next().unwrap_or_default());
        (self.burst_began, self.gaps_in_burst) = (now, 0);
    }

    /// What the rhythm shows of a write at this time.
    pub fn signs(&self, now: Time) -> Signs {
        Signs::default().with(Sign::Regular, self.is_regular(now)).with(Sign::Backoff, self.backoffs >= 4)
    }

    /// Whether the latest pauses were alike, and a write now keeps to them or lies within the latest burst.
    fn is_regular(&self, now: Time) -> bool {
        let (usual, gap) = (self.pauses[0], now - self.last.unwrap_or(now));
        let is_usual = |pause: Span| pause * 6 >= usual * 5 && pause * 5 <= usual * 6;
        self.pauses[..3].iter().all(|pause| *pause > Span::ZERO && is_usual(*pause))
            && (is_usual(gap) || gap * BURST_RATIO < usual)
    }

    pub fn period(&self) -> Span {
        let known = self.pauses.iter().take_while(|pause| **pause > Span::ZERO).count();
        match self.last {
            // One long pause may just be the calm before a hot loop.
            Some(last) if known == 1 && self.gaps_in_burst > 3 => (last - self.burst_began) / self.gaps_in_burst.into(),
            _ => Span(self.pauses.iter().map(|pause| pause.0).sum()) / known.max(1) as i64,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn period(milliseconds: impl IntoIterator<Item = i64>) -> String {
        let mut rhythm = Rhythm::default();
        milliseconds.into_iter().for_each(|at| rhythm.beat(Time(at * 1000)));
        rhythm.period().rounded().to_string()
    }

    #[test]
    fn the_period_is_the_pause_between_bursts() {
        assert_eq!(period((0..9).map(|beat| beat * 20_000)), "20s");
        assert_eq!(period((0..4).flat_map(|round| (0..50).map(move |pod| round * 300_000 + pod))), "5m");
    }

    #[test]
    fn an_old_write_does_not_slow_a_hot_loop() {
        assert_eq!(period([0].into_iter().chain((0..16).map(|beat| 3_600_000 + beat * 50))), "50ms");
    }
}

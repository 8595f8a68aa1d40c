//! Counts a loop's rounds. They add up at any period, until news comes between them.

use serde::{Deserialize, Serialize};

use super::thresholds::{BURST_RATIO, FALSE_STARTS, LONGEST_PERIOD, MISSED_ROUNDS, MOMENT, SLOW, SOON, TIMER_JITTER};
use crate::time::{Span, Time};

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Rounds {
    count: u32,
    /// How often news has ended a run of rounds.
    false_starts: u8,
    /// When the latest round began.
    began: Time,
    /// How long before that the one before it began.
    period: Span,
    /// The longest of the latest periods.
    longest: Span,
}

impl Rounds {
    /// Work that shows its news only now and then will one day have a long run by chance. So each false start but the
    /// first costs two rounds.
    pub fn count(self) -> u32 {
        self.count.saturating_sub(2 * u32::from(self.false_starts.saturating_sub(1).min(FALSE_STARTS)))
    }

    /// With a write at `now`. If it begins a round, that adds `step`. A round lasts at least `least`.
    pub fn after(self, now: Time, least: Span, step: i32) -> Self {
        let (since, length) = (now - self.began, (self.period / BURST_RATIO).clamp(MOMENT, SOON).max(least));
        if since < length {
            return self;
        }
        if since > LONGEST_PERIOD.max(least * 2) {
            return Self { count: step.max(0) as u32, began: now, ..Self::default() };
        }
        // A round begins on the beat, so that writes just under a round apart do not count at half their pace.
        let is_next = since < length * 2 + length / TIMER_JITTER;
        let began = if is_next && length == MOMENT.max(least) { self.began + length } else { now };
        Self {
            count: self.count.saturating_add_signed(step),
            began,
            period: since,
            longest: since.max(self.longest / 2),
            ..self
        }
    }

    /// News has come.
    pub fn restarted(self, now: Time) -> Self {
        Self { count: 0, false_starts: self.false_starts.saturating_add((self.count > 0).into()), began: now, ..self }
    }

    /// Whether the loop has missed so many rounds that a write after this silence is not part of it.
    pub fn ends_with(self, silence: Span) -> bool {
        silence > (self.longest * MISSED_ROUNDS).max(SLOW)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn count(milliseconds: impl IntoIterator<Item = i64>) -> u32 {
        let at = |time: i64| Time(0) + Span::hours(500_000) + Span(time * 1000);
        milliseconds.into_iter().fold(Rounds::default(), |rounds, time| rounds.after(at(time), Span::ZERO, 1)).count()
    }

    #[test]
    fn a_round_is_a_pass_whatever_the_period() {
        let every = |period: i64, seconds: i64| (0..seconds * 1000 / period).map(move |turn| turn * period);
        for (what, found, expected) in [
            ("a burst is one round", count(0..900), 1),
            ("a hot loop gains one every five seconds", count(every(100, 60)), 12),
            ("and so does one that is just a little quicker than that", count(every(4900, 64)), 12),
            (
                "or that jitters around it",
                count((0..12).map(|turn| turn * 5000 + [0, -20, 60, -60][turn as usize % 4])),
                11,
            ),
            ("a slow one gains one with each write", count(every(3_600_000, 12 * 3600)), 12),
            ("an answer belongs to its round", count(every(600_000, 6000).flat_map(|at| [at, at + 4000])), 10),
            ("a week's silence ends the count", count([0, 60_000, 700_000_000]), 1),
        ] {
            assert_eq!(found, expected, "{what}");
        }
    }

    /// A letter for each minute: `r` for a round, and `n` for news.
    #[test]
    fn false_starts_cost_rounds() {
        for (what, minutes, expected) in [
            ("news alone costs nothing", "nnnnrrrrrrrr", 8),
            ("nor does one run that news ends", "rrrnnrrrrrrrr", 8),
            ("a second does", "rnrnrrrrrrrr", 6),
            ("there is an end to it", "rnrnrnrnrnrnrnrnrnrrrrrrrr", 2),
        ] {
            let step = |rounds: Rounds, (minute, letter): (i64, char)| {
                let now = Time(0) + Span::minutes(minute);
                if letter == 'n' { rounds.restarted(now) } else { rounds.after(now, Span::ZERO, 1) }
            };
            assert_eq!((1..).zip(minutes.chars()).fold(Rounds::default(), step).count(), expected, "{what}");
        }
    }
}

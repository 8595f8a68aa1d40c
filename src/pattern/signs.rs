//! What one write shows, beyond its pattern, of being part of a loop or of healthy work. A limit can count by these.

use serde::{Deserialize, Serialize};

use crate::words::words;

words!(Sign, "sign" {
    /// A program takes a change back within seconds.
    #[default]
    Answered = "answered",
    /// The last rounds came at one period.
    Regular = "regular",
    /// Each value stands as long as the one before it did, as under two timers.
    Even = "even",
    /// The pauses keep growing by a factor, as those of a retry that never succeeds do.
    Backoff = "backoff",
    /// Nothing is new but a counter or an id, or an item that is there already.
    Noise = "noise",
    /// It replaces pods or machines.
    Rolls = "rolls",
    /// The owner says how many children it wants, and has far more.
    Unwanted = "unwanted",
    /// A person is one of the parties.
    Manual = "manual",
    /// A new value, or the rollback of one, minutes after the change before.
    News = "news",
    /// A ramp of steps, a count that nears its total or follows something outside, or new values that stand.
    Progress = "progress",
    /// It follows another writer's real change to the object, or passes down its owner's count.
    Prompted = "prompted",
    /// It is part of a pass that really changes another object.
    Busy = "busy",
    /// The field is a replica count.
    Scaling = "scaling",
    /// The deleted object had finished, and its creator runs it again.
    Rerun = "rerun",
    /// The child is one of several that come and go in turn.
    Pool = "pool",
    /// The objects have no owner, only names from one prefix.
    Ownerless = "ownerless",
    /// It changes nothing, and is the first such write to its object in minutes.
    Resync = "resync",
    /// The log does not show what was written.
    Bodiless = "bodiless",
    /// The child is no longer young. Only a limit that asks for `regular` counts it.
    Aged = "aged",
});

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(from = "Vec<Sign>", into = "Vec<Sign>")]
pub struct Signs(u32);

impl Signs {
    pub fn has(self, sign: Sign) -> bool {
        self.0 & 1 << sign as u32 != 0
    }

    pub fn with(self, sign: Sign, holds: bool) -> Self {
        Self(self.0 | u32::from(holds) << sign as u32)
    }

    pub fn and(self, others: Self) -> Self {
        Self(self.0 | others.0)
    }

    pub fn has_all(self, others: Self) -> bool {
        self.0 & others.0 == others.0
    }

    pub fn has_any(self, others: Self) -> bool {
        self.0 & others.0 != 0
    }

    pub fn iter(self) -> impl Iterator<Item = Sign> {
        Sign::ALL.iter().copied().filter(move |sign| self.has(*sign))
    }
}

impl From<Vec<Sign>> for Signs {
    fn from(signs: Vec<Sign>) -> Self {
        signs.into_iter().fold(Self::default(), |all, sign| all.with(sign, true))
    }
}

impl From<Signs> for Vec<Sign> {
    fn from(signs: Signs) -> Self {
        signs.iter().collect()
    }
}

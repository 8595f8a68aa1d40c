//! What a replay read, and what it could not.

use serde::{Deserialize, Serialize};

use super::error::Error;
use crate::time::Time;

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Summary {
    pub files: u64,
    /// Reviews and audit events of any verb and stage.
    pub entries: u64,
    /// Broken lines, and reviews that could not be examined.
    pub skipped: u64,
    pub without_bodies: u64,
    pub untimed: u64,
    pub from: Option<Time>,
    pub to: Option<Time>,
    pub warnings: Vec<String>,
    #[serde(skip)]
    pub(super) first_unusable: Option<Error>,
}

impl Summary {
    pub(super) fn count_entry(&mut self, time: Option<Time>) {
        self.entries += 1;
        self.from = self.from.into_iter().chain(time).min();
        self.to = self.to.max(time);
    }
}

pub fn shortfall(wanted_bytes: u64) -> String {
    format!("the history is too small, so slow loops may be missed; --history-size {}Mi would do", wanted_bytes >> 20)
}

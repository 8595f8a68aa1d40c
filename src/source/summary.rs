//! What a replay read, and what it could not.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{clusters::short_name, error::Error, sieve::Sieve};
use crate::{json::Value, text::listed, time::Time};

/// Each has a history of its own, so this bounds the memory.
const MAX_JUDGED_CLUSTERS: usize = 32;
const MAX_NAMED_CLUSTERS: usize = 1024;
const MAX_NAMED_FILES: u64 = 20;

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Summary {
    pub files: u64,
    /// Reviews and audit events of any verb and stage.
    pub entries: u64,
    /// Those of them that tell of a finished write.
    pub writes: u64,
    /// Broken lines, and reviews that could not be examined.
    pub skipped: u64,
    /// Entries that the flags did not ask for. They are in no other count.
    pub left_out: u64,
    pub without_bodies: u64,
    /// How many writes lacked one, by resource.
    pub kinds_without_bodies: BTreeMap<String, u64>,
    /// Where the input names any.
    pub clusters: Vec<String>,
    pub untimed: u64,
    pub from: Option<Time>,
    pub to: Option<Time>,
    pub warnings: Vec<String>,
}

/// One pass over all the inputs.
#[derive(Default)]
pub struct Reading {
    pub summary: Summary,
    pub mostly_skipped: Option<Error>,
    sieve: Sieve,
    /// The paths of all that were met, and of those that are judged. An input that names none has the empty one.
    clusters: Vec<String>,
    judged: Vec<String>,
    of_further_clusters: u64,
    /// Of all entries, left out or not.
    span: Option<(Time, Time)>,
    passed_over: u64,
    first_unusable: Option<Error>,
}

impl Reading {
    pub fn new(sieve: &Sieve) -> Self {
        Self { sieve: sieve.clone(), ..Self::default() }
    }

    /// Counts an entry. Gives the position of its cluster, if it is to be judged.
    pub fn admit(
        &mut self,
        entry: Value<'_>,
        (time, is_stated): (Time, bool),
        cluster: &str,
        is_write: bool,
    ) -> Option<usize> {
        position(&mut self.clusters, cluster, MAX_NAMED_CLUSTERS);
        if is_stated {
            self.span = Some(self.span.map_or((time, time), |(from, to)| (from.min(time), to.max(time))));
        }
        let summary = &mut self.summary;
        if !self.sieve.passes(entry, time, cluster) {
            summary.left_out += 1;
            return None;
        }
        let (position, stated) = (position(&mut self.judged, cluster, MAX_JUDGED_CLUSTERS), is_stated.then_some(time));
        summary.entries += 1;
        summary.writes += u64::from(is_write);
        (summary.from, summary.to) = (summary.from.into_iter().chain(stated).min(), summary.to.max(stated));
        self.of_further_clusters += u64::from(position.is_none());
        position
    }

    pub fn pass_over(&mut self, error: Error, is_optional: bool) -> Result<(), Error> {
        self.passed_over += 1;
        match &error {
            _ if !is_optional => return Err(error),
            _ if self.passed_over > MAX_NAMED_FILES => {}
            Error::Unrecognised { name, looks } => {
                self.summary.warnings.push(format!("passed over {name}, which {looks}"))
            }
            error => self.summary.warnings.push(format!("passed over a file: {error}")),
        }
        self.first_unusable.get_or_insert(error);
        Ok(())
    }

    /// The name for the findings of the cluster at this position. `None` where there is only one.
    pub fn name_of(&self, cluster: usize) -> Option<String> {
        (self.clusters.len() > 1).then(|| short_name(&self.judged[cluster], &self.clusters).into())
    }

    /// Completes the summary. It is an error if there was nothing to judge.
    pub fn finish(&mut self) -> Result<(), Error> {
        let names = |paths: &[String]| -> Vec<String> {
            let is_unnamed = paths.iter().all(String::is_empty);
            paths.iter().filter(|_| !is_unnamed).map(|path| short_name(path, &self.clusters).into()).collect()
        };
        if let Some(error) = self.first_unusable.take().filter(|_| self.summary.files == 0) {
            return Err(error);
        } else if self.summary.entries == 0 && self.summary.left_out > 0 {
            let span = self.span.map_or("has no times".into(), |(from, to)| format!("runs from {from} to {to}"));
            let clusters = match &names(&self.clusters[..self.clusters.len().min(MAX_JUDGED_CLUSTERS)])[..] {
                [] => "names no cluster".into(),
                names => format!("is from {}", listed(names, "and")),
            };
            return Err(Error::AllLeftOut { count: self.summary.left_out, holds: format!("{span}, and {clusters}") });
        }
        self.summary.clusters = names(&self.judged);
        self.summary.clusters.sort();
        self.summary.skipped += self.of_further_clusters;
        if self.of_further_clusters > 0 {
            self.summary.warnings.push(format!(
                "the input holds more than {MAX_JUDGED_CLUSTERS} clusters, and the others were skipped; choose one with --cluster"
            ));
        }
        if self.passed_over > MAX_NAMED_FILES {
            self.summary.warnings.push(format!("passed over {} more files", self.passed_over - MAX_NAMED_FILES));
        }
        Ok(())
    }
}

/// Adds the name if it is new and there is room.
fn position(names: &mut Vec<String>, name: &str, room: usize) -> Option<usize> {
    names.iter().position(|known| known == name).or_else(|| {
        (names.len() < room).then(|| names.push(name.into()))?;
        Some(names.len() - 1)
    })
}

pub fn shortfall(wanted_bytes: u64) -> String {
    format!("the history is too small, so slow loops may be missed; --history-size {}Mi would do", wanted_bytes >> 20)
}

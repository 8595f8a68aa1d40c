//! What a replay read, and what it could not.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{clusters::short_name, entry::NEVER, error::Error, events::Recurrences, sieve::Sieve};
use crate::{
    text::{counted, listed},
    time::Time,
};

/// Each has a history of its own, so this bounds the memory.
const MAX_JUDGED_CLUSTERS: usize = 32;
const MAX_NAMED_CLUSTERS: usize = 1024;
const MAX_NAMED_FILES: usize = 20;

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Summary {
    pub files: u64,
    /// Reviews, audit events of any verb and stage, Events, and the records of saved watches.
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
    /// Reviews that were recorded without a time.
    pub untimed: u64,
    /// Writes of which only the order is known.
    pub timeless: u64,
    /// Kubernetes Events from dumps.
    pub events: u64,
    /// The records of saved watches.
    pub watched: u64,
    /// What inputs of these kinds leave out, in words.
    pub cannot_show: Vec<String>,
    pub from: Option<Time>,
    pub to: Option<Time>,
    pub warnings: Vec<String>,
}

/// One pass over all the inputs.
#[derive(Default)]
pub struct Reading {
    pub summary: Summary,
    pub mostly_skipped: Option<Error>,
    pub recurrences: Recurrences,
    /// A saved watch has objects without managedFields.
    pub lacks_managers: bool,
    pub sieve: Sieve,
    /// The entries that were let in only to help read the others.
    pub aids: u64,
    /// The paths of all that were met, and of those that are judged. An input that names none has the empty one.
    clusters: Vec<String>,
    judged: Vec<String>,
    of_further_clusters: u64,
    /// Of all entries, left out or not.
    span: Option<(Time, Time)>,
    passed_over: u64,
    /// A warning for each of the first few, and whether it is of a fault.
    unusable: Vec<(String, bool)>,
    first_unusable: Option<Error>,
}

impl Summary {
    pub(super) fn cover(&mut self, time: Time) {
        if time != NEVER {
            (self.from, self.to) = (Some(self.from.map_or(time, |from| from.min(time))), self.to.max(Some(time)));
        }
    }
}

impl Reading {
    pub fn new(sieve: &Sieve) -> Self {
        Self { sieve: sieve.clone(), ..Self::default() }
    }

    /// Counts an entry. Gives the position of its cluster, if it is to be judged.
    pub fn admit(
        &mut self,
        time: Time,
        cluster: &str,
        is_write: bool,
        is_in: impl FnOnce(&str) -> bool,
    ) -> Option<usize> {
        position(&mut self.clusters, cluster, MAX_NAMED_CLUSTERS);
        if time != NEVER {
            self.span = Some(self.span.map_or((time, time), |(from, to)| (from.min(time), to.max(time))));
        }
        let summary = &mut self.summary;
        if !self.sieve.passes(time, cluster, is_in) {
            summary.left_out += 1;
            return None;
        }
        let position = position(&mut self.judged, cluster, MAX_JUDGED_CLUSTERS);
        summary.entries += 1;
        summary.writes += u64::from(is_write);
        summary.cover(time);
        self.of_further_clusters += u64::from(position.is_none());
        position
    }

    pub fn pass_over(&mut self, error: Error, is_optional: bool) -> Result<(), Error> {
        self.passed_over += 1;
        let warning = match &error {
            _ if !is_optional => return Err(error),
            Error::Unrecognised { name, looks } => (format!("passed over {name}, which {looks}"), false),
            error => (format!("passed over a file: {error}"), true),
        };
        if self.unusable.iter().filter(|(_, is_fault)| *is_fault == warning.1).count() < MAX_NAMED_FILES {
            self.unusable.push(warning);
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
            let count = self.passed_over;
            return Err(if count > 1 { Error::AllUnusable { count, first: error.into() } } else { error });
        } else if self.summary.entries == self.aids && self.summary.left_out + self.aids > 0 {
            let span = self.span.map_or("has no times".into(), |(from, to)| format!("runs from {from} to {to}"));
            let clusters = match &names(&self.clusters[..self.clusters.len().min(MAX_JUDGED_CLUSTERS)])[..] {
                [] => "names no cluster".into(),
                names => format!("is from {}", listed(names, "and")),
            };
            let place = self.sieve.namespace.as_ref().map(|name| format!("; check the name of namespace {name}"));
            let holds = format!("{span}, and {clusters}{}", place.unwrap_or_default());
            return Err(Error::AllLeftOut { count: self.summary.left_out + self.aids, holds });
        }
        self.summary.clusters = names(&self.judged);
        self.summary.clusters.sort();
        self.summary.skipped += self.of_further_clusters;
        if self.of_further_clusters > 0 {
            self.summary.warnings.push(format!(
                "the input holds more than {MAX_JUDGED_CLUSTERS} clusters, and the others were skipped; choose one with --cluster"
            ));
        }
        // Most of a bundle is other things, as its owner knows.
        let is_bundle = self.summary.events > 0 && self.passed_over > 1;
        self.unusable.retain(|(_, is_fault)| *is_fault || !is_bundle);
        let unnamed = self.passed_over - self.unusable.len() as u64;
        let which = if is_bundle { "without Events" } else { "more" };
        self.summary.warnings.extend(self.unusable.drain(..).map(|(warning, _)| warning));
        self.summary
            .warnings
            .extend((unnamed > 0).then(|| format!("passed over {} {which}", counted(unnamed, "file"))));
        self.explain_sources();
        Ok(())
    }

    fn explain_sources(&mut self) {
        let Summary { untimed, timeless, events, watched, cannot_show, warnings, .. } = &mut self.summary;
        let limits = [
            (
                *events > 0,
                "A list of Events shows only what was reported, and most are kept for an hour. It cannot show fights, no-ops or any other write; `churnguard scan` and an audit log can. An Event has only its first and last time, so its repeats are taken as evenly spread.",
            ),
            (
                *watched > 0,
                "A saved watch cannot show no-ops, users, or who deleted an object. Its times are those that the objects hold.",
            ),
            (
                self.lacks_managers,
                "Without managedFields it names no writers, so a fight shows as a flap. Save it with --show-managed-fields.",
            ),
        ];
        cannot_show.extend(limits.into_iter().filter(|(holds, _)| *holds).map(|(_, sentence)| sentence.to_owned()));
        if *timeless > 0 {
            cannot_show.push(format!(
                "No time is known for {}. In those only fights, flaps and reordering can be found, with no rate and a low severity.",
                counted(*timeless, "write")
            ));
        }
        if *untimed > 0 {
            warnings.push(format!(
                "{untimed} reviews have no time (requestReceivedTimestamp), so the times in their objects were used"
            ));
        }
    }
}

/// Adds the name if it is new and there is room.
fn position(names: &mut Vec<String>, name: &str, room: usize) -> Option<usize> {
    // Most entries have the empty name, and comparing two empty strings can cost a page fault's time.
    names.iter().position(|known| known.len() == name.len() && (name.is_empty() || known == name)).or_else(|| {
        (names.len() < room).then(|| names.push(name.into()))?;
        Some(names.len() - 1)
    })
}

pub fn shortfall(wanted_bytes: u64) -> String {
    format!("the history is too small, so slow loops may be missed; --history-size {}Mi would do", wanted_bytes >> 20)
}

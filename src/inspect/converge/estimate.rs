//! No-ops by resource, from the metrics. Those name no writer, so an estimate counts only if it can be nobody else's.

use std::collections::BTreeMap;

use super::{
    bench::{Bench, Tally},
    cast::{is_platform, is_tool},
    doubt::Doubt,
    metrics::Counts,
    plan::Nudge,
    watches::{Purpose, list},
};
use crate::{
    cluster::lookback::METADATA_LIST,
    pattern::{Clues, Facts, Pattern},
    policy::Subject,
    report::convergence::Waste,
    software::Role,
    source::ownership::{Claim, claims, named},
    text::counted,
    time::Span,
    write::{Body, Kind, Writer},
};

/// By resource.
type Noops = BTreeMap<String, i64>;

fn between(bench: &Bench<'_>, earlier: &Tally, later: &Tally) -> Option<Noops> {
    let (metrics, census) = (later.metrics.since(&earlier.metrics)?, &bench.judge.census);
    let estimate = |resource: &str| {
        let count = least_noops(resource, metrics.of(resource), [earlier, later], census.is_tended(resource));
        (count > 0).then(|| (resource.to_owned(), count))
    };
    Some(census.in_play().filter_map(estimate).collect())
}

/// At least this many of the writes between two tallies changed nothing. `counts` is how far the metrics rose.
fn least_noops(resource: &str, counts: Counts, [earlier, later]: [&Tally; 2], is_tended: bool) -> i64 {
    // A change that came during either reading may have its request between the two.
    let [before, after] = [&earlier.seen_before, &later.seen].map(|all| all.get(resource).copied().unwrap_or_default());
    // The platform's controllers make no-ops too, but of a status.
    let explained = match is_tended {
        true => (after.through_subresource - before.through_subresource).min(counts.subresource_writes),
        false => counts.subresource_writes,
    };
    counts.writes + explained - counts.changes.max(after.changes - before.changes)
}

fn beats(earlier: &Tally, later: &Tally, resource: &str) -> bool {
    let [before, after] = [earlier, later].map(|tally| tally.seen.get(resource).map_or(0, |seen| seen.heartbeats));
    after > before
}

/// The quiet time before the pass.
#[derive(Default)]
pub struct Idle {
    noops: Noops,
    /// The resources that had heartbeats, and yet no no-ops.
    clean_beats: Vec<String>,
    /// Its no-ops went on in each quarter of the pass too, so they never pause for half the quiet time.
    is_steady: bool,
}

impl Idle {
    pub fn between(bench: &Bench<'_>, earlier: &Tally, later: &Tally) -> Self {
        let noops = between(bench, earlier, later).unwrap_or_default();
        let is_clean = |resource: &&String| beats(earlier, later, resource) && !noops.contains_key(*resource);
        Self { clean_beats: later.seen.keys().filter(is_clean).cloned().collect(), noops, is_steady: false }
    }

    pub fn has_noops(&self) -> bool {
        !self.noops.is_empty()
    }

    /// `quarters` are the tallies that cut the pass in four.
    pub fn follow_through(&mut self, bench: &Bench<'_>, quarters: &[&Tally]) {
        let goes_on = |pair: &[&Tally]| {
            between(bench, pair[0], pair[1]).is_some_and(|noops| self.noops.keys().all(|it| noops.contains_key(it)))
        };
        self.is_steady = quarters.len() == 5 && quarters.windows(2).all(goes_on);
    }
}

/// What the pass's estimates come to.
#[derive(Default)]
pub struct Estimates {
    pub certain: Noops,
    /// Each with what else could have made it.
    pub doubtful: Vec<(String, i64, &'static str)>,
}

impl Estimates {
    /// The pass lies between the two tallies.
    pub async fn of(bench: &mut Bench<'_>, idle: &Idle, before: &Tally, after: &Tally) -> Result<Self, Doubt> {
        let mut estimates = Self { certain: between(bench, before, after).unwrap_or_default(), doubtful: Vec::new() };
        let (anyone, namespace, now) = (named(None), bench.plan.namespace.clone().unwrap_or_default(), bench.now());
        estimates.certain.retain(|resource, _| {
            !bench.audit_log.as_ref().is_some_and(|log| log.covers(resource))
                && !bench.judge.excuses_noop(Subject { now, ..Subject::new(resource, &namespace, "", &anyone) })
        });
        // Heartbeats that made no no-ops before make none now, unless an old pod and a new one beat together.
        let may_overlap = matches!(bench.plan.nudge, Nudge::Restart(_));
        estimates.doubt("a heartbeat", |resource| {
            beats(before, after, resource) && (may_overlap || !idle.clean_beats.iter().any(|it| it == resource))
        });
        if matches!(bench.plan.nudge, Nudge::Trigger(_)) && bench.judge.trigger.manager.is_none() {
            let census = &bench.judge.census;
            estimates.doubt("the trigger", |resource| census.writers_of(resource).any(|it| it.is(Role::Interactive)));
        }
        if !matches!(bench.plan.nudge, Nudge::Rerun) {
            for resource in estimates.certain.keys().cloned().collect::<Vec<_>>() {
                let follows_nudge = !idle.noops.contains_key(&resource) && !matches!(bench.plan.nudge, Nudge::Nothing);
                let has_company = has_company(bench, &resource, follows_nudge).await;
                estimates.doubt("another writer", |other| has_company && other == resource);
            }
        }
        Ok(estimates)
    }

    /// The operator's no-ops stop while it is stopped. It must not be running.
    pub async fn check_without_operator(&mut self, bench: &mut Bench<'_>, idle: &Idle) -> Result<(), Doubt> {
        let deadline = bench.now() + bench.plan.quiet_for * if idle.is_steady { 5 } else { 8 } / 10;
        let is_open = |estimates: &Self| estimates.certain.keys().any(|resource| idle.noops.contains_key(resource));
        let Some(stopped) = (if is_open(self) { bench.tally().await? } else { None }) else { return Ok(()) };
        while is_open(self) && bench.now() < deadline {
            bench.follow((bench.plan.quiet_for / 4).min(deadline - bench.now())).await?;
            let going_on = bench.tally().await?.and_then(|now| between(bench, &stopped, &now));
            self.doubt("another writer", |resource| going_on.as_ref().is_none_or(|it| it.contains_key(resource)));
        }
        Ok(())
    }

    /// And they come again when it is started again, as it was after `stopped`.
    pub async fn check_with_operator(&mut self, bench: &mut Bench<'_>, stopped: &Tally) -> Result<(), Doubt> {
        let deadline = bench.now() + (bench.plan.quiet_for / 2).max(Span::seconds(1));
        loop {
            let is_last = bench.now() >= deadline;
            let now = if is_last { bench.exact_tally().await? } else { bench.tally().await? };
            let again = now.and_then(|now| between(bench, stopped, &now)).unwrap_or_default();
            if is_last || self.certain.keys().all(|resource| again.contains_key(resource)) {
                self.doubt("another writer", |resource| !again.contains_key(resource));
                return Ok(());
            }
            bench.follow(bench.plan.quiet_for / 20).await?;
        }
    }

    fn doubt(&mut self, other: &'static str, applies: impl Fn(&str) -> bool) {
        let doubted = self.certain.extract_if(.., |resource, _| applies(resource));
        self.doubtful.extend(doubted.map(|(resource, count)| (resource, count, other)));
    }

    pub fn waste(&self) -> impl Iterator<Item = Waste> {
        let facts = Facts { who: "the operator".into(), count: 1, ..Facts::default() };
        let advice = (Pattern::Noop.definition().advice)(&facts, &Clues::default());
        self.certain.iter().map(move |(resource, count)| Waste {
            pattern: Pattern::Noop,
            summary: format!(
                "{} to {resource} changed nothing, by the API server's metrics.",
                counted(*count as u64, "write")
            ),
            resource: resource.clone(),
            count: *count as u64,
            advice: format!("{advice} --audit-log names the object. If it writes by design, pass --allow-noops."),
            ..Waste::default()
        })
    }

    pub fn notes(&self) -> impl Iterator<Item = String> {
        self.doubtful.iter().map(|(resource, count, other)| {
            format!(
                "{} to {resource} changed nothing. That may have been {other}, so it does not count; --audit-log would tell.",
                counted(*count as u64, "write")
            )
        })
    }
}

/// Whether any object of the resource, in the whole cluster, shows a writer that could have made the no-ops instead.
///
/// No-ops that began only with the nudge are no tool's, and the operator's own objects may lie anywhere.
async fn has_company(bench: &Bench<'_>, resource: &str, follows_nudge: bool) -> bool {
    let sources: Vec<_> = bench.sources(Purpose::Judged).filter(|it| it.kind.qualified() == resource).collect();
    let Some(kind) = sources.first().map(|source| Kind { name: None, ..source.kind.clone() }) else { return true };
    let (cast, known) = (&bench.judge.cast, bench.judge.census.writers());
    let mut has_company = false;
    let listed = list(&bench.login.client, &kind, None, METADATA_LIST, |object| {
        let Some(body) = Body::of(object) else { return };
        let namespace = object.string_at(&["metadata", "namespace"]);
        let is_in_scope = sources.iter().any(|source| {
            source.kind.name.as_ref().is_none_or(|name| *name == body.metadata.name)
                && source.namespace.as_ref().is_none_or(|name| namespace.is_empty() || *name == namespace)
        });
        let is_harmless = |writer: Writer| match is_in_scope {
            _ if is_platform(&writer) => true,
            true => cast.is_operator(&writer) || is_tool(&writer) || follows_nudge,
            false => follows_nudge && (is_tool(&writer) || known.contains(&writer)),
        };
        has_company |= !claims(&body).map(Claim::writer).all(is_harmless);
    });
    listed.await.is_err() || has_company
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::inspect::converge::judge::Seen;

    #[test]
    fn a_heartbeat_during_a_reading_is_never_taken_for_a_no_op() {
        let tally = |changes: [i64; 2]| {
            let [seen_before, seen] =
                changes.map(|changes| [("widgets".into(), Seen { changes, ..Seen::default() })].into());
            Tally { metrics: Default::default(), seen_before, seen }
        };
        for (what, earlier, later, writes, changes, expected) in [
            ("only heartbeats", [0, 0], [5, 5], 5, 5, 0),
            ("and a no-op", [0, 0], [5, 5], 6, 5, 1),
            ("one was stored before the first reading, and counted after it", [0, 1], [6, 6], 6, 5, 0),
            ("one was counted by the last reading, and reached the cache after it", [0, 0], [5, 6], 6, 5, 0),
        ] {
            let counts = Counts { subresource_writes: writes, changes, ..Counts::default() };
            assert_eq!(least_noops("widgets", counts, [&tally(earlier), &tally(later)], false), expected, "{what}");
        }
    }
}

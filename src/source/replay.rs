//! Runs the engine over files, on their own clock.

use std::collections::{BTreeMap, HashMap, HashSet};

use indicatif::ProgressBar;

use super::{
    audit::AuditReader,
    cloud::CLUSTER_KEY,
    entries::Input,
    error::Error,
    order,
    review::Review,
    summary::{Summary, shortfall},
    trace::{Entry, Tracer},
};
use crate::{
    budget::Peak,
    engine::{Engine, Examined, Settings},
    finding::{Finding, HashKey},
    json::Document,
    policy::Policy,
    text::hash_of,
    time::{Span, Time},
    write::Write,
};

pub const SWEEP_EVERY: Span = Span::seconds(10);
/// Each has a history of its own, so this bounds the memory.
const MAX_CLUSTERS: usize = 32;

#[derive(Default)]
pub struct Options {
    pub history_bytes: Option<u64>,
    /// For `Replay::peaks`.
    pub notes_peaks: bool,
    pub tracer: Option<Tracer>,
}

pub struct Replay {
    /// By cluster. The name is empty where the input gives none.
    pub engines: Vec<(String, Engine)>,
    pub summary: Summary,
    pub ended: Time,
    /// What the tracer picked, if there was one.
    pub trace: Vec<Entry>,
}

struct Player<'a> {
    policy: &'a Policy,
    options: &'a Options,
    /// The most that any history has wanted.
    wanted_bytes: Option<u64>,
    /// Objects of one name in two clusters have nothing to do with each other.
    clusters: BTreeMap<String, (Engine, AuditReader)>,
    tracer: Option<Tracer>,
    trace: Vec<Entry>,
    swept: Time,
    /// The requests of the latest instant. Overlapping exports repeat some.
    seen: (Time, HashSet<u64>),
    unexamined: u64,
    of_further_clusters: u64,
    without_bodies: u64,
}

pub fn replay(inputs: &[Input], policy: &Policy, options: &Options, progress: &ProgressBar) -> Result<Replay, Error> {
    let (mut player, mut summary) = (Player::new(policy, options), Summary::default());
    if !order::merge(inputs, progress, &mut summary, &mut |time, document| player.play(time, document))? {
        (player, summary) = (Player::new(policy, options), Summary::default());
        progress.reset();
        order::sort(inputs, progress, &mut summary, &mut |time, document| player.play(time, document))?;
    }
    if let Some(error) = summary.first_unusable.take().filter(|_| summary.files == 0) {
        return Err(error);
    }
    let mut engines: Vec<_> = player.clusters.into_iter().map(|(name, (engine, _))| (name, engine)).collect();
    let ended = summary.to.unwrap_or(player.seen.0);
    engines.iter_mut().for_each(|(_, engine)| engine.sweep(policy, ended));
    summary.skipped += player.unexamined + player.of_further_clusters;
    summary.without_bodies = player.without_bodies;
    if player.of_further_clusters > 0 {
        summary.warnings.push(format!(
            "the input holds more than {MAX_CLUSTERS} clusters, and the others were skipped; export fewer at a time"
        ));
    }
    if engines.iter().any(|(_, engine)| engine.records().dropped > 0) {
        summary
            .warnings
            .push("there are more than 2,000 findings, and some are left out; replay a shorter span".into());
    }
    summary.warnings.extend(player.wanted_bytes.map(shortfall));
    if player.unexamined > 0 {
        summary
            .warnings
            .push(format!("{} reviews lack their resource, operation or objects, and were skipped", player.unexamined));
    }
    Ok(Replay { engines, summary, ended, trace: player.trace })
}

impl Replay {
    /// The highest use of each top-level limit in any cluster, by what is in no finding.
    pub fn peaks(&self) -> HashMap<Peak, u32> {
        let mut peaks: Vec<_> = self.engines.iter().flat_map(|(_, engine)| engine.peaks()).collect();
        peaks.sort_by_key(|(_, used)| *used);
        peaks.into_iter().collect()
    }

    /// Where there are several clusters, each finding names its own, and so does its id.
    pub fn findings(&self) -> impl Iterator<Item = Finding> {
        self.engines.iter().flat_map(|(cluster, engine)| {
            engine.records().all().map(|record| match record.finding() {
                finding if self.engines.len() == 1 => finding,
                finding => finding.in_cluster(cluster),
            })
        })
    }
}

/// The first request's id is random and is never shown. As the key, it makes every replay of one input agree.
fn new_engine(first_id: &str, Options { history_bytes, notes_peaks, .. }: &Options) -> Engine {
    let hash_key = if first_id.is_empty() { HashKey::random() } else { HashKey::from_seed(first_id.as_bytes()) };
    let history_bytes = history_bytes.unwrap_or(Settings::default().history_bytes);
    Engine::new(Settings {
        history_bytes,
        hash_key,
        in_hindsight: true,
        notes_peaks: *notes_peaks,
        ..Settings::default()
    })
}

impl<'a> Player<'a> {
    fn new(policy: &'a Policy, options: &'a Options) -> Self {
        Self {
            policy,
            clusters: BTreeMap::new(),
            of_further_clusters: 0,
            options,
            wanted_bytes: None,
            tracer: options.tracer.as_ref().map(Tracer::afresh),
            trace: Vec::new(),
            swept: Time::default(),
            seen: Default::default(),
            unexamined: 0,
            without_bodies: 0,
        }
    }

    fn play(&mut self, now: Time, document: &Document) {
        let (root, review) = (document.root(), Review::of(document.root()));
        let id = review.as_ref().map_or_else(|| root.string("auditID"), |review| review.uid.into());
        if std::mem::replace(&mut self.seen.0, now) != now {
            self.seen.1.clear();
        }
        if !id.is_empty() && !self.seen.1.insert(hash_of([&*id, &root.string_at(&["objectRef", "name"])])) {
            return;
        }
        if now - self.swept >= SWEEP_EVERY {
            self.swept = now;
            for (engine, _) in self.clusters.values_mut() {
                engine.sweep(self.policy, now);
                self.wanted_bytes = self.wanted_bytes.max(engine.wanted_bytes());
            }
        }
        let cluster = root.string(CLUSTER_KEY);
        if self.clusters.len() < MAX_CLUSTERS && !self.clusters.contains_key(&*cluster) {
            self.clusters.insert(cluster.to_string(), (new_engine(&id, self.options), AuditReader::new()));
        }
        let Some((engine, audit)) = self.clusters.get_mut(&*cluster) else {
            self.of_further_clusters += 1;
            return;
        };
        let mut take = |engine: &mut Engine, write: &Write<'_>| {
            self.trace.extend(self.tracer.as_mut().and_then(|tracer| tracer.entry(write, now)));
            engine.observe(Examined::new(write, now), self.policy, now);
        };
        match review.map(|review| review.recorded_write()) {
            Some(Ok(write)) => take(engine, &write),
            Some(Err(super::review::Unexamined::UnknownOperation)) => {}
            Some(Err(_)) => self.unexamined += 1,
            None => self.without_bodies += u64::from(audit.read(root, engine, take, now)),
        }
        engine.records_mut().take_notices();
    }
}

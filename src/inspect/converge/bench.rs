//! All that a test watches and runs, and the one loop that takes in what they show.

use std::{collections::BTreeMap, ffi::OsString, time::Duration};

use tokio::time::Instant;

use super::{
    audit::AuditLog,
    cast::{Cast, is_platform},
    doubt::Doubt,
    judge::{Judge, Seen},
    leases::Leases,
    metrics::Reading,
    plan::{Nudge, Plan},
    process::Group,
    restart::rolled_out,
    watches::{Purpose, Source, Watches},
};
use crate::{
    cluster::{api::Failure, discovery::Discovery, login::Login, lookback::News},
    server::Clock,
    source::ownership::claims,
    text::listed,
    time::{Span, Time},
    write::{Body, Kind},
};

const LEASES: &str = "leases.coordination.k8s.io";
pub const TICK: Span = Span(25_000);
/// For a change to come through its watch, and a write to reach the audit log.
pub const LAG: Span = Span(150_000);
const READINGS: usize = 3;

pub struct Bench<'a> {
    pub plan: &'a Plan,
    pub login: &'a Login,
    clock: Clock,
    pub watches: Watches,
    /// The resources that could not be watched, and why.
    pub unwatched: BTreeMap<String, String>,
    pub judge: Judge<'a>,
    pub leases: Leases,
    pub audit_log: Option<AuditLog>,
    pub operator: Option<Group>,
    /// It is kept to the end, with whatever it has left running.
    pub trigger: Option<Group>,
    /// The latest generation of the restarted workload that is rolled out.
    pub rolled_out: i64,
    has_metrics: bool,
}

/// What the metrics and the watches had counted at one time.
#[derive(Clone)]
pub struct Tally {
    pub metrics: Reading,
    /// What the watches had shown before the metrics were asked for, and once they had come.
    pub seen_before: BTreeMap<String, Seen>,
    pub seen: BTreeMap<String, Seen>,
}

impl<'a> Bench<'a> {
    pub fn new(plan: &'a Plan, login: &'a Login) -> Self {
        Self {
            plan,
            login,
            clock: Clock::start(),
            watches: Watches::new(login.client.clone()),
            unwatched: BTreeMap::new(),
            judge: Judge::new(&plan.policy, Cast::new(plan.writer.clone()), plan.allows_noops),
            leases: Leases::default(),
            audit_log: None,
            operator: None,
            trigger: None,
            rolled_out: 0,
            has_metrics: true,
        }
    }

    pub fn now(&self) -> Time {
        self.clock.now()
    }

    pub fn place(&self) -> String {
        self.plan.namespace.as_ref().map_or("any namespace".into(), |name| format!("namespace {name}"))
    }

    pub fn sources(&self, purpose: Purpose) -> impl Iterator<Item = &Source> {
        self.watches.sources.iter().filter(move |source| source.purpose == purpose)
    }

    pub async fn open(&mut self) -> Result<(), Doubt> {
        let plan = self.plan;
        if let Some(path) = &plan.audit_log {
            let unreadable = |error| Doubt::Because(format!("cannot read the audit log {}: {error}", path.display()));
            self.audit_log = Some(AuditLog::open(path).map_err(unreadable)?);
            self.judge.stored = Some(Default::default());
        }
        let discovery = Discovery::of(self.login).await?;
        let mut sources = self.in_scope(&discovery)?;
        if let Nudge::Restart(workload) = &plan.nudge {
            sources.push(workload.find(&self.login.client, &discovery, plan.namespace.as_deref()).await?);
        }
        let leases = discovery.kinds.iter().find(|kind| kind.qualified() == LEASES).cloned();
        let leases_in = |namespace| leases.clone().map(|kind| Source { kind, namespace, purpose: Purpose::Leases });
        let home = sources.last().and_then(|source| source.namespace.clone());
        sources.extend(leases_in(None));
        if self.watch(sources).await?.contains(&Purpose::Leases) && home.is_some() {
            self.watch(leases_in(home).into_iter().collect()).await?;
        }
        if self.sources(Purpose::Judged).next().is_none() {
            return Err(Doubt::Because(format!(
                "nothing can be watched in {}; it needs the verbs list and watch there, and Leases and Events never count",
                self.place()
            )));
        }
        Ok(())
    }

    /// An operator may install its own kinds as it starts.
    pub async fn watch_new_kinds(&mut self) -> Result<(), Doubt> {
        let mut sources = self.in_scope(&Discovery::of(self.login).await?)?;
        sources.retain(|it| !self.watches.sources.contains(it) && !self.unwatched.contains_key(&it.kind.qualified()));
        self.watch(sources).await.map(drop)
    }

    fn in_scope(&self, discovery: &Discovery) -> Result<Vec<Source>, Doubt> {
        let Plan { selections, namespace, .. } = self.plan;
        let mut kinds: Vec<_> = selections.iter().map(|it| discovery.find(it)).collect::<Result<_, _>>()?;
        let whole: Vec<_> = kinds.iter().filter(|kind| kind.name.is_none()).map(Kind::qualified).collect();
        kinds.retain(|kind| kind.name.is_none() || !whole.contains(&kind.qualified()));
        kinds.sort_by_key(|kind| (kind.qualified(), kind.name.clone()));
        kinds.dedup();
        if selections.is_empty() {
            kinds.extend(discovery.kinds.iter().filter(|kind| kind.is_namespaced || namespace.is_none()).cloned());
        }
        kinds.retain(|kind| !kind.is_events() && kind.qualified() != LEASES);
        let source = |kind| Source {
            kind: Kind { is_metadata_only: false, ..kind },
            namespace: namespace.clone(),
            purpose: Purpose::Judged,
        };
        Ok(kinds.into_iter().map(source).collect())
    }

    /// Gives the purposes of those that cannot be listed.
    async fn watch(&mut self, sources: Vec<Source>) -> Result<Vec<Purpose>, Doubt> {
        let (now, own) = (self.now(), self.login.client.default_namespace());
        let homes: Vec<_> = sources.iter().filter_map(|source| source.namespace.clone()).collect();
        let meet = |source: &Source, object: &Body<'_>| match source.purpose {
            Purpose::Judged => self.judge.census.meet(&source.kind.qualified(), object),
            Purpose::Leases if !is_platform_s(object) => {
                let namespace = object.value.string_at(&["metadata", "namespace"]);
                let is_at_home = namespace == own || homes.iter().any(|home| *home == namespace);
                self.leases.meet(&namespace, object, is_at_home, now);
            }
            _ => {}
        };
        let failures = self.watches.add(sources, now, meet).await?;
        failures.iter().map(|(source, failure)| self.on_failure(source, failure).map(|()| source.purpose)).collect()
    }

    fn on_failure(&mut self, source: &Source, failure: &Failure) -> Result<(), Doubt> {
        let resource = source.kind.qualified();
        let reason = if failure.is(403) { "no permission".into() } else { failure.to_string() };
        match source.purpose {
            Purpose::Leases => {}
            Purpose::Judged if self.plan.selections.is_empty() => _ = self.unwatched.insert(resource, reason),
            _ => return Err(Doubt::Because(format!("cannot watch {resource}: {failure}"))),
        }
        Ok(())
    }

    /// Takes in what happens for this long.
    pub async fn follow(&mut self, span: Span) -> Result<(), Doubt> {
        let deadline = Instant::now() + span.duration();
        loop {
            let pause = deadline.saturating_duration_since(Instant::now()).min(TICK.duration());
            let tick = tokio::time::sleep(pause.max(Duration::from_millis(1)));
            let mut tick = std::pin::pin!(tick);
            loop {
                tokio::select! {
                    biased;
                    () = &mut tick => break,
                    (position, news) = self.watches.next() => self.on_news(position, news)?,
                }
            }
            let now = self.now();
            if let Some(log) = &mut self.audit_log {
                log.read_on(&self.watches.sources, &mut self.judge, &self.plan.policy, now)?;
            }
            if let Some(status) = self.operator.as_mut().map(Group::ending).transpose()?.flatten() {
                return Err(Doubt::Because(format!("the operator's command ended early ({status})")));
            }
            if Instant::now() >= deadline {
                return Ok(());
            }
        }
    }

    fn on_news(&mut self, position: usize, news: News) -> Result<(), Doubt> {
        let (now, source) = (self.now(), &self.watches.sources[position]);
        let Plan { namespace, selections, .. } = self.plan;
        match news {
            News::Seen(sighting) => {
                // What two watches show is counted once.
                let is_twice = source.purpose == Purpose::Restarted
                    && (namespace.is_none() || *namespace == source.namespace)
                    && (selections.is_empty() || selections.iter().any(|it| it.picks(&source.kind)));
                self.watches.play(sighting, now, |source, write, version| {
                    if !is_twice {
                        self.judge.count(write);
                    }
                    match source.purpose {
                        Purpose::Judged => self.judge.take(write, version, now),
                        Purpose::Leases if write.body().is_some_and(is_platform_s) => {}
                        Purpose::Leases => self.leases.on_change(
                            format!("{}/{}", write.namespace, write.name),
                            write.new.as_ref(),
                            now,
                        ),
                        Purpose::Restarted => {
                            self.rolled_out = write.new.as_ref().and_then(|new| rolled_out(new.value)).unwrap_or(0)
                        }
                    }
                })?;
            }
            News::Gap if source.purpose == Purpose::Judged => {
                return Err(Doubt::Because(format!("the watch of {} missed some changes", source.kind.qualified())));
            }
            News::Failed(failure) => self.on_failure(&source.clone(), &failure)?,
            _ => {}
        }
        Ok(())
    }

    /// `None` where the metrics cannot be read.
    pub async fn tally(&mut self) -> Result<Option<Tally>, Doubt> {
        let seen_before = self.judge.seen.clone();
        let metrics = if self.has_metrics { Reading::take(&self.login.client).await } else { None };
        self.follow(Span::ZERO).await?;
        Ok(metrics.map(|metrics| Tally { metrics, seen_before, seen: self.judge.seen.clone() }))
    }

    /// A heartbeat that lands while the metrics are read would hide one no-op. So the operator is paused meanwhile, if it
    /// is a child of this program. A reading that a change has disturbed all the same is taken again.
    pub async fn exact_tally(&mut self) -> Result<Option<Tally>, Doubt> {
        if let Some(operator) = self.operator.as_ref().filter(|_| self.has_metrics) {
            operator.signal("TSTP");
            self.follow(LAG).await?;
        }
        let changes = |all: &BTreeMap<String, Seen>| all.values().map(|seen| seen.in_scope).sum::<i64>();
        let mut tally = None;
        for _ in 0..READINGS {
            // A change may come through its watch before the API server has counted its request.
            let seen_before = self.judge.seen.clone();
            self.follow(TICK).await?;
            tally = self.tally().await?.map(|tally| Tally { seen_before, ..tally });
            if tally.as_ref().is_none_or(|tally| changes(&tally.seen_before) == changes(&tally.seen)) {
                break;
            }
        }
        self.operator.iter().for_each(|operator| operator.signal("CONT"));
        Ok(tally)
    }

    /// The first one says whether there is any use in asking again.
    pub async fn first_tally(&mut self) -> Result<Option<Tally>, Doubt> {
        let tally = self.tally().await?;
        self.has_metrics = tally.is_some();
        Ok(tally)
    }

    pub fn run(&self, words: &[OsString]) -> Result<Group, Doubt> {
        Group::start(words, self.plan.kubeconfig.as_deref())
            .map_err(|error| Doubt::Because(format!("cannot run {}: {error}", words[0].display())))
    }

    pub async fn stop_operator(&mut self) {
        if let Some(operator) = self.operator.take() {
            operator.stop().await;
        }
    }

    /// A sentence for each reason.
    pub fn blind_spots(&self) -> Vec<String> {
        let mut by_reason = BTreeMap::<_, Vec<_>>::new();
        self.unwatched.iter().for_each(|(resource, reason)| by_reason.entry(reason).or_default().push(resource));
        by_reason.iter().map(|(reason, all)| format!("Not watched ({reason}): {}.", listed(all, "and"))).collect()
    }
}

fn is_platform_s(object: &Body<'_>) -> bool {
    claims(object).any(|claim| is_platform(&claim.writer()))
}

//! Takes `(write, policy, now)` and returns data. It reads no clock and does no I/O.

mod accounting;
mod catalog;
mod children;
mod events;
mod history;
mod overview;
mod peaks;
mod refusal;
mod reporting;
mod shelter;
mod store;
mod updates;

use std::{ops::ControlFlow, sync::Arc};

use compact_str::CompactString;
pub use overview::{Overview, RuleTotal};
pub use peaks::Peak;
pub use refusal::Identity;
pub use store::Recent;

use self::{
    catalog::Catalog,
    history::{History, Profile, Tallies, Workloads},
    refusal::{Breaker, Terminating},
    shelter::Shelter,
    store::Store,
};
use crate::{
    change::Diff,
    finding::{Book, Decision, HashKey, Notice, Record, Samples, Stored, Upkeep},
    json::Value,
    policy::{Action, Mode, Pattern, Policy, Subject},
    text::hash_of,
    time::{Span, Time},
    write::{Operation, Outcome, Write, Writer, qualified},
};

#[derive(Clone)]
pub struct Settings {
    /// Shared among the histories of objects, Events and writers.
    pub history_bytes: u64,
    pub keep_resolved: Span,
    pub identity: Identity,
    pub hash_key: HashKey,
    /// The writes have already happened, so nothing can be refused whatever the policy's mode.
    pub in_hindsight: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            history_bytes: 48 << 20,
            keep_resolved: Span(i64::MAX),
            identity: Identity::default(),
            hash_key: HashKey::random(),
            in_hindsight: false,
        }
    }
}

pub struct Engine {
    settings: Settings,
    objects: Store<History>,
    /// Apart from the objects, so that a flood of Events pushes none of them out.
    events: Store<History>,
    users: Store<Profile>,
    /// The tallies of `writerBudgets`, by user and namespace.
    accounts: Store<Tallies>,
    workloads: Store<Workloads>,
    /// Samples of loops that are near their budget. Apart from the objects, so that evidence pushes out no count.
    leads: Store<Samples>,
    leads_begun: u64,
    shelter: Shelter,
    catalog: Catalog,
    book: Book,
    breaker: Breaker,
    terminating: Terminating,
    overview: overview::Counter,
    /// Kept only in hindsight.
    peaks: peaks::Peaks,
    /// When the allowance for gathering evidence will be whole again.
    sampled_until: Time,
}

/// A write with its diff. Making one needs no engine, so the costly part runs outside any lock.
pub struct Examined<'a> {
    write: &'a Write<'a>,
    diff: Option<Diff<'a>>,
}

#[derive(Debug, Default)]
pub struct Verdict {
    /// What the write counted as, over budget or not.
    pub pattern: Option<Pattern>,
    pub writer: Option<Arc<Writer>>,
    pub flag: Option<Flag>,
}

/// Says that the write belongs to an open finding.
#[derive(Debug)]
pub struct Flag {
    pub decision: Decision,
    pub pattern: Pattern,
    pub action: Action,
    pub finding: String,
    /// The reason for a refusal, or a warning if one is due.
    pub message: Option<String>,
    pub retry_after: Option<Span>,
}

/// What is known of the write in hand.
struct Visit<'a> {
    write: &'a Write<'a>,
    writer: &'a Arc<Writer>,
    policy: &'a Policy,
    now: Time,
    resource: CompactString,
    /// The object's key, and a hash of the user.
    key: u64,
    user: u64,
    labels: Option<Value<'a>>,
    is_being_deleted: bool,
}

impl<'a> Examined<'a> {
    pub fn new(write: &'a Write<'a>, now: Time) -> Self {
        let is_compared =
            write.operation == Operation::Update && write.carries_object() && !write.dry_run && !write.is_event();
        let bodies = write.old.as_ref().zip(write.new.as_ref()).filter(|_| is_compared);
        Self {
            write,
            diff: bodies
                .map(|(old, new)| Diff::between(old.value, new.value, now).without_conversion(old.value, new.value)),
        }
    }
}

impl Verdict {
    pub fn decision(&self) -> Decision {
        self.flag.as_ref().map_or(Decision::Allowed, |flag| flag.decision)
    }
}

impl Engine {
    pub fn new(settings: Settings) -> Self {
        let share = |percent: u64| settings.history_bytes * percent / 100;
        Self {
            objects: Store::new(share(68)),
            events: Store::new(share(10)),
            users: Store::new(share(5)),
            accounts: Store::new(share(5)),
            workloads: Store::new(share(4)),
            leads: Store::new(share(8)),
            leads_begun: 0,
            shelter: Shelter::new(settings.history_bytes),
            catalog: Catalog::default(),
            book: Book::default(),
            breaker: Breaker::default(),
            terminating: Terminating::default(),
            overview: overview::Counter::default(),
            peaks: peaks::Peaks::default(),
            sampled_until: Time::default(),
            settings,
        }
    }

    /// Forgets the history and the findings.
    pub fn reset(&mut self) {
        *self = Self::new(self.settings.clone());
    }

    pub fn observe(&mut self, Examined { write, diff }: Examined<'_>, policy: &Policy, now: Time) -> Verdict {
        // Bindings, tokens and access reviews are CREATEs that store no object of their own.
        let is_request_only = write.operation == Operation::Create && !matches!(&*write.subresource, "" | "eviction");
        if write.dry_run
            || write.name.is_empty()
            || is_request_only
            || write.outcome == Outcome::Failed
            || events::is_own(write)
        {
            return Verdict::default();
        }
        self.catalog.learn(write);
        self.terminating.learn(write, now);
        let (key, user) = (write.key(), hash_of([&*write.user]));
        let mut profile = self.users.take(user);
        let writer = profile.identify(write);
        self.users.put(profile);

        let resource = qualified(&write.group, &write.resource);
        let mut visit =
            Visit { write, writer: &writer, policy, now, resource, key, user, labels: None, is_being_deleted: false };
        let verdict = if write.is_event() {
            self.observe_event(&visit)
        } else {
            let mut history = self.objects.take(key);
            let is_current = self.catch_up(&visit, &mut history, diff.as_ref().map_or(&[], |diff| &diff.changes));
            let remembered = history.labels.clone().filter(|_| !write.carries_object());
            visit.labels = remembered
                .as_deref()
                .map(|labels| labels.root())
                .or(write.body().and_then(|body| body.metadata.labels));
            visit.is_being_deleted = history.is_being_deleted;
            let verdict = match (write.outcome, write.operation) {
                (Outcome::Conflict, _) => self.observe_conflict(&visit, &mut history),
                (_, Operation::Update) if is_current => self.observe_update(&visit, &mut history, diff),
                (_, Operation::Update) => Verdict::default(),
                (_, Operation::Create) if write.subresource.is_empty() => self.observe_creation(&visit, &mut history),
                _ => self.observe_removal(&visit, &mut history),
            };
            self.objects.put(history);
            verdict
        };
        self.overview.count(&writer, &verdict, now);
        Verdict { writer: Some(writer), ..verdict }
    }

    /// Does what depends on time alone. Call it every few seconds.
    pub fn sweep(&mut self, policy: &Policy, now: Time) {
        while self.sweep_on(policy, now).is_continue() {}
    }

    /// One short step of a sweep, for a caller with a lock. It breaks at the sweep's end.
    pub fn sweep_on(&mut self, policy: &Policy, now: Time) -> ControlFlow<()> {
        self.breaker.follow(policy);
        let (keep_resolved, may_patch) = (self.settings.keep_resolved, self.mode(policy) == Mode::Enforce);
        self.book.sweep_on(Upkeep { now, keep_resolved, may_patch, visibility: policy.visibility })
    }

    /// The mode in force, after the off switch and the breaker.
    pub fn mode(&self, policy: &Policy) -> Mode {
        if policy.paused || self.settings.in_hindsight || self.is_tripped(policy) { Mode::Audit } else { policy.mode() }
    }

    pub fn is_tripped(&self, policy: &Policy) -> bool {
        self.breaker.is_tripped(policy)
    }

    pub fn take_notices(&mut self) -> Vec<Notice> {
        self.book.take_notices()
    }

    pub fn record(&self, number: u64) -> Option<&Record> {
        self.book.get(number)
    }

    pub fn records(&self) -> impl ExactSizeIterator<Item = &Record> {
        self.book.records()
    }

    /// The records numbered `first` or higher, so that a caller with a lock can take a few at a time.
    pub fn records_from(&self, first: u64) -> impl Iterator<Item = (u64, &Record)> {
        self.book.records_from(first)
    }

    pub fn restore(&mut self, stored: Stored, now: Time) -> Option<(u64, &Record)> {
        self.book.restore(stored, now)
    }

    pub fn overview(&self) -> Overview {
        self.overview.overview(self.catalog.writes_by_resource())
    }

    pub fn identity_mut(&mut self) -> &mut Identity {
        &mut self.settings.identity
    }

    /// Replaces what reviews have shown of namespaces being deleted with the full list.
    pub fn set_terminating(&mut self, namespaces: impl IntoIterator<Item = String>, now: Time) {
        self.terminating.set(namespaces, now);
    }

    /// Custom resources that were scaled, and whose definitions should be given to `learn_definition`.
    pub fn take_wanted_definitions(&mut self) -> Vec<CompactString> {
        self.catalog.take_wanted()
    }

    pub fn learn_definition(&mut self, definition: Value<'_>) {
        self.catalog.learn_definition(definition);
    }

    /// Where a resource keeps the count that `/scale` sets.
    pub fn replicas_path(&mut self, group: &str, resource: &str) -> Arc<[String]> {
        self.catalog.replicas_path(group, resource)
    }

    pub fn footprint(&self) -> Footprint {
        let sizes =
            [self.objects.size(), self.events.size(), self.users.size(), self.accounts.size(), self.workloads.size()];
        Footprint {
            entries: sizes.iter().map(|size| size.entries).sum(),
            bytes: sizes.iter().map(|size| size.bytes).sum::<u64>() + self.leads.size().bytes,
            evicted: sizes.iter().map(|size| size.evicted).sum(),
            dropped_findings: self.book.dropped,
        }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Footprint {
    pub entries: u64,
    pub bytes: u64,
    pub evicted: u64,
    pub dropped_findings: u64,
}

impl<'a> Visit<'a> {
    fn subject(&'a self, fields: &'a [&'a str]) -> Subject<'a> {
        let write = self.write;
        Subject {
            subresource: &write.subresource,
            labels: self.labels,
            fields,
            ..Subject::new(&self.resource, &write.namespace, &write.name, self.writer)
        }
    }

    fn is_attempt(&self) -> bool {
        self.write.outcome == Outcome::Attempted
    }
}

//! Holds a counted write against its budgets, and opens a finding when one is exceeded.

use std::sync::Arc;

use smallvec::SmallVec;

use super::{
    Engine, Verdict, Visit,
    history::{Charge, Charges, History, Tallies, Tally, TallyKey},
    store::{Loan, Store},
};
use crate::{
    change::{Change, Section},
    detect::{event::Report, window::Usage},
    finding::{Clues, Decision, Entry, Opening, Trail},
    policy::{Limit, Pattern, Rule, Scope, Subject, TOP_LEVEL},
    text::hash_of,
    time::Time,
    write::{ObjectRef, Writer},
};

/// A write as one pattern sees it.
#[derive(Default)]
pub struct Count<'a> {
    pub pattern: Pattern,
    pub fields: &'a [&'a Change<'a>],
    /// The other sides of a fight, or the deleter in a recreation.
    pub opponents: &'a [Arc<Writer>],
    /// The object of the finding, where that is not the one written.
    pub related: Option<&'a ObjectRef>,
    /// The key of that object's owner.
    pub owner: Option<u64>,
    pub event: Option<(&'a Report<'a>, u32)>,
    pub clues: Clues,
    pub timing: Timing,
    pub is_refusable: bool,
    pub is_stored: bool,
    /// When another user last changed the object, if that was moments ago.
    pub follows: Option<Time>,
}

impl Count<'_> {
    /// The key of the object that a finding would be about.
    pub(super) fn object_key(&self, visit: &Visit<'_>) -> u64 {
        self.related.map_or(visit.key, ObjectRef::key)
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Timing {
    /// It has happened, or there is nothing to store.
    #[default]
    Certain,
    /// The first attempt on this version of the object: shown at once, and charged if it lands.
    FirstAttempt,
    /// At most one of the attempts on a version lands, so the others wait to be shown too.
    RivalAttempt,
    /// A DELETE that will be charged with the CREATE after it, but is the one that can be refused.
    Prelude,
}

/// One budget that the write is held against.
pub struct Reading<'a> {
    pub count: &'a Count<'a>,
    pub scope: Scope<'a>,
    pub key: TallyKey,
    pub rule: &'a Rule,
    pub usage: Usage,
    pub decision: Decision,
}

impl Engine {
    /// Holds the write against the budgets of its pattern and of its writer. Returns the charges that wait for it to land.
    pub(super) fn account(
        &mut self,
        visit: &Visit<'_>,
        tallies: &mut Tallies,
        count: Option<&Count<'_>>,
        timing: Timing,
    ) -> (Verdict, Charges) {
        let paths: SmallVec<[&str; 8]> =
            count.iter().flat_map(|count| count.fields).map(|change| change.path.as_str()).collect();
        let related =
            count.and_then(|count| count.related).map(|object| (object.qualified_resource(), object.name.as_str()));
        let scope = visit.policy.scope(Subject {
            related: related.as_ref().map(|(resource, name)| (resource.as_str(), *name)),
            event: count.and_then(|count| count.event).map(|(report, _)| (&*report.kind, &*report.reason)),
            ..visit.subject(&paths)
        });
        let any_write = Count {
            pattern: Pattern::Writes,
            is_refusable: true,
            is_stored: count.is_none_or(|count| count.is_stored),
            ..Count::default()
        };
        let wanted = [
            count.map(|count| (count, false)),
            count.filter(|count| count.pattern != Pattern::Writes).map(|count| (count, true)),
            (timing != Timing::RivalAttempt && !visit.write.is_event()).then_some((&any_write, true)),
        ];

        let mut account: Option<Loan<Tallies>> = None;
        let mut readings: SmallVec<[Reading<'_>; 3]> = SmallVec::new();
        for (count, per_writer) in wanted.into_iter().flatten() {
            // Without bodies, a write is taken for a rewrite.
            let Some((limits, rule)) =
                scope.budget(if count.clues.blind { Pattern::Rewrite } else { count.pattern }, per_writer)
            else {
                continue;
            };
            let tallies = if per_writer {
                account.get_or_insert_with(|| self.accounts.take(account_key(visit.writer, &visit.write.namespace)))
            } else {
                &mut *tallies
            };
            let key = tally_key(visit, count, rule, per_writer, tallies);
            readings.extend(self.read(visit, count, scope, tallies.entry(key), limits, rule));
        }

        let is_refused = readings.iter().any(|reading| reading.decision == Decision::Rejected);
        let (mut verdict, mut charges) =
            (Verdict { pattern: count.map(|count| count.pattern), ..Verdict::default() }, Charges::new());
        let mut rule = None;
        for mut reading in readings {
            // One cause is one finding: a writer's budget speaks up only if it has more to say than the object's.
            if reading.key.per_writer && verdict.decision() >= reading.decision {
                reading.decision = Decision::Allowed;
            }
            let tallies = account.as_deref_mut().filter(|_| reading.key.per_writer).unwrap_or(tallies);
            let tally = tallies.entry(reading.key);
            if is_refused && reading.decision != Decision::Rejected {
                continue;
            }
            let is_new = self.open_if_over(visit, &reading, tally);
            charges.extend(self.charge(visit, &reading, tally));
            if let Some((flag, name)) =
                self.report(visit, &reading, tally, is_new).filter(|(flag, _)| flag.decision > verdict.decision())
            {
                (verdict.flag, rule) = (Some(flag), Some(name));
            }
        }
        account.into_iter().for_each(|account| self.accounts.put(account));
        rule.into_iter().for_each(|rule| self.overview.count_rule(rule, verdict.decision()));
        (verdict, charges)
    }

    /// Completes the charges of an earlier attempt.
    pub(super) fn settle_charges(
        &mut self,
        charges: Charges,
        has_landed: bool,
        writer: &Arc<Writer>,
        namespace: &str,
        tallies: &mut Tallies,
    ) {
        for Charge { tally: key, entry, is_shown } in charges {
            let mut account = key.per_writer.then(|| self.accounts.take(account_key(writer, namespace)));
            if let Some(tally) = account.as_deref_mut().unwrap_or(tallies).find(key) {
                if has_landed {
                    tally.window.charge(entry.at);
                }
                match (has_landed, is_shown) {
                    (true, false) => self.trail(tally).add(writer, entry),
                    (false, true) => self.retract(tally, writer, entry),
                    _ => {}
                }
            }
            account.into_iter().for_each(|account| self.accounts.put(account));
        }
    }

    fn retract(&mut self, tally: &mut Tally, writer: &Arc<Writer>, entry: Entry) {
        if let Some(record) = tally.finding.and_then(|number| self.book.get_open(number)) {
            record.trail.retract(writer, entry);
            record.samples.retract(entry.at);
        } else {
            tally.trail.retract(writer, entry);
            tally.lead.and_then(|lead| self.leads.peek(lead, |samples| samples.retract(entry.at)));
        }
    }

    pub(super) fn trail<'a>(&'a mut self, tally: &'a mut Tally) -> &'a mut Trail {
        match tally.finding.and_then(|number| self.book.get_open(number)) {
            Some(record) => &mut record.trail,
            None => &mut tally.trail,
        }
    }

    fn read<'a>(
        &mut self,
        visit: &Visit<'_>,
        count: &'a Count<'a>,
        scope: Scope<'a>,
        tally: &mut Tally,
        limits: &[Limit],
        rule: &'a Rule,
    ) -> Option<Reading<'a>> {
        let now = visit.now;
        if tally.finding.is_some_and(|number| self.book.get_open(number).is_none()) {
            (tally.finding, tally.losers) = Default::default();
        }
        // `firstSeen` should be when this loop began, and not when some write once looked like it.
        let memory = limits.iter().map(|limit| limit.per).max()?;
        if now - tally.trail.last > memory || now - tally.trail.first > memory * 3 {
            (tally.trail, tally.lead) = Default::default();
        }
        if tally.rhythm.last().is_none() && !tally.key.per_writer {
            let is_field = |field| field == field_of(count) || count.fields.iter().any(|change| change.anchor == field);
            tally.finding = self.book.restored(count.pattern, count.object_key(visit), is_field);
        }
        let mut usage = tally.window.usage(limits, now)?;
        if let Some(((_, occurrences @ 2..), since)) = count.event.zip(tally.rhythm.last()) {
            tally.window.charge_spread(
                since,
                since + (now - since) * i64::from(occurrences - 1) / occurrences.into(),
                occurrences - 1,
            );
            usage = tally.window.usage(limits, now)?;
        }
        if self.settings.in_hindsight && rule.name == TOP_LEVEL && !count.clues.driven {
            self.peaks.note(visit, count, tally, limits);
        }
        // Passing down an owner's change is healthy, unless a loop keeps changing the owner.
        let owners = || self.ancestors(count.owner).into_iter().chain(count.related.map(ObjectRef::key));
        let is_excused =
            count.clues.driven && (usage.is_over() || tally.finding.is_some()) && !self.book.has_driver(owners());
        tally.finding.take_if(|_| is_excused);
        let mut decision = Decision::Allowed;
        if usage.is_over() && !is_excused {
            decision = self.decide(visit, count, tally, &scope.enforcement(count.pattern, rule));
        }
        if count.timing == Timing::Prelude && decision == Decision::Flagged {
            decision = Decision::Allowed;
        }
        Some(Reading { count, scope, key: tally.key, rule, usage, decision })
    }

    fn open_if_over(
        &mut self,
        visit: &Visit<'_>,
        Reading { count, key, usage, decision, .. }: &Reading<'_>,
        tally: &mut Tally,
    ) -> bool {
        if *decision == Decision::Allowed || tally.finding.is_some() {
            return false;
        }
        tally.trail.touch(visit.now);
        tally.trail.writes_of(visit.writer);
        let opening = Opening {
            pattern: count.pattern,
            per_writer: key.per_writer,
            object: self.object_of(visit, count),
            ancestors: self.ancestors(count.owner),
            field: if key.per_writer { 0 } else { field_of(count) },
            budget: usage.limit,
            period: tally.rhythm.period(),
            clues: count.clues.clone(),
            trail: std::mem::take(&mut tally.trail),
            samples: tally.lead.take().and_then(|lead| self.leads.peek(lead, std::mem::take)).unwrap_or_default(),
        };
        tally.finding = self.book.open(opening, visit.now);
        true
    }

    fn charge(
        &mut self,
        visit: &Visit<'_>,
        Reading { count, key, decision, .. }: &Reading<'_>,
        tally: &mut Tally,
    ) -> Option<Charge> {
        let bytes = visit.write.body().map_or(0, |body| body.value.raw().len() as u32);
        let entry = Entry {
            at: visit.now,
            occurrences: count.event.map_or(1, |(_, occurrences)| occurrences),
            stored_bytes: count.is_stored.then_some(bytes),
        };
        if key.per_writer && tally.finding.is_none() {
            tally.trail.note_object(visit.key);
        }
        let follows = count.follows.is_some_and(|changed| tally.rhythm.last().is_none_or(|last| last <= changed));
        let trail = self.trail(tally);
        trail.touch(visit.now);
        if *decision == Decision::Rejected {
            trail.cost.requests += 1;
            trail.writes_of(visit.writer);
            return None;
        }
        if count.timing == Timing::Prelude {
            trail.writes_of(visit.writer);
            return None;
        }
        for opponent in count.opponents {
            if count.pattern == Pattern::Recreate || !trail.knows(opponent) {
                trail.add_uncounted(opponent, entry);
            }
        }
        let is_shown = count.timing != Timing::RivalAttempt;
        if is_shown {
            trail.add(visit.writer, entry);
            trail.follows += u64::from(follows);
            trail.cost.pods_replaced += u64::from(count.pattern == Pattern::Turnover && visit.write.is("", "pods"));
        }
        let enough_to_suspect = match count.pattern {
            Pattern::Fight => 1,
            Pattern::Rewrite | Pattern::Writes => 32,
            _ if count.clues.status => 32,
            _ => 3,
        };
        let is_suspected = trail.count >= enough_to_suspect || *decision > Decision::Allowed;
        tally.is_suspect = tally.is_suspect || (is_suspected && (key.per_writer || self.shelters(visit, count)));
        tally.changes_content = count.fields.first().is_some_and(|change| change.section == Section::Content);
        if is_shown {
            tally.rhythm.beat(visit.now);
        }
        if count.timing == Timing::Certain {
            tally.window.charge(visit.now);
            return None;
        }
        Some(Charge { tally: *key, entry, is_shown })
    }

    fn shelters(&mut self, visit: &Visit<'_>, count: &Count<'_>) -> bool {
        let cause = hash_of([visit.writer.user_or_manager(), count.pattern.as_str(), &visit.resource]);
        self.shelter.admits(cause, count.object_key(visit), visit.now)
    }

    pub(super) fn object_of(&self, visit: &Visit<'_>, count: &Count<'_>) -> ObjectRef {
        count.related.cloned().unwrap_or_else(|| self.catalog.written(visit.write))
    }

    pub(super) fn ancestors(&self, owner: Option<u64>) -> SmallVec<[u64; 3]> {
        ancestors(&self.objects, owner)
    }
}

pub fn ancestors(objects: &Store<History>, owner: Option<u64>) -> SmallVec<[u64; 3]> {
    const MAX_GENERATIONS: usize = 5;
    std::iter::successors(owner, |key| objects.peek(*key, |history| history.owner.as_deref().map(ObjectRef::key))?)
        .take(MAX_GENERATIONS)
        .collect()
}

fn account_key(writer: &Writer, namespace: &str) -> u64 {
    hash_of([writer.user.as_str(), namespace])
}

/// What a finding is about, within its object.
fn field_of(count: &Count<'_>) -> u64 {
    match (count.event, count.fields.first()) {
        (Some((report, _)), _) => hash_of([&*report.kind, &report.reason]),
        (None, first) => first.map_or(0, |change| change.anchor),
    }
}

fn tally_key(visit: &Visit<'_>, count: &Count<'_>, rule: &Rule, per_writer: bool, tallies: &mut Tallies) -> TallyKey {
    let (pattern, clues) = (count.pattern, &count.clues);
    let key = |variant| TallyKey { pattern, per_writer, variant };
    if per_writer {
        // A rule may give one writer's writes to some objects a budget of their own.
        return key(hash_of([rule.name.as_str()]));
    }
    let user = visit.user.wrapping_add(clues.driven.into());
    match pattern {
        Pattern::Recreate => key(0),
        Pattern::Event => key(field_of(count)),
        Pattern::Fight | Pattern::Flap => {
            // Fields that move together stay one loop, under whichever of them was met first.
            let mut keys =
                count.fields.iter().map(|change| key(change.anchor ^ if pattern == Pattern::Flap { user } else { 0 }));
            keys.clone().find(|key| tallies.find(*key).is_some()).or_else(|| keys.next()).unwrap_or(key(0))
        }
        _ => {
            let part = if clues.status { "status" } else { &visit.write.subresource };
            key(user ^ hash_of([part, if rule.tells_fields_apart() { &rule.name } else { "" }]))
        }
    }
}

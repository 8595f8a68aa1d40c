//! Adds a write to its finding, and words what the writer is told.

use std::sync::Arc;

use super::{
    Engine, Flag, Visit,
    accounting::{Reading, Timing, ancestors},
    history::Tally,
};
use crate::{
    finding::{Decision, Record, Reveal, Sample},
    policy::{Action, Enforcement, Limit, Mode, Pattern, ShowValues},
    text::{listed, printable, shortened},
    time::{Span, Time},
    write::Writer,
};

/// Evidence is gathered from this many writes before a budget runs out, so that a finding opens with some.
const EVIDENCE_LEAD: i64 = 6;
/// Evidence costs more than all the rest of a review, so it is gathered for 200 writes a second at most.
const SAMPLE_COST: Span = Span(5_000);
const SAMPLE_BURST: Span = Span::seconds(2);

impl Engine {
    /// Adds the write to its finding, if it has one, and gives the flag and the rule's name.
    pub(super) fn report<'a>(
        &mut self,
        visit: &Visit<'_>,
        reading: &Reading<'a>,
        tally: &mut Tally,
        is_new: bool,
    ) -> Option<(Flag, &'a str)> {
        let Reading { count, scope, usage, .. } = reading;
        let now = visit.now;
        let is_charged = count.timing == Timing::Certain && reading.decision != Decision::Rejected;
        let Some(number) = tally.finding else {
            // A loop that is new and has no finding found no room for one.
            if usage.room() < EVIDENCE_LEAD && !is_new && !count.clues.driven && self.may_sample(now) {
                let usages = tally.window.usages(now, is_charged);
                let key = *tally.lead.get_or_insert_with(|| self.new_lead());
                let mut lead = self.leads.take(key);
                lead.add(visit.writer, self.sample(visit, reading, reading.decision), Some(usages));
                self.leads.put(lead);
            }
            return None;
        };
        let decision = reading.decision.max(Decision::Flagged);
        let sample = (self.may_sample(now) || is_new).then(|| self.sample(visit, reading, decision));
        let enforcement = scope.enforcement(count.pattern, reading.rule);
        let annotate = enforcement.annotate_objects && !enforcement.dry_run && self.mode(visit.policy) == Mode::Enforce;
        let object = self.object_of(visit, count);
        let is_busiest = self.book.visit(number, object, || ancestors(&self.objects, count.owner));

        let record = self.book.get_open(number)?;
        if let Some(sample) = sample {
            let usages = (is_busiest || reading.key.per_writer).then(|| tally.window.usages(now, is_charged));
            record.samples.add(visit.writer, sample, usages);
        }
        if reading.decision > Decision::Allowed {
            note_excess(record, reading, is_new, now);
        }
        describe(record, visit, reading, &enforcement, tally.rhythm.period());

        let is_told = decision == Decision::Rejected
            || (enforcement.action > Action::Log && record.may_warn(visit.user, decision, now));
        let (finding, is_first_refusal) =
            (record.head.id.clone(), decision == Decision::Rejected && record.head.rejected == 1);
        let budget = if usage.is_over() { usage.limit } else { record.head.budget };
        let message = is_told.then(|| self.message(visit, reading, &enforcement, budget, &finding));
        self.book.announce(number, is_first_refusal, annotate);
        Some((
            Flag {
                decision,
                pattern: count.pattern,
                action: enforcement.action,
                finding,
                message,
                retry_after: enforcement.retry_after,
            },
            enforcement.rule,
        ))
    }

    fn message(
        &self,
        visit: &Visit<'_>,
        Reading { count, scope, decision, .. }: &Reading<'_>,
        enforcement: &Enforcement<'_>,
        budget: Limit,
        finding: &str,
    ) -> String {
        // A warning must stay under 256 characters, and a refusal can say more.
        let is_refusal = *decision == Decision::Rejected;
        let cut = |text: &str| shortened(&printable(text), if is_refusal { 400 } else { 48 }).into_owned();
        let field = count
            .fields
            .first()
            .map(|change| format!(" on {}", cut(&Reveal::new(&self.settings.hash_key, scope).path(&change.path))));
        let name = |opponent: &Arc<Writer>| match &opponent.manager {
            _ if !is_refusal => opponent.name().to_owned(),
            Some(manager) => format!("{manager} ({})", opponent.user),
            None => opponent.user.to_string(),
        };
        let opponents: Vec<_> =
            count.opponents.iter().filter(|opponent| !opponent.same_process(visit.writer)).map(name).collect();
        let against = (!opponents.is_empty()).then(|| format!(" with {}", cut(&listed(&opponents, "and"))));
        let outcome = match (decision, count.pattern) {
            (Decision::Rejected, Pattern::Rewrite | Pattern::Writes | Pattern::Runaway | Pattern::Recreate) => {
                ". This write passes again when the budget has drained"
            }
            (Decision::Rejected, _) => {
                ". This write passes again when the budget has drained; one with a new change passes now"
            }
            (Decision::WouldReject, _) => " and would be rejected",
            _ => "",
        };
        let (pattern, field, against, rule) =
            (count.pattern, field.unwrap_or_default(), against.unwrap_or_default(), cut(enforcement.rule));
        let message = format!(
            "churnguard: {pattern}{field}{against} is over the budget {budget} of rule {rule}{outcome}. See finding {finding}"
        );
        shortened(&message, if is_refusal { 2048 } else { 255 }).into_owned()
    }

    fn new_lead(&mut self) -> u64 {
        self.leads_begun += 1;
        xxhash_rust::xxh3::xxh3_64(&self.leads_begun.to_le_bytes())
    }

    fn may_sample(&mut self, now: Time) -> bool {
        let has_allowance = self.sampled_until - now < SAMPLE_BURST;
        if has_allowance {
            self.sampled_until = self.sampled_until.max(now) + SAMPLE_COST;
        }
        has_allowance
    }

    fn sample(&self, visit: &Visit<'_>, reading: &Reading<'_>, decision: Decision) -> Sample {
        let reveal = Reveal::new(&self.settings.hash_key, &reading.scope);
        Sample::new(
            visit.write,
            visit.writer,
            reading.count.fields,
            &reveal,
            (visit.now, decision),
            visit.policy.visibility,
        )
    }
}

fn note_excess(record: &mut Record, Reading { count, scope, key, usage, .. }: &Reading<'_>, is_new: bool, now: Time) {
    record.last_over = now;
    let limits = scope.budget(count.pattern, key.per_writer).map_or(&[][..], |(limits, _)| limits);
    if is_new || !limits.contains(&record.head.budget) {
        record.head.budget = usage.limit;
    }
}

/// Brings the finding's rule, Event, period and totals up to date with this write.
fn describe(
    record: &mut Record,
    visit: &Visit<'_>,
    reading: &Reading<'_>,
    enforcement: &Enforcement<'_>,
    period: Span,
) {
    let Reading { count, scope, decision, .. } = *reading;
    // The two sides of a fight may fall under different rules, and the stricter is the one to name.
    if decision >= Decision::WouldReject
        || count.pattern != Pattern::Fight
        || enforcement.action >= record.head.action
        || record.policy != visit.policy.hash
    {
        if record.head.rule != enforcement.rule {
            record.head.rule = enforcement.rule.to_owned();
        }
        (record.head.action, record.policy) = (enforcement.action, visit.policy.hash);
    }
    if let Some((report, _)) = count.event {
        record.head.reason = Some(shortened(&report.reason, 128).into());
        record.head.message = (scope.show_values() != ShowValues::None
            && !scope.redacting().any(|rule| rule.redact_fields.covers("message")))
        .then(|| shortened(&report.message, 1024).into());
    }
    if period > Span::ZERO {
        // The views round long periods further; programs get whole seconds.
        record.head.period_seconds = if period < Span::minutes(1) {
            period.rounded().max(Span(1000)).as_seconds_f64()
        } else {
            period.as_seconds_f64().round()
        };
    }
    record.clues.merge(&count.clues);
    record.head.rejected += u64::from(decision == Decision::Rejected);
    record.head.would_reject += u64::from(decision == Decision::WouldReject);
}

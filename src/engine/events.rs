//! Events, which are counted against the object that they are about.

use super::{
    Engine, Verdict, Visit,
    accounting::{Count, Timing},
    updates::owner_key,
};
use crate::{
    NAME,
    detect::event::Report,
    policy::Pattern,
    text::hash_of,
    write::{Operation, Outcome, Write},
};

pub(super) fn is_own(write: &Write<'_>) -> bool {
    write.is_event()
        && write.body().and_then(|body| Report::of(body.value)).is_some_and(|report| report.reporter == NAME)
}

impl Engine {
    pub(super) fn observe_event(&mut self, visit: &Visit<'_>) -> Verdict {
        let write = visit.write;
        let is_occurrence =
            write.operation != Operation::Delete && matches!(write.outcome, Outcome::Attempted | Outcome::Succeeded);
        let report = write.new.as_ref().and_then(|new| Report::of(new.value)).filter(|_| is_occurrence);
        let Some(report) = report else { return Verdict::default() };
        let object = self.catalog.referenced(report.about, &report.about.string("namespace"));

        let mut history = self.events.take(object.key());
        let old_count = write.old.as_ref().and_then(|old| Report::of(old.value)).map(|old| old.count);
        let event = hash_of([&*write.name, write.new.as_ref().map_or("", |new| &new.metadata.uid)]);
        let verdict = match history.event_counts.advance(event, old_count, report.count) {
            0 => Verdict::default(),
            occurrences => {
                let owner = self.objects.peek(object.key(), |history| owner_key(history)).flatten();
                let count = Count {
                    pattern: Pattern::Event,
                    related: Some(&object),
                    owner,
                    event: Some((&report, occurrences)),
                    is_stored: true,
                    ..Count::default()
                };
                self.account(visit, &mut history.tallies, Some(&count), Timing::Certain).0
            }
        };
        self.events.put(history);
        verdict
    }
}

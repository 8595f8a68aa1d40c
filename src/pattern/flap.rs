//! `flap`: one writer returns a field to a value that it had before, with no other writer involved.

use super::{
    clues::Clues,
    definition::{Counted, Definition, Facts, Level, REPORT_IT, Refusal, a_few},
    occurrence::Occurrence,
    signs::Sign,
};
use crate::{
    history::{AT_ONCE, Act, Move, PROMPT},
    software::Role,
    time::Time,
    write::Observed,
};

pub const DEFINITION: Definition = Definition {
    detect,
    counted: Counted::FieldAndUser,
    suspect_after: a_few,
    level: Level::Content,
    refusal: Refusal::Repeats,
    sentence: |facts| format!("changing {} back and forth", facts.place()),
    hint,
    advice,
};

fn detect<'a>(observed: &Observed<'_>, act: &'a Act<'a>) -> Option<Occurrence<'a>> {
    let Act::Update(update) = act else { return None };
    let occurrence =
        Occurrence::of_changes(observed, update, |change, kind| kind == Move::Flap && !change.is_cosmetic())?;
    let (course, ..) = update.background(occurrence.fields[0]);
    let [last, earlier] = course.changed;
    let is_within =
        |span, from: Option<Time>, to: Option<Time>| from.zip(to).is_some_and(|(from, to)| to - from <= span);
    // Load may well return just after a scale-down, so a count must be turned back both ways.
    let is_quick = is_within(PROMPT, last, Some(observed.now))
        && (!occurrence.signs.has(Sign::Scaling) || is_within(PROMPT, earlier, last));
    let is_answered = (is_quick || is_within(AT_ONCE, last, Some(observed.now))) && !course.has_ramp;
    let is_even = last.zip(earlier).is_some_and(|(last, earlier)| {
        let stood = [observed.now - last, last - earlier];
        stood[0] * 3 <= stood[1] * 4 && stood[1] * 3 <= stood[0] * 4
    });
    // What was set for an input may be cleared much later, when the work is done.
    let ends_prompted_work = is_within(PROMPT, update.input, last);
    Some(
        occurrence
            .with(Sign::Answered, is_answered)
            .with(Sign::Even, is_even)
            .with(Sign::Progress, course.has_ramp)
            .with(Sign::Prompted, ends_prompted_work),
    )
}

fn hint(facts: &Facts<'_>, clues: &Clues) -> String {
    let (who, field, in_template) = (&facts.who, facts.field(), facts.in_template());
    if clues.is_status() {
        format!("Read the object's conditions and the log of {who}: what it checks may really come and go. {REPORT_IT}")
    } else if facts.writers.iter().all(|(writer, _)| writer.is(Role::Autoscaler)) {
        "Two autoscalers probably have this one target. Find them with `kubectl get hpa`, and delete the one that you do not want.".into()
    } else {
        format!(
            "{who} has two ideas of {field}. Look for two manifests that name this one object (churnguard lint finds them), and make them agree.{in_template}"
        )
    }
}

fn advice(facts: &Facts<'_>, clues: &Clues) -> String {
    let (who, field, in_template) = (&facts.who, facts.field(), facts.in_template());
    if clues.is_status() {
        format!(
            "{who} sets {field} to one value and back on each pass. Have it work out the final status and write it once."
        )
    } else {
        format!("{who} has two ideas of {field}. Look for two code paths that build this one object.{in_template}")
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::pattern::{
        Pattern,
        script::{Script, wording},
    };

    #[test]
    fn a_return_to_an_earlier_value_is_one() {
        assert_eq!(
            Script::updates(&[0, 1, 0, 1].map(|size| ("a", json!(size)))),
            ["rewrite spec", "flap spec", "flap spec"]
        );
    }

    #[test]
    fn it_says_what_to_change() {
        let said = wording(Pattern::Flap, &["a"], &Clues::default());
        assert!(
            said.starts_with("changing spec.size of Widget main back and forth. a has two ideas of spec.size."),
            "{said}"
        );
    }
}

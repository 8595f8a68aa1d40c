//! `rewrite`: a value that the field has not had before.
//!
//! That is the cluster's ordinary work, so only a rate that lasts makes it a loop.

use super::{
    clues::Clues,
    definition::{Counted, Definition, Facts, Level, REPORT_IT, Refusal, many},
    occurrence::Occurrence,
    signs::Sign,
};
use crate::{
    change::{Change, Drift},
    history::{Act, Move, Update},
    write::Observed,
};

const MAX_READ: usize = 6;

pub const DEFINITION: Definition = Definition {
    detect,
    counted: Counted::User,
    suspect_after: many,
    level: Level::Content,
    refusal: Refusal::AnyWrite,
    sentence: |facts| format!("rewriting {}", facts.place()),
    hint,
    advice,
};

fn detect<'a>(observed: &Observed<'_>, act: &'a Act<'a>) -> Option<Occurrence<'a>> {
    let Act::Update(update) = act else { return None };
    let occurrence =
        Occurrence::of_changes(observed, update, |change, kind| kind == Move::New && !change.is_cosmetic())?;
    let drifts = || occurrence.fields.iter().take(MAX_READ).map(|change| drift(observed, update, change));
    let has_progress = drifts().any(|drift| drift == Drift::Progress);
    let is_noise = !has_progress && drifts().all(|drift| drift == Drift::Noise);
    Some(occurrence.with(Sign::Noise, is_noise).with(Sign::Progress, has_progress))
}

fn drift(observed: &Observed<'_>, update: &Update<'_>, change: &Change<'_>) -> Drift {
    let (course, ..) = update.background(change);
    // Values are read only where the field is already repeating itself.
    let (Some(new), [Some(_), Some(_)]) = (&observed.write.new, course.changed) else { return Drift::Unknown };
    let only_restarts_pods = change.path.starts_with("spec.template.metadata.annotations")
        || (update.rolls_workload && observed.write.is("", "secrets"));
    match change.drift(new.value) {
        _ if only_restarts_pods => Drift::Noise,
        _ if change.numbers().is_some() && !course.is_monotonic => Drift::Unknown,
        drift => drift,
    }
}

fn hint(facts: &Facts<'_>, _: &Clues) -> String {
    let (who, field, in_template) = (&facts.who, facts.field(), facts.in_template());
    format!(
        "{who} makes a new value for {field} on every pass.{in_template} If it is generated, set it to its present value in the configuration; if it is an error, fix what that names. {REPORT_IT}"
    )
}

fn advice(facts: &Facts<'_>, _: &Clues) -> String {
    let (who, field, in_template) = (&facts.who, facts.field(), facts.in_template());
    format!(
        "{who} makes a new value for {field} on every pass, such as a random password, a certificate or a counter. Have it keep the value that exists.{in_template}"
    )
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
    fn a_new_value_is_one_and_a_hand_off_between_writers_is_none() {
        let turns = [("a", 0), ("a", 1), ("b", 2), ("b", 1)].map(|(user, size)| (user, json!(size)));
        assert_eq!(Script::updates(&turns), ["rewrite spec", "rewrite spec", "-"]);
    }

    #[test]
    fn it_says_what_to_change() {
        let said = wording(Pattern::Rewrite, &["a"], &Clues::default());
        assert!(said.starts_with("rewriting spec.size of Widget main. a makes a new value for spec.size"), "{said}");
    }
}

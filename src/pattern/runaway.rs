//! `runaway`: an owner gains far more children than it needs, or objects without an owner pile up.

use super::{
    clues::{Clues, Form},
    definition::{Counted, Definition, Facts, Level, Refusal, a_few},
    occurrence::{Occurrence, Substance},
    signs::Sign,
};
use crate::{
    history::{Act, Creation, Siblings},
    time::Span,
    write::Observed,
};

/// Without a wanted count, growth must be large and lasting: a big set-up also only grows.
const GROWN_TO: u32 = 50;
const GROWN_FOR: Span = Span::minutes(5);
const FAMILY_GROWN_FOR: Span = Span::minutes(30);

pub const DEFINITION: Definition = Definition {
    detect,
    counted: Counted::User,
    suspect_after: a_few,
    level: Level::Children,
    refusal: Refusal::RiskyRepeats,
    sentence: |facts| match facts.object.strip_suffix('-') {
        Some(_) => format!("creating one more {}…, and none is dealt with or deleted", facts.object),
        None => format!("adding children to {}, far more than it needs", facts.object),
    },
    hint,
};

fn detect<'a>(observed: &Observed<'_>, act: &'a Act<'a>) -> Option<Occurrence<'a>> {
    let Act::Creation(Creation { siblings: Some(Siblings { owner, census, wanted, is_family }), .. }) = act else {
        return None;
    };
    let long_enough = if *is_family { FAMILY_GROWN_FOR } else { GROWN_FOR };
    let is_surplus = match wanted {
        Some(wanted) => census.live >= wanted.saturating_mul(2).saturating_add(10),
        None => !census.has_turnover && census.live >= GROWN_TO && observed.now - census.since >= long_enough,
    };
    let occurrence = is_surplus.then(|| Occurrence {
        related: Some(owner),
        clues: Clues { form: Form::Surplus { live: census.live, wanted: *wanted }, ..Clues::default() },
        // Nothing says that objects without an owner are not wanted.
        substance: if *is_family { Substance::Essential } else { Substance::Repeat },
        is_stored: true,
        ..Occurrence::default()
    })?;
    Some(occurrence.with(Sign::Unwanted, wanted.is_some()).with(Sign::Ownerless, *is_family))
}

fn hint(facts: &Facts<'_>, clues: &Clues) -> String {
    if let Form::Surplus { live, wanted: Some(wanted) } = clues.form {
        format!(
            "At least {live} children exist where {wanted} are wanted. They probably fail at once or lose the labels that select them: read a failed child's status, and scale the owner to 0 meanwhile."
        )
    } else {
        format!(
            "{} adds children and none is ever deleted. Have it find the children that it already made, or give them a fixed name or a retention limit.",
            facts.who
        )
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
    fn it_begins_well_past_the_wanted_count() {
        let mut script = Script::new();
        script.put("a", "widgets/main", json!({"spec": {"replicas": 2}}));
        assert_eq!((0..99).position(|number| script.spawn("a", number) == "runaway"), Some(14));
    }

    #[test]
    fn it_says_what_to_change() {
        let said = wording(
            Pattern::Runaway,
            &["a"],
            &Clues { form: Form::Surplus { live: 40, wanted: Some(2) }, ..Clues::default() },
        );
        assert!(
            said.starts_with(
                "adding children to Widget main, far more than it needs. At least 40 children exist where 2"
            ),
            "{said}"
        );
    }
}

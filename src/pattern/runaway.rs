//! `runaway`: an owner gains far more children than it needs, or objects without an owner pile up.

use super::{
    clues::{Clues, Form},
    definition::{Counted, Definition, Facts, Level, Refusal},
    occurrence::{AtStake, Occurrence},
};
use crate::{
    evidence::{
        Act, Creation, Siblings,
        thresholds::{AFTERMATH, FAILED_PILE, SPARE_PODS, UNATTENDED},
    },
    write::Observed,
};

pub const DEFINITION: Definition = Definition {
    detect,
    counted: Counted::User,
    level: Level::Children,
    rank: 1,
    refusal: Refusal::RiskyRepeats,
    sentence: |facts| match facts.is_family {
        true => format!("creating one more {}, and none is dealt with or deleted", facts.object),
        false => format!("adding one {} after another to {}, far more than it needs", facts.child(), facts.object),
    },
    hint,
    advice,
};

fn detect<'a>(observed: &Observed<'_>, act: &'a Act<'a>) -> Option<Occurrence<'a>> {
    let Act::Creation(Creation {
        siblings: Some(Siblings { owner, live, piling_since, failed, wanted, is_family }),
        ..
    }) = act
    else {
        return None;
    };
    let long_enough = if *is_family { UNATTENDED } else { AFTERMATH };
    let is_surplus = match wanted {
        Some(wanted) => *live >= wanted.saturating_mul(2).saturating_add(SPARE_PODS),
        None => *failed >= FAILED_PILE || piling_since.is_some_and(|since| observed.now - since >= long_enough),
    };
    is_surplus.then(|| Occurrence {
        related: Some(owner),
        clues: Clues { form: Form::Surplus { live: *live, wanted: *wanted }, ..Clues::default() },
        // Nothing says that objects without an owner are not wanted.
        at_stake: if *is_family { AtStake::Object } else { AtStake::Repeat },
        is_stored: true,
        ..Occurrence::default()
    })
}

fn hint(facts: &Facts<'_>, clues: &Clues) -> String {
    let (who, s, child) = (&facts.who, facts.s(), facts.child());
    let stop = match facts.kind {
        "ReplicaSet" => {
            "If you can do without the workload, scaling its Deployment to 0 stops it; a ReplicaSet's own count is put back."
        }
        "Deployment" => "To stop it now, run `kubectl rollout pause` on it, which leaves its pods running.",
        _ => {
            "To stop it now, give the namespace a ResourceQuota on the count of that kind, which also holds back others."
        }
    };
    match clues.form {
        Form::Surplus { live, wanted: Some(wanted) } => format!(
            "At least {live} children exist where {wanted} are wanted. They probably fail at once or lose the labels that select them: read a failed child's status. {stop}"
        ),
        _ if facts.is_family => format!(
            "{who} add{s} objects and none is ever deleted. Read the status of one {child}, and check that whatever should answer or remove them is running."
        ),
        _ => format!(
            "{who} add{s} children and none is ever deleted. Compare the two newest, and read the owner's Events, to see why one {child} is not enough. {stop}"
        ),
    }
}

fn advice(facts: &Facts<'_>, _: &Clues) -> String {
    format!(
        "Have {} find the children that it already made, back off when they fail, and keep only a limited number.",
        facts.who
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
    fn it_begins_well_past_the_wanted_count_where_its_kind_declares_one() {
        for (kind, first) in [("ReplicationController", 14), ("Widget", 54)] {
            let mut script = Script::new();
            script.put("a", &format!("{}s/main", kind.to_lowercase()), json!({"spec": {"replicas": 2}}));
            assert_eq!((0..99).position(|number| script.spawn("a", kind, number) == "runaway"), Some(first), "{kind}");
        }
    }

    #[test]
    fn it_says_what_to_change() {
        let said = wording(
            Pattern::Runaway,
            &["a"],
            &Clues { form: Form::Surplus { live: 40, wanted: Some(2) }, ..Clues::default() },
        );
        assert!(
            said.starts_with("adding one child after another to Widget main, far more")
                && said.contains("At least 40 children exist where 2"),
            "{said}"
        );
    }
}

//! `turnover`: an owner's young children are removed, and it replaces them.
//!
//! The finding is on the owner, and names whoever removes them.

use super::{
    clues::{Clues, Form},
    definition::{Counted, Definition, Facts, Level, Refusal, a_few},
    occurrence::Occurrence,
};
use crate::{
    history::{Act, Author, Removal},
    write::Observed,
};

pub const DEFINITION: Definition = Definition {
    detect,
    counted: Counted::User,
    suspect_after: a_few,
    level: Level::Children,
    refusal: Refusal::Never,
    sentence: |facts| format!("removing the young children of {}, which replaces them", facts.object),
    hint,
};

fn detect<'a>(observed: &Observed<'_>, act: &'a Act<'a>) -> Option<Occurrence<'a>> {
    let Act::Removal(Removal { is_first: true, author, replacement: Some(replacement), .. }) = act else { return None };
    let write = observed.write;
    // While nodes are drained in turn, a replacement often lands on the next one.
    let (form, excused) = if write.subresource == "eviction" { (Form::Eviction, 1) } else { (Form::Usual, 0) };
    let has_finished = write.old.as_ref().is_some_and(|old| old.value.string_at(&["status", "phase"]) == "Succeeded");
    let (trigger, overlap) = (replacement.trigger, replacement.overlap.clone());
    (replacement.generation > excused && !has_finished).then(|| Occurrence {
        related: Some(&replacement.owner),
        clues: Clues { form, author: *author, trigger, overlap, ..Clues::default() },
        is_stored: true,
        ..Occurrence::default()
    })
}

fn hint(facts: &Facts<'_>, clues: &Clues) -> String {
    let who = &facts.who;
    match &clues.overlap {
        Some(other) => format!(
            "The selector of {other} also matches these pods, so {who} may take them for that workload's. Give the two workloads distinct selectors and labels."
        ),
        None if clues.form == Form::Eviction => format!(
            "{who} evicts pods that come straight back. Make its eviction policy agree with the pods' requests and scheduling rules, or exempt them."
        ),
        None if clues.author == Author::Outsider => format!(
            "{who} deletes these children, and their owner only replaces them. Narrow the selector or condition by which it picks what to delete."
        ),
        None => format!(
            "{who} removes its own new children, though the owner has not changed. They fail, or something alters them so that they never look up to date: compare one with its template."
        ),
    }
}

#[cfg(test)]
mod tests {

    use super::*;
    use crate::pattern::{
        Pattern,
        script::{Script, wording},
    };

    #[test]
    fn removing_a_young_replacement_is_one_and_an_old_one_is_not() {
        let mut script = Script::new();
        let mut round = |number, age| {
            script.spawn("owner", number);
            script.now = script.now + crate::time::Span::minutes(age);
            script.delete("reaper", &format!("pods/{number}"))
        };
        assert_eq!([round(1, 0), round(2, 0), round(3, 60)], ["-", "turnover", "-"]);
    }

    #[test]
    fn it_says_what_to_change() {
        let said = wording(Pattern::Turnover, &["a"], &Clues { form: Form::Eviction, ..Clues::default() });
        assert!(
            said.starts_with("removing the young children of Widget main, which replaces them. a evicts pods"),
            "{said}"
        );
    }
}

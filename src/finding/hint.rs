//! Says what to change, as specifically as the evidence allows.

use super::{Clues, Finding};
use crate::{policy::Pattern, text::listed, write::Writer};

pub(super) fn for_finding(finding: &Finding, clues: &Clues) -> String {
    let names = finding.writer_names();
    let (who, field) = (listed(&names, "and"), finding.field().unwrap_or("the field"));
    let in_template = if field.starts_with("spec.template") {
        " It is in the pod template, so each write replaces the pods."
    } else {
        ""
    };
    if let Some(cause) = &finding.caused_by {
        return format!("This is a reaction to {cause}. Fix that, and this stops.");
    }
    match finding.pattern {
        Pattern::Fight => fight(finding, clues, &names, field),
        Pattern::Noop if clues.creates => format!("{who} keeps creating a name that exists, or that something else refuses. Have it look in its cache first, or use server-side apply."),
        Pattern::Noop if finding.cost.stored_writes * 2 > finding.count => {
            format!("Only managedFields change, and each such write is stored and wakes every watcher. Have one manager apply these fields, and have {who} write values as the server normalises them (1, not 1000m).")
        }
        Pattern::Noop => format!("Have {who} compare before it writes. If it does, its copy differs from the server's only by defaults or spelling (1000m for 1): compare only the fields that it sets."),
        Pattern::Timestamp if field.ends_with("lastTransitionTime") => format!("Have {who} set lastTransitionTime only when the condition's status changes. Each write wakes its own reconciler."),
        Pattern::Timestamp => format!("Have {who} write {field} only together with a real change.{in_template} If it is a heartbeat, use a Lease, or add the field to ignoreFields."),
        Pattern::Reorder => format!("Have {who} sort the list {field} before writing it. It is probably built from a map, whose order is random.{in_template}"),
        Pattern::Flap if clues.status => format!("{who} sets {field} to one value and back on each pass. Have it work out the final status and write it once."),
        Pattern::Flap => format!("{who} has two ideas of {field}. Look for two manifests that name this one object (churnguard lint finds them), or two code paths that build it.{in_template}"),
        Pattern::Rewrite => format!("{who} makes a new value for {field} on every pass, such as a random password, a certificate or a counter. Have it keep the value that exists.{in_template}"),
        Pattern::Recreate if names.len() > 1 => format!("{who} disagree on whether this object should exist. Check the deleter's pruning selector and the object's owner references."),
        Pattern::Recreate => format!("Have {who} update the object in place. It probably sees a difference that never goes away, in a defaulted or immutable field."),
        Pattern::Turnover => turnover(clues, &who),
        Pattern::Runaway => match clues.brood {
            Some((live, Some(wanted))) => format!("At least {live} children exist where {wanted} are wanted. They probably fail at once or lose the labels that select them: read a failed child's status, and scale the owner to 0 meanwhile."),
            _ => format!("{who} adds children and none is ever deleted. Have it find the children that it already made, or give them a fixed name or a retention limit."),
        },
        Pattern::Event => format!("{who} keeps retrying without progress. Fix what the {} Event's message names.", finding.reason.as_deref().unwrap_or("repeated")),
        Pattern::Conflict => format!("{who} writes from a stale copy. Have it patch instead of update, or read again and back off before it retries; and check that only one instance is running."),
        Pattern::Writes if clues.blind => "The log has no bodies, so this is only a sustained rate and may be a heartbeat. Log this kind at RequestResponse level to see what changes.".into(),
        Pattern::Writes => format!("{who} writes more than its budget in this namespace. Lengthen its resync period, or raise writerBudgets if the work is real."),
    }
}

fn fight(finding: &Finding, clues: &Clues, names: &[String], field: &str) -> String {
    let writers: Vec<&Writer> = finding.writers.iter().map(|entry| &entry.writer).collect();
    let named = |wanted: &dyn Fn(&Writer) -> bool| {
        listed(
            &writers.iter().zip(names).filter(|(writer, _)| wanted(writer)).map(|(_, name)| name).collect::<Vec<_>>(),
            "and",
        )
    };
    let who = listed(names, "and");
    let all_share = |same: &dyn Fn(&Writer, &Writer) -> bool| {
        writers.len() > 1 && writers.windows(2).all(|pair| same(pair[0], pair[1]))
    };
    if writers.iter().any(|writer| writer.is_autoscaler()) && !writers.iter().all(|writer| writer.is_autoscaler()) {
        format!(
            "An autoscaler manages this field. Remove {field} from what {} applies.",
            named(&|writer| !writer.is_autoscaler())
        )
    } else if all_share(&|a, b| a.same_program(b)) {
        format!(
            "Two installs or versions of one program are running ({who}). Stop the old one, or turn on its leader election."
        )
    } else if all_share(&|a, b| a.manager.is_some() && a.manager == b.manager && a.name() == b.name()) {
        format!(
            "Two installs of {} are running ({who}). Remove one, or limit each to its own namespaces.",
            writers[0].name()
        )
    } else if clues.scale {
        format!(
            "One of {who} scales this object, and another keeps resetting it. Remove {field} from the manifest that is applied."
        )
    } else if field.ends_with("caBundle") {
        format!(
            "{who} both set this CA bundle. Remove caBundle from the manifest that is applied, and let one injector own it."
        )
    } else if finding.fields.first().is_some_and(|field| {
        field.values.iter().any(|value| value.is_null() || value.as_array().is_some_and(Vec::is_empty))
    }) {
        format!(
            "One of {who} strips {field} and another puts it back. Have the one that strips it patch only its own fields, or use server-side apply."
        )
    } else {
        format!(
            "{who} want different values of {field}. Give the field one owner: remove it from what the others write."
        )
    }
}

fn turnover(clues: &Clues, who: &str) -> String {
    match &clues.overlap {
        Some(other) => format!(
            "The selector of {other} also matches these pods, so {who} may take them for that workload's. Give the two workloads distinct selectors and labels."
        ),
        None if clues.evicts => format!(
            "{who} evicts pods that come straight back. Make its eviction policy agree with the pods' requests and scheduling rules, or exempt them."
        ),
        None if clues.outsider => format!(
            "{who} deletes these children, and their owner only replaces them. Narrow the selector or condition by which it picks what to delete."
        ),
        None => format!(
            "{who} removes its own new children, though the owner has not changed. They fail, or something alters them so that they never look up to date: compare one with its template."
        ),
    }
}

//! Policy rules that are ready to paste.

use std::collections::BTreeSet;

use crate::{
    finding::Finding,
    pattern::{Pattern, Refusal},
    software::Role,
    time::Span,
    write::Writer,
};

/// Two writes at this period span the default `maxWait`.
const SLOW: Span = Span::minutes(5);

/// Why no rule can throttle a loop.
#[derive(Debug, thiserror::Error)]
pub enum Unrefusable {
    #[error("This pattern is only ever reported: refusing its writes would not stop it.")]
    Pattern,
    #[error("churnguard never refuses writes to this object.")]
    Object,
    #[error(
        "None of these writers is an ordinary service account. People and the control plane are refused only by a rule that names them in match.users."
    )]
    Writers,
}

pub fn ignore(finding: &Finding) -> String {
    let budgets = if finding.per_writer { "writerBudgets" } else { "budgets" };
    // Without bodies a write is held to the budget of a rewrite.
    let pattern =
        if finding.pattern == Pattern::Writes && !finding.per_writer { Pattern::Rewrite } else { finding.pattern };
    format!("{}    {budgets}: {{{pattern}: unlimited}}\n", rule("ignore", finding, true))
}

pub fn enforce(finding: &Finding) -> Result<String, Unrefusable> {
    let writers = || finding.writers.iter().map(|entry| &entry.writer);
    if finding.pattern.definition().refusal == Refusal::Never
        || (finding.pattern == Pattern::Writes && !finding.per_writer)
    {
        return Err(Unrefusable::Pattern);
    }
    if finding.object.namespace == "kube-system" || finding.object.resource.ends_with("webhookconfigurations") {
        return Err(Unrefusable::Object);
    }
    let is_refusable = |writer: &&Writer| writer.is_service_account() && !writer.is(Role::Platform);
    if !writers().any(|writer| is_refusable(&writer)) {
        return Err(Unrefusable::Writers);
    }
    let mut snippet = format!(
        "mode: enforce\n{}    action: reject\n    refuse: [{}]\n",
        rule("throttle", finding, false),
        finding.pattern
    );
    if finding.period() >= SLOW {
        snippet += "    # Otherwise a loop this slow always finds that its turn has come.\n    maxWait: unlimited\n";
    }
    if finding.pattern.definition().refusal.is_risky() {
        snippet += "    # A reconciler that stops at a refused write does not reach its real changes.\n";
    }
    // A new value always passes, so refusing the side that brings one would refuse nothing.
    let has_new_values = |writer: &&Writer| {
        let own = finding.evidence.iter().filter(|evidence| evidence.writer.same_process(writer));
        let values: Vec<_> = own.filter_map(|evidence| evidence.changes.first()).map(|edit| &edit.to).collect();
        values.len() > 1 && values.windows(2).all(|pair| pair[0] != pair[1])
    };
    let winner = writers().find(|writer| !is_refusable(writer)).or_else(|| writers().find(has_new_values));
    let winner = winner.or_else(|| writers().find(|writer| writer.when_refused().is_some())).or(writers().next());
    let winner =
        winner.filter(|winner| finding.pattern == Pattern::Fight && writers().any(|other| other.user != winner.user));
    let refused = writers().filter(|writer| is_refusable(writer) && winner != Some(writer));
    for caution in refused.filter_map(Writer::when_refused).collect::<BTreeSet<_>>() {
        textwrap::wrap(caution, 90).iter().for_each(|line| snippet += &format!("    # {line}\n"));
    }
    if let Some(winner) = winner {
        snippet += &format!(
            "    # The side that keeps writing. Check that it is the right one.\n    winner:\n      users: [{}]\n",
            quoted(&winner.user)
        );
    }
    Ok(snippet)
}

fn rule(verb: &str, finding: &Finding, names_fields: bool) -> String {
    let object = &finding.object;
    let mut keys = Vec::new();
    if !finding.per_writer {
        keys.push(("resources", vec![object.qualified_resource().to_string()]));
    }
    if !object.namespace.is_empty() && !finding.spans_namespaces {
        keys.push(("namespaces", vec![object.namespace.to_string()]));
    }
    if finding.object_count <= 1 && !finding.per_writer {
        keys.push(("names", vec![object.name.to_string()]));
    } else if names_fields || finding.pattern != Pattern::Fight {
        let mut users: Vec<_> = finding.writers.iter().map(|entry| entry.writer.user.to_string()).collect();
        users.dedup();
        keys.push(("users", users));
    }
    if !finding.fields.is_empty() && !finding.per_writer {
        keys.push(("fields", finding.fields.iter().map(|field| field.path.clone()).collect()));
    }
    keys.extend(finding.reason.clone().map(|reason| ("reasons", vec![reason])));
    let list = |values: &Vec<String>| match &values[..] {
        [only] => format!(" [{}]\n", quoted(only)),
        _ => values.iter().fold("\n".to_owned(), |list, value| format!("{list}        - {}\n", quoted(value))),
    };
    let keys: String = keys.iter().map(|(key, values)| format!("      {key}:{}", list(values))).collect();
    format!("rules:\n  - name: {}\n    match:\n{keys}", quoted(&format!("{verb}-{}", finding.id)))
}

fn quoted(text: &str) -> String {
    // An unprintable character becomes the glob for any one character.
    let text = text.replace(crate::text::is_unsafe, "?");
    let is_word = text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '.'));
    if is_word && !text.eq_ignore_ascii_case("null") { text } else { format!("'{}'", text.replace('\'', "''")) }
}

//! Policy rules that are ready to paste under `rules:`.

use std::collections::BTreeSet;

use crate::{
    finding::Finding,
    pattern::{Pattern, Refusal},
    policy::Limit,
    software::Role,
    time::Span,
    write::Writer,
};

/// Two writes at this period span the default `maxWait`.
const SLOW: Span = Span::minutes(5);
const SUGGESTED_SILENCE: Span = Span::hours(30 * 24);
const MAX_CONSEQUENCES: usize = 12;

/// Why no rule can throttle a loop.
#[derive(Debug, thiserror::Error)]
pub enum Unrefusable {
    #[error("This pattern is only ever reported: refusing its writes would not stop it.")]
    Pattern,
    #[error("No rule would refuse these writes: they are exempt, create something, or bring news each time.")]
    Writes,
    #[error(
        "The writes that only repeat are not an ordinary service account's. People and the platform are refused only by a rule that names them in match.users."
    )]
    Writers,
}

/// A rule for the finding, and one for each of its consequences among `others`.
pub fn ignore(finding: &Finding, others: &[Finding]) -> String {
    let consequences =
        others.iter().filter(|other| other.caused_by.as_ref() == Some(&finding.id)).take(MAX_CONSEQUENCES);
    let ignoring = |ignored: &Finding| {
        let budgets = budgets_key(ignored);
        // Without bodies a write is held to the budget of a rewrite.
        let pattern =
            if ignored.pattern == Pattern::Writes && !ignored.per_writer { Pattern::Rewrite } else { ignored.pattern };
        let reason =
            if ignored.id == finding.id { "Say why here".into() } else { format!("A reaction to {}", finding.id) };
        let (head, until) = (rule("ignore", ignored, true), (finding.last_seen + SUGGESTED_SILENCE).format("%Y-%m-%d"));
        format!(
            "{head}    description: {}\n    # until: {until}\n    {budgets}: {{{pattern}: unlimited}}\n",
            quoted(&reason)
        )
    };
    [finding].into_iter().chain(consequences).map(ignoring).collect()
}

pub fn throttle(finding: &Finding) -> Result<String, Unrefusable> {
    let (pattern, refusal) = (finding.pattern, finding.pattern.definition().refusal);
    if refusal == Refusal::Never || (pattern == Pattern::Writes && !finding.per_writer) {
        return Err(Unrefusable::Pattern);
    }
    let mut repeaters = finding.writers.iter().filter(|entry| entry.repeats).map(|entry| &entry.writer).peekable();
    repeaters.peek().ok_or(Unrefusable::Writes)?;
    let refusable = repeaters.filter(|writer| writer.is_service_account() && !writer.is(Role::Platform));
    // A program that a refusal leaves half done is the better winner.
    let loser = refusable.max_by_key(|writer| writer.when_refused().is_none()).ok_or(Unrefusable::Writers)?;

    let mut snippet = rule("throttle", finding, false);
    let comment =
        |text: &str| textwrap::wrap(text, 90).iter().map(|line| format!("    # {line}\n")).collect::<String>();
    snippet += &comment("It only counts what it would refuse. To refuse, remove dryRun and set mode: enforce.");
    snippet += &format!("    dryRun: true\n    action: reject\n    refuse: [{pattern}]\n");
    // Without its signs, the limit counts the loser's writes too, whatever they look like.
    let Limit { max, per, coalesce, .. } = finding.budget;
    let limit = Limit { coalesce, ..Limit::new(max.max(1), per) };
    snippet += &format!("    {}: {{{pattern}: {}}}\n", budgets_key(finding), limit.to_yaml());
    if finding.period() >= SLOW {
        snippet +=
            &(comment("Otherwise a loop this slow always finds that its turn has come.") + "    maxWait: unlimited\n");
    }
    let risk =
        refusal.is_risky().then_some("A reconciler that stops at a refused write does not reach its real changes.");
    snippet.extend(risk.into_iter().chain(loser.when_refused()).map(comment));
    let winners = users(finding.writers.iter().map(|entry| &entry.writer).filter(|writer| writer.user != loser.user));
    if pattern == Pattern::Fight && !winners.is_empty() {
        snippet += &comment("The side that keeps writing. Check that it is the right one.");
        snippet += &format!("    winner:\n      users:{}", list(&winners));
    }
    Ok(snippet)
}

fn budgets_key(finding: &Finding) -> &'static str {
    if finding.per_writer { "writerBudgets" } else { "budgets" }
}

fn rule(verb: &str, finding: &Finding, names_users: bool) -> String {
    let (object, mut keys) = (&finding.object, Vec::new());
    if !finding.per_writer {
        keys.push(("resources", vec![object.qualified_resource().to_string()]));
    }
    if !object.namespace.is_empty() && !finding.spans_namespaces {
        keys.push(("namespaces", vec![object.namespace.to_string()]));
    }
    let is_one_object = finding.object_count <= 1 && !finding.per_writer;
    if is_one_object {
        keys.push(("names", vec![object.name.to_string()]));
    }
    // A runaway without an owner is shared by all who add to it.
    if (names_users || !is_one_object) && !object.name.ends_with('-') {
        keys.push(("users", users(finding.writers.iter().map(|entry| &entry.writer))));
    }
    if !finding.fields.is_empty() && !finding.per_writer {
        keys.push(("fields", finding.fields.iter().map(|field| field.path.clone()).collect()));
    }
    keys.extend(finding.reason.clone().map(|reason| ("reasons", vec![reason])));
    let keys: String = keys.iter().map(|(key, values)| format!("      {key}:{}", list(values))).collect();
    format!("  - name: {}\n    match:\n{keys}", quoted(&format!("{verb}-{}", finding.id)))
}

fn users<'a>(writers: impl Iterator<Item = &'a Writer>) -> Vec<String> {
    writers.map(|writer| writer.user.to_string()).collect::<BTreeSet<_>>().into_iter().collect()
}

fn list(values: &[String]) -> String {
    match values {
        [only] => format!(" [{}]\n", quoted(only)),
        _ => values.iter().fold("\n".to_owned(), |list, value| format!("{list}        - {}\n", quoted(value))),
    }
}

fn quoted(text: &str) -> String {
    // An unprintable character becomes the glob for any one character.
    let text = text.replace(crate::text::is_unsafe, "?");
    let is_word = text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '.'));
    if is_word && !text.eq_ignore_ascii_case("null") { text } else { format!("'{}'", text.replace('\'', "''")) }
}

//! Policy rules that are ready to paste under `rules:`.

use std::collections::BTreeSet;

use crate::{
    finding::Finding,
    pattern::{Pattern, Refusal},
    policy::Limit,
    software::Role,
    time::Span,
    write::{UNKNOWN_USER, Writer},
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
    #[error(
        "No rule would refuse these writes: they are exempt, create something, or come with a real change each time."
    )]
    Writes,
    #[error(
        "The writes that only repeat are a person's, the platform's, or those of a tool that applies manifests. A refusal would do those more harm than the loop does, so end the loop instead."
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
        // A scan sees no users and a webhook not always the manager, so only this way does the rule work in both.
        let who = match identified(writers(ignored)) {
            ("users", users) => Some(("users", [users, vec![UNKNOWN_USER.into()]].concat())),
            managers => Some(managers).filter(|_| ignored.per_writer),
        };
        let head = rule("ignore", ignored, who);
        let until = (finding.last_seen + SUGGESTED_SILENCE).format("%Y-%m-%d");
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
    // To name any other user in the rule would lift its protection.
    let is_protected = |writer: &Writer| writer.is(Role::Platform) || writer.is(Role::Applier);
    let is_refusable = |writer: &&Writer| match writer.is_unknown() {
        true => {
            writer.manager.is_some()
                && ![Role::Applier, Role::PlatformManager, Role::Interactive].iter().any(|role| writer.is(*role))
        }
        false => writer.is_service_account() && !writers(finding).any(|it| it.user == writer.user && is_protected(it)),
    };
    let refusable = repeaters.filter(is_refusable);
    // A program that a refusal leaves half done is the better winner.
    let loser = refusable.max_by_key(|writer| writer.when_refused().is_none()).ok_or(Unrefusable::Writers)?;

    let mut snippet = rule("throttle", finding, Some(identified(writers(finding).filter(is_refusable))));
    snippet += &comment("It only counts what it would refuse. To refuse, remove dryRun and set mode: enforce.");
    snippet += &format!("    dryRun: true\n    action: reject\n    refuse: [{pattern}]\n");
    // Without its signs, the limit counts the loser's writes too, whatever they look like.
    let Limit { max, per, coalesce, counts_rounds, .. } = finding.budget;
    let limit = Limit { coalesce, counts_rounds, ..Limit::new(max.max(1), per) };
    snippet += &format!("    {}: {{{pattern}: {}}}\n", budgets_key(finding), limit.to_yaml());
    if finding.period() >= SLOW {
        snippet +=
            &(comment("Otherwise a loop this slow always finds that its turn has come.") + "    maxWait: unlimited\n");
    }
    let risk =
        refusal.is_risky().then_some("A reconciler that stops at a refused write does not reach its real changes.");
    snippet.extend(risk.into_iter().chain(loser.when_refused()).map(comment));
    let (key, winners) = identified(writers(finding).filter(|it| it.user_or_manager() != loser.user_or_manager()));
    if pattern == Pattern::Fight && !winners.is_empty() {
        snippet += &comment("The side that keeps writing. Check that it is the right one.");
        snippet += &format!("    winner:\n      {key}:{}", list(&winners));
    }
    Ok(snippet)
}

fn budgets_key(finding: &Finding) -> &'static str {
    if finding.per_writer { "writerBudgets" } else { "budgets" }
}

/// Matches writes to the finding's objects and fields, and no others. `who` is a further key.
fn rule(verb: &str, finding: &Finding, who: Option<(&str, Vec<String>)>) -> String {
    let (object, mut keys, mut notes) = (&finding.object, Vec::new(), String::new());
    let with_own = |own: &str, others: &BTreeSet<String>| -> Vec<_> {
        let all: BTreeSet<_> = others.iter().map(String::as_str).chain([own]).collect();
        all.into_iter().filter(|text| !text.is_empty()).map(String::from).collect()
    };
    // A writer's budget is for all its objects in a namespace together, or for all that are in none.
    if finding.per_writer {
        keys.push(("namespaces", vec![object.namespace.to_string()]));
    } else {
        keys.push(("resources", vec![object.qualified_resource().to_string()]));
        keys.push(("namespaces", with_own(&object.namespace, &finding.namespaces)));
        let names = with_own(&object.name, &finding.object_names);
        if !finding.spans_namespaces && (names.len() as u64) < finding.object_count {
            notes += &comment(
                "The loop has more objects than these. Without names, the rule covers all of their kind here.",
            );
        }
        keys.push(("names", names));
    }
    // A runaway without an owner is shared by all who add to it.
    keys.extend(who.filter(|_| !object.name.ends_with('-')));
    if !finding.per_writer {
        // As a glob, the sign for a hidden key would match every key.
        let named = |path: &str| path.replace("[*]", "[KEY=VALUE]").replace(r#"["*"]"#, r#"["KEY"]"#);
        if finding.fields.iter().any(|field| named(&field.path) != field.path) {
            notes += &comment("A key in this path may not be shown. Write it in, or the rule matches nothing.");
            notes.extend(
                (finding.object_count > 1)
                    .then(|| comment("Where the objects differ in it, list the path once for each key.")),
            );
        }
        keys.push(("fields", finding.fields.iter().map(|field| named(&field.path)).collect()));
    }
    keys.push(("reasons", Vec::from_iter(finding.reason.clone())));
    let keys = keys.iter().filter(|(_, values)| !values.is_empty());
    let keys: String = keys.map(|(key, values)| format!("      {key}:{}", list(values))).collect();
    format!("  - name: {}\n{notes}    match:\n{keys}", quoted(&format!("{verb}-{}", finding.id)))
}

fn comment(text: &str) -> String {
    textwrap::wrap(text, 90).iter().map(|line| format!("    # {line}\n")).collect()
}

fn writers(finding: &Finding) -> impl Iterator<Item = &Writer> {
    finding.writers.iter().map(|entry| &entry.writer)
}

/// The key and the values by which a rule names these writers. A watch shows only their managers.
fn identified<'a>(writers: impl Iterator<Item = &'a Writer>) -> (&'static str, Vec<String>) {
    let (unknown, known): (Vec<_>, Vec<_>) = writers.partition(|writer| writer.is_unknown());
    let (key, names): (_, BTreeSet<_>) = match known[..] {
        [] => ("managers", unknown.iter().filter_map(|writer| writer.manager.as_deref()).collect()),
        _ => ("users", known.iter().map(|writer| &*writer.user).collect()),
    };
    (key, names.into_iter().map(String::from).collect())
}

fn list(values: &[String]) -> String {
    match values {
        [only] => format!(" [{}]\n", quoted(only)),
        _ => values.iter().fold("\n".to_owned(), |list, value| format!("{list}        - {}\n", quoted(value))),
    }
}

fn quoted(text: &str) -> String {
    // Globs have no escape. The one for any single character comes nearest to a star, or to what cannot be printed.
    let text = text.replace(|c| c == '*' || crate::text::is_unsafe(c), "?");
    let is_word = text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '.'));
    if is_word && !text.eq_ignore_ascii_case("null") { text } else { format!("'{}'", text.replace('\'', "''")) }
}

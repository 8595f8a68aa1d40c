//! The page. maud escapes all text, and the content security policy lets only our own script and style run.

use std::{collections::HashSet, sync::LazyLock};

use aws_lc_rs::digest;
use base64::{Engine, prelude::BASE64_STANDARD};
use indicatif::HumanCount;
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::{
    chart::chart,
    coverage::Coverage,
    model::{Report, Status},
    wording,
};
use crate::{
    finding::{Finding, State, shown},
    overview::Overview,
    policy::{Mode, Severity},
    text::{counted, printable},
};

const STYLE: &str = include_str!("page.css");
const SCRIPT: &str = include_str!("page.js");
/// The live page carries the details of this many findings, and of those that the reader has opened.
const DETAILED: usize = 20;
/// Each finding of a family lists the others, so without a limit the page would grow with the square of their number.
const CHAINED: usize = 20;

static SECURITY_POLICY: LazyLock<String> = LazyLock::new(|| {
    let [style, script] =
        [STYLE, SCRIPT].map(|text| BASE64_STANDARD.encode(digest::digest(&digest::SHA256, text.as_bytes())));
    format!(
        "default-src 'none'; connect-src 'self'; img-src data:; base-uri 'none'; style-src 'sha256-{style}'; script-src 'sha256-{script}'"
    )
});

/// `opened` is given for the live page. Without it the page is one file with everything in it.
pub fn page(report: &Report, opened: Option<&[String]>) -> String {
    let families = report.families();
    let open = families.iter().filter(|(cause, _)| cause.state == State::Open).count() as u64;
    let detailed: HashSet<&str> = (report.findings.iter().enumerate())
        .filter(|(position, finding)| opened.is_none_or(|opened| is_detailed(*position, finding, opened)))
        .map(|(_, finding)| finding.id.as_str())
        .collect();
    let (low, pressing): (Vec<_>, Vec<_>) = families.iter().partition(|(cause, _)| cause.severity == Severity::Low);
    let article = |&(cause, consequences): &(&Finding, &[Finding])| {
        html! {
            article {
                @for finding in [cause].into_iter().chain(consequences) {
                    (row(finding, (cause, consequences), detailed.contains(&*finding.id)))
                }
            }
        }
    };
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(*SECURITY_POLICY);
                meta name="viewport" content="width=device-width, initial-scale=1";
                link rel="icon" href="data:,";
                title { "churnguard: " (counted(open, "open loop")) }
                style { (PreEscaped(STYLE)) }
            }
            body data-live[opened.is_some()] {
                header {
                    h1 { "churnguard" }
                    span #stamp { "as of " (wording::instant(report.as_of)) }
                    span #offline.alert role="status" hidden { "Not answering; this is the last state seen." }
                }
                main {
                    section #overview aria-label="Overview" { (overview(report, open)) }
                    div.bar {
                        h2 { "Findings" }
                        input #filter type="search" aria-label="Filter findings" placeholder="Filter by pattern, object, writer, field, severity or state  ( / )";
                        span #shown role="status" {}
                    }
                    section #findings {
                        @if families.is_empty() { p.empty { "No findings." } }
                        @for family in &pressing { (article(family)) }
                        @if !low.is_empty() {
                            details #low {
                                summary { (counted(low.len() as u64, "finding")) " of low severity" }
                                @for family in &low { (article(family)) }
                            }
                        }
                    }
                }
                script { (PreEscaped(SCRIPT)) }
            }
        }
    };
    page.into_string()
}

/// Whether the live page shows all of the finding at this position of its report.
pub fn is_detailed(position: usize, finding: &Finding, opened: &[String]) -> bool {
    position < DETAILED || opened.contains(&finding.id)
}

fn overview(report: &Report, open: u64) -> Markup {
    html! {
        @for problem in report.status.iter().flat_map(|status| status.policy_error.iter().chain(&status.problems)) { p.alert { (printable(problem)) } }
        @if let Some(pulse) = &report.pulse { p { (printable(pulse)) } }
        @if let Some(summary) = &report.summary {
            p { (wording::replayed(summary)) }
            @if summary.without_bodies > 0 { p.alert { (wording::BLIND) } }
        }
        @for sentence in report.coverage.iter().flat_map(Coverage::sentences) { p.quiet { (printable(&sentence)) } }
        div.cards {
            div.card { h3 { "Open loops" } p.figure { (HumanCount(open)) } p.quiet { (counted(report.findings.len() as u64, "finding")) " in all, with consequences and resolved ones" } }
            @if let Some(status) = &report.status { (mode(status)) }
            @if let Some(overview) = &report.overview { (traffic(overview, report.status.as_ref())) }
        }
        @if let Some(busiest) = &report.busiest {
            div.cards #busiest {
                @for (title, rows) in wording::busiest(busiest) {
                    div.card.wide hidden[rows.is_empty()] {
                        table {
                            tr { th { h3 { (title) } } th.number { "writes/min" } th.number { "stored/min" } }
                            @for [name, writes, bytes] in &rows { tr { td { (printable(name)) } td.number { (writes) } td.number { (bytes) } } }
                        }
                    }
                }
            }
        }
        (refusals(report))
    }
}

fn mode(status: &Status) -> Markup {
    html! {
        div.card {
            h3 { "Mode" }
            p.figure { (status.mode) }
            @if status.paused { p.warn { "Paused by the off switch." } }
            @if status.breaker_tripped { p.warn { "The breaker has tripped." } }
            p.quiet {
                @match &status.policy_source {
                    Some(source) => { "Policy " (shortened_hash(status)) " from " (printable(source)) @if status.policy_error.is_some() { ", which is not usable now" } },
                    None => "The default policy",
                }
            }
        }
    }
}

fn shortened_hash(status: &Status) -> &str {
    status.policy_hash.get(..8).unwrap_or_default()
}

fn traffic(overview: &Overview, status: Option<&Status>) -> Markup {
    let unwatched = status.map_or(&[][..], |status| &status.unwatched);
    html! {
        div.card {
            h3 { "Writes seen" }
            p.figure { (HumanCount(overview.writes)) " " small { (overview.wasted * 100 / overview.writes.max(1)) "% wasted" } }
            @if !overview.writes_by_resource.is_empty() {
                details #seen {
                    summary { (counted(overview.writes_by_resource.len() as u64, "kind")) " seen" }
                    ul { @for (resource, writes) in &overview.writes_by_resource { li { (printable(resource)) " " span.quiet { (HumanCount(*writes)) } } } }
                }
            }
            @if !unwatched.is_empty() {
                details #unwatched { summary { (counted(unwatched.len() as u64, "kind")) " not watched" } ul { @for resource in unwatched { li { (printable(resource)) } } } }
            }
        }
    }
}

/// From the findings, which every kind of report has.
fn refusals(report: &Report) -> Markup {
    let mut rules = std::collections::BTreeMap::<&str, (u64, u64)>::new();
    for finding in report.findings.iter().filter(|finding| finding.would_reject + finding.rejected > 0) {
        let total = rules.entry(&finding.rule).or_default();
        *total = (total.0 + finding.would_reject, total.1 + finding.rejected);
    }
    let mode = report.status.as_ref().map(|status| status.mode);
    let is_enforcing = mode == Some(Mode::Enforce);
    html! {
        @if !rules.is_empty() {
            div.card #refusals {
                table {
                    tr { th { h3 { @if is_enforcing { "Refusals, by rule" } @else { "What enforcing would have refused, by rule" } } } th.number { "would be refused" } th.number { "refused" } }
                    @for (rule, (would, did)) in rules { tr { td { (printable(rule)) } td.number { (HumanCount(would)) } td.number { (HumanCount(did)) } } }
                }
                @if report.summary.is_some() { p.quiet { (wording::HINDSIGHT) } }
            }
        } @else if mode == Some(Mode::Audit) {
            p.quiet { "Enforcing would have refused nothing so far. Only rules with the action reject refuse." }
        }
    }
}

fn row(finding: &Finding, family: (&Finding, &[Finding]), is_detailed: bool) -> Markup {
    let writers =
        finding.writers.iter().flat_map(|entry| [Some(&entry.writer.user), entry.writer.manager.as_ref()]).flatten();
    let words = writers
        .map(|word| word.as_str())
        .chain([&*finding.id, finding.state.as_str(), finding.severity.as_str(), &finding.object.resource])
        .collect::<Vec<_>>()
        .join(" ");
    html! {
        details.finding.consequence[finding.id != family.0.id].resolved[finding.state == State::Resolved] id=(finding.id) data-words=(words) {
            summary {
                span.pattern { (finding.pattern) }
                span.sentence { (printable(&finding.summary())) }
                span.numbers {
                    span.tag.warn[finding.severity == Severity::High] { (finding.severity) }
                    @if finding.state == State::Resolved { span.tag { "resolved" } }
                    @if finding.rejected > 0 { span.tag.warn { (HumanCount(finding.rejected)) " refused" } }
                    (counted(finding.count, "time"))
                    @if finding.cost.pods_replaced > 0 { ", " (counted(finding.cost.pods_replaced, "pod")) }
                }
            }
            @if is_detailed { (details(finding, family)) } @else { p.quiet.body { "Loading…" } }
        }
    }
}

fn details(finding: &Finding, (cause, consequences): (&Finding, &[Finding])) -> Markup {
    let link = |other: &Finding| html! { a href={ "#" (other.id) } { (printable(&other.id)) } };
    html! {
        div.body {
            (chart(finding))
            p.hint { strong { "What to do: " } (printable(&finding.hint)) }
            @if let Some(why) = &finding.not_refused { p.warn { strong { "Not refused: " } (printable(why)) } }
            div.columns {
                div {
                    h3 { "Last writes" }
                    @for evidence in finding.evidence.iter().rev() {
                        div.write {
                            span.quiet { (evidence.time.format("%H:%M:%S ")) } (printable(&wording::write(finding, evidence)))
                            @for edit in &evidence.changes {
                                del { "- " (printable(&edit.path)) ": " (printable(&shown(&edit.from))) }
                                ins { "+ " (printable(&edit.path)) ": " (printable(&shown(&edit.to))) }
                            }
                        }
                    }
                }
                dl {
                    dt { "Finding" } dd { code { (printable(&finding.id)) } }
                    @if let Some(message) = &finding.message { dt { "Event" } dd { (printable(message)) } }
                    @if !consequences.is_empty() {
                        dt { "Chain" }
                        dd {
                            (link(cause))
                            @for consequence in consequences.iter().take(CHAINED) { br; "└ " (link(consequence)) }
                            @if consequences.len() > CHAINED { br; "└ and " (HumanCount((consequences.len() - CHAINED) as u64)) " more" }
                        }
                    }
                    @for (entry, name) in finding.writers.iter().zip(finding.writer_names()) {
                        dt { "Writer" }
                        dd { strong { (printable(&name)) } ", " (counted(entry.writes, "write")) br; (printable(&wording::user(&entry.writer))) br; (printable(&wording::manager(&entry.writer))) }
                    }
                    dt { "Seen" } dd { (wording::span(finding)) }
                    dt { "Cost" } dd { (wording::cost(finding)) }
                    dt { "Policy" } dd { (printable(&wording::rule(finding))) }
                }
            }
        }
    }
}

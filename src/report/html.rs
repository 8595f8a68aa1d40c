//! The page. maud escapes all text, and the content security policy lets only our own script and style run.

use std::{collections::HashSet, sync::LazyLock};

use aws_lc_rs::digest;
use base64::{Engine, prelude::BASE64_STANDARD};
use indicatif::HumanCount;
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::{
    coverage::Coverage,
    model::{Report, Status},
    row::row,
    wording,
};
use crate::{
    finding::{Finding, State},
    overview::Overview,
    policy::{Mode, Severity},
    text::{counted, printable},
};

const STYLE: &str = include_str!("page.css");
const SCRIPT: &str = include_str!("page.js");
/// The live page carries the details of this many findings, and of those that the reader has opened.
const DETAILED: usize = 20;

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
            article id={ "family-" (cause.id) } {
                @for finding in [cause].into_iter().chain(consequences) {
                    (row(finding, (cause, consequences), detailed.contains(&*finding.id).then_some(report.as_of)))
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
                title { "churnguard: " @if report.blindness().is_some() { "blind, " } (counted(open, "open loop")) }
                style { (PreEscaped(STYLE)) }
            }
            body data-live[opened.is_some()] {
                header {
                    h1 { "churnguard" }
                    span #stamp { "as of " (wording::instant(report.as_of)) }
                    span #offline.alert role="status" hidden { "Not answering; this is the last state seen." }
                    span #unlinked.alert role="status" hidden {}
                }
                main {
                    section #overview aria-label="Overview" { (overview(report, open)) }
                    div.bar {
                        h2 { "Findings" }
                        input #filter type="search" aria-label="Filter findings" placeholder="Filter by pattern, object, writer, field, owner, severity or state  ( / )";
                        span #shown role="status" {}
                    }
                    section #findings {
                        @if families.is_empty() && report.blindness().is_none() { p.empty { "No findings." } }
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
        @if let Some(blindness) = report.blindness() { p.alert.warn { (printable(&blindness)) } }
        @if let Some(shortfall) = report.status.as_ref().and_then(|status| status.outlook.shortfall()) { p.alert { (shortfall) } }
        @for problem in report.status.iter().flat_map(|status| status.policy_error.iter().chain(&status.problems)) { p.alert { (printable(problem)) } }
        @if let Some(scope) = &report.scope { p.alert { (printable(scope)) } }
        @if let Some(pulse) = &report.pulse { p { (printable(pulse)) } }
        @if let Some(summary) = &report.summary {
            p { (wording::replayed(summary)) }
            @if let Some(bodiless) = wording::bodiless(summary) { p.alert { (bodiless) } }
            @for warning in &summary.warnings { p.alert { (printable(warning)) } }
        }
        @for sentence in report.coverage.iter().flat_map(Coverage::sentences) { p.quiet { (printable(&sentence)) } }
        div.cards {
            div.card { h3 { "Open loops" @if report.scope.is_some() { ", filtered" } } p.figure { (HumanCount(open)) } p.quiet { (counted(report.findings.len() as u64, "finding")) " in all, with consequences and resolved ones" } }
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
                    Some(source) if status.policy_error.is_some() => { "The policy in " (printable(source)) " is not usable. An earlier one, or else the default, is in force." },
                    Some(source) => { "Policy " (shortened_hash(status)) " from " (printable(source)) },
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
    let gaps = status.iter().flat_map(|Status { outlook, .. }| {
        [("kind", &outlook.unwatched), ("namespace", &outlook.unwatched_namespaces)]
    });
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
            @for (what, names) in gaps.filter(|(_, names)| !names.is_empty()) {
                details id={ "unwatched-" (what) } { summary { (counted(names.len() as u64, what)) " not watched" } ul { @for name in names { li { (printable(name)) } } } }
            }
        }
    }
}

/// From the findings, which every kind of report has.
fn refusals(report: &Report) -> Markup {
    let mut rules = std::collections::BTreeMap::<String, (u64, u64)>::new();
    for (rule, refusals) in report.findings.iter().flat_map(Finding::refusals_by_rule) {
        let total = rules.entry(rule).or_default();
        *total = (total.0 + refusals.would_reject, total.1 + refusals.rejected);
    }
    let mode = report.status.as_ref().map(|status| status.mode);
    let is_enforcing = mode == Some(Mode::Enforce);
    html! {
        @if !rules.is_empty() {
            div.card #refusals {
                table {
                    tr { th { h3 { @if is_enforcing { "Refusals, by rule" } @else { "What enforcing would have refused, by rule" } } } th.number { "would be refused" } th.number { "refused" } }
                    @for (rule, (would, did)) in rules { tr { td { (printable(&rule)) } td.number { (HumanCount(would)) } td.number { (HumanCount(did)) } } }
                }
                @if report.summary.is_some() { p.quiet { (wording::HINDSIGHT) } }
            }
        } @else if mode == Some(Mode::Audit) {
            p.quiet { "Enforcing would have refused nothing so far. Only rules with the action reject refuse." }
        }
    }
}

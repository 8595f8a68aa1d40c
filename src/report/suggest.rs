//! `policy suggest`: budgets with headroom over the traffic that is not a loop.

use std::collections::HashMap;

use super::{model::Report, wording};
use crate::{
    budget::Peak,
    pattern::Pattern,
    policy::{Limit, Per, Policy},
    text::printable,
    time::Span,
};

const HEADROOM: u32 = 2;
/// A quiet recording says little about a busy day.
const FEWEST_WRITES: u32 = 600;

/// Never exceeded. It is there to have each writer's peak measured.
fn gauge() -> Limit {
    Limit::new(u32::MAX, Span::minutes(5))
}

pub fn measuring_policy() -> Policy {
    Policy::parse(
        format!("apiVersion: churnguard.io/v1\nkind: Policy\nwriterBudgets: {{writes: {}}}", gauge()).as_bytes(),
    )
    .expect("the measuring policy is valid")
}

/// The patterns in `pinned` keep their default budgets, since more room would hide a suspected loop.
pub fn policy(report: &Report, peaks: &HashMap<Peak, u32>, pinned: &[Pattern]) -> String {
    let mut lines = Vec::new();
    let comment = |indent: &str, text: &str| {
        textwrap::fill(
            &printable(text),
            textwrap::Options::new(100)
                .initial_indent(&format!("{indent}# "))
                .subsequent_indent(&format!("{indent}# ")),
        )
    };
    if let Some(summary) = &report.summary {
        lines.push(comment("", &wording::replayed(summary)));
        lines.extend(wording::bodiless(summary).map(|bodiless| comment("", &bodiless)));
    }
    let families = report.families();
    lines.push(comment(
        "",
        if families.is_empty() {
            "No loop is suspected."
        } else {
            "Suspected loops. The budgets leave them out, so they are still reported:"
        },
    ));
    lines.extend(
        families.iter().map(|(cause, _)| comment("", &format!("- {}: {} {}", cause.id, cause.summary(), cause.hint))),
    );
    lines.extend(["apiVersion: churnguard.io/v1\nkind: Policy\nmode: audit\n".into(), comment("", "Each limit is twice the busiest healthy object's peak, and never below the default. The built-in rules still apply."), "budgets:".into()]);

    let defaults = Policy::default();
    let peak = |pattern, per, limit| peaks.get(&Peak { pattern, per, limit }).copied();
    for pattern in Pattern::ALL.iter().copied().filter(|pattern| !defaults.top_level_budget(*pattern).is_empty()) {
        lines.push(format!("  {pattern}:"));
        for limit in defaults.top_level_budget(pattern) {
            let seen = peak(pattern, Per::Object, *limit);
            // A coalesced count cannot pass the number of slots in its period.
            let ceiling =
                if limit.coalesce == Span::ZERO { u32::MAX } else { (limit.per.0 / limit.coalesce.0 * 9 / 10) as u32 };
            let max = if pinned.contains(&pattern) {
                limit.max
            } else {
                (seen.unwrap_or(0) * HEADROOM).min(ceiling).max(limit.max)
            };
            let note = match seen {
                Some(seen) if pinned.contains(&pattern) => {
                    format!("peak {seen}; more room would hide a suspected loop")
                }
                Some(seen) if max > limit.max => format!("peak {seen}; raised from {}", limit.max),
                Some(seen) => format!("peak {seen}"),
                None => "not approached".into(),
            };
            lines.push(format!("    - {:<38} # {note}", Limit { max, ..*limit }.to_yaml()));
        }
    }
    let busiest = peak(Pattern::Writes, Per::Writer, gauge()).unwrap_or(0);
    let writes = Limit { max: busiest.saturating_mul(HEADROOM).max(FEWEST_WRITES), ..gauge() };
    lines.extend([
        String::new(),
        comment("", "All of one user's writes in one namespace."),
        format!("writerBudgets:\n  writes: {writes} # peak {busiest}\n"),
    ]);
    lines.join("\n")
}

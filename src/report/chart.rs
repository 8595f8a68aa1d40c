//! The picture of a finding: a lane for each writer, and beneath them the budget being spent.

use maud::{Markup, html};

use crate::{
    finding::{Finding, Mark},
    text::{printable, shortened},
    throttle::Decision,
    time::Span,
};

const WIDTH: i64 = 960;
const LEFT: i64 = 200;
const RIGHT: i64 = 910;
const LANE: i64 = 54;
const GAUGE: i64 = 70;
/// Marks keep at least this far apart, so a reply within milliseconds stays visible.
const SPACING: i64 = 14;
const LETTER: i64 = 7;

pub fn chart(finding: &Finding) -> Markup {
    let (marks, names) = (&finding.timeline[..], finding.writer_names());
    let (Some(first), Some(last)) = (marks.first(), marks.last()) else { return html! {} };
    let spacing = SPACING.min((RIGHT - LEFT) / marks.len() as i64);
    let (duration, free) = ((last.time - first.time).max(Span(1)), RIGHT - LEFT - spacing * (marks.len() as i64 - 1));
    let x = |position: usize| {
        LEFT + spacing * position as i64
            + (free as f64 * (marks[position].time - first.time).as_seconds_f64() / duration.as_seconds_f64()) as i64
    };
    let lane = |writer: usize| 36 + LANE * writer as i64;
    let floor = lane(names.len()) + GAUGE - 16;
    let top = marks.iter().filter_map(|mark| mark.used).max().unwrap_or(0).max(finding.budget.max).max(1);
    let level = |used: u32| floor - GAUGE * i64::from(used) / i64::from(top);
    let points = |y: &dyn Fn(&Mark) -> Option<i64>| {
        let drawn =
            marks.iter().enumerate().filter_map(|(position, mark)| Some(format!("{},{} ", x(position), y(mark)?)));
        drawn.collect::<String>()
    };
    let mut label_ends = std::collections::HashMap::new();
    let labels = marks.iter().enumerate().filter_map(|(position, mark)| {
        let text = label(mark);
        let half = LETTER * text.chars().count() as i64 / 2;
        let centre = x(position).min(WIDTH - half);
        let end = label_ends.entry(mark.writer).or_insert(i64::MIN);
        (centre - half > *end).then(|| {
            *end = centre + half + LETTER;
            (centre, lane(mark.writer) - 13, text)
        })
    });
    let class = |mark: &Mark| match mark.decision {
        Decision::Rejected => "refused".to_owned(),
        Decision::WouldReject => format!("would w{}", mark.writer % 4),
        _ => format!("w{}", mark.writer % 4),
    };
    html! {
        figure {
            svg viewBox=(format!("0 0 {WIDTH} {}", floor + 26)) role="img" aria-label="The latest writes by writer, and the budget that they spent" {
                @for (writer, name) in names.iter().enumerate() {
                    line.lane x1=(LEFT) x2=(RIGHT) y1=(lane(writer)) y2=(lane(writer)) {}
                    text.name x=(LEFT - 18) y=(lane(writer) + 4) { (shortened(&printable(name), 26)) }
                }
                polyline.thread points=(points(&|mark| (mark.decision != Decision::Rejected).then(|| lane(mark.writer)))) {}
                @for (position, mark) in marks.iter().enumerate() {
                    g class=(class(mark)) transform=(format!("translate({} {})", x(position), lane(mark.writer))) {
                        title { (mark.time.format("%H:%M:%S")) " " (printable(&mark.value)) ", " (mark.decision) }
                        @if mark.decision == Decision::Rejected { path d="M-5-5 5 5M-5 5 5-5" {} } @else { circle r="5" {} }
                    }
                }
                @for (x, y, text) in labels { text.value x=(x) y=(y) { (text) } }
                line.lane x1=(LEFT) x2=(RIGHT) y1=(floor) y2=(floor) {}
                polyline.spent points=(points(&|mark| mark.used.map(level))) {}
                line.limit x1=(LEFT) x2=(RIGHT) y1=(level(finding.budget.max)) y2=(level(finding.budget.max)) {}
                text.name.limit x=(LEFT - 18) y=(level(finding.budget.max) + 4) { "budget " (finding.budget.max) "/" (finding.budget.per) }
                @if let Some(used) = last.used { text.time x=(RIGHT + 8) y=(level(used) + 4) { (used) } }
                text.time x=(LEFT) y=(floor + 18) { (first.time.format("%H:%M:%S")) }
                text.time.end x=(RIGHT) y=(floor + 18) { (last.time.format("%H:%M:%S UTC")) }
            }
            figcaption { "● written   ○ would be refused   ✕ refused. The lower line is the budget spent." }
        }
    }
}

/// The end of a value is where an image's tag or a time's seconds are.
fn label(mark: &Mark) -> String {
    const LETTERS: usize = 16;
    if mark.repeats > 1 {
        return format!("×{}", mark.repeats);
    }
    let value: Vec<char> = printable(&mark.value).chars().collect();
    let cut = value.len().saturating_sub(LETTERS);
    let slash = value[cut..].iter().position(|letter| *letter == '/').filter(|_| cut > 0);
    let tail: String = value[cut + slash.unwrap_or(0)..].iter().collect();

    format!("{}{tail}", if value.len() > LETTERS { "…" } else { "" })
}

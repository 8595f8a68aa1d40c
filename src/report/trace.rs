//! One write of a trace, for a terminal.

use super::terminal::{Style, Terminal};
use crate::{
    source::trace::{Deed, Entry},
    text::counted,
};

pub fn entry(Entry { time, is_untimed, namespace, writer, deed }: &Entry, shows_namespace: bool, out: &mut Terminal) {
    let stamp = time.format(if *is_untimed { "%m-%d %H:%M:%S+ " } else { "%m-%d %H:%M:%S  " });
    let (style, words) = match deed {
        Deed::Created => (Style::Green, "created it".into()),
        Deed::Deleted => (Style::Red, "deleted it".into()),
        Deed::Written => (Style::Dim, "wrote it; there is no earlier version to compare".into()),
        Deed::Changed { edits, .. } if edits.is_empty() => (Style::Dim, "changed nothing".into()),
        Deed::Changed { subresource, undoes, .. } => {
            let through = Some(subresource).filter(|part| !part.is_empty()).map(|part| format!(" through /{part}"));
            let undo = undoes.as_ref().map(|other| {
                if other == writer.name() {
                    ": UNDO of its own change".into()
                } else {
                    format!(": UNDO of {other}'s change")
                }
            });
            (
                if undo.is_some() { Style::Yellow } else { Style::Bold },
                format!("changed it{}{}", through.unwrap_or_default(), undo.unwrap_or_default()),
            )
        }
    };
    let place = if shows_namespace && !namespace.is_empty() { format!("[{namespace}] ") } else { String::new() };
    out.paragraph(style, &stamp, &format!("{place}{} {words}", writer.name()));
    if let Deed::Changed { edits, more, .. } = deed {
        edits.iter().for_each(|edit| out.edit("                ", edit));
        if *more > 0 {
            out.line(Style::Dim, &format!("                and {}", counted(*more as u64, "more field")));
        }
    }
}

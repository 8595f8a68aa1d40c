//! JSON lines on standard error. A full pipe drops lines and never holds up a review.

use tracing_appender::non_blocking::{ErrorCounter, NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::{
    filter::{LevelFilter, Targets},
    prelude::*,
};

use crate::{
    finding::{Notice, NoticeKind},
    product::NAME,
    text::printable,
};

const BUFFERED_LINES: usize = 2048;

/// Keep the guard until exit: dropping it writes the last lines.
pub fn start(level: LevelFilter) -> (WorkerGuard, ErrorCounter) {
    let (writer, guard) =
        NonBlockingBuilder::default().buffered_lines_limit(BUFFERED_LINES).lossy(true).finish(std::io::stderr());
    let dropped = writer.error_counter();
    // Other crates stay silent: they may log whole objects, and their errors reach us as values anyway.
    let filter = Targets::new().with_target(NAME, level);
    tracing_subscriber::registry()
        .with(tracing_subscriber::fmt::layer().json().flatten_event(true).with_target(false).with_writer(writer))
        .with(filter)
        .init();
    // The default hook would block on the pipe, and a panic's message may quote a Secret.
    std::panic::set_hook(Box::new(|panic| {
        tracing::error!(location = panic.location().map(ToString::to_string), "panic")
    }));
    (guard, dropped)
}

pub fn notice(Notice { kind, finding }: &Notice) {
    let joined = |texts: &mut dyn Iterator<Item = &str>| printable(&texts.collect::<Vec<_>>().join(", ")).into_owned();
    macro_rules! line {
        ($level:ident, $message:literal) => {
            tracing::$level!(
                finding = finding.id,
                pattern = finding.pattern.as_str(),
                severity = finding.severity.as_str(),
                resolution = finding.resolution.map(|resolution| resolution.as_str()),
                caused_by = finding.caused_by,
                object = &*printable(&finding.object.to_string()),
                objects = finding.object_count,
                users = joined(&mut finding.writers.iter().map(|entry| entry.writer.user.as_str())),
                managers = joined(&mut finding.writers.iter().filter_map(|entry| entry.writer.manager.as_deref())),
                fields = joined(&mut finding.fields.iter().map(|field| field.path.as_str())),
                count = finding.count,
                rule = &*printable(&finding.rule),
                rejected = finding.rejected,
                would_reject = finding.would_reject,
                summary = &*printable(&finding.summary()),
                hint = &*printable(&finding.hint),
                $message
            )
        };
    }
    match kind {
        NoticeKind::Opened => line!(warn, "finding opened"),
        NoticeKind::Worsened => line!(warn, "finding worsened"),
        NoticeKind::Resolved => line!(info, "finding resolved"),
        NoticeKind::Annotate(_) | NoticeKind::Unannotate(_) => {}
    }
}

//! What a check finds.

use serde::Serialize;

use crate::{
    report::{Style, Terminal},
    words::words,
};

#[derive(Serialize)]
pub struct Problem {
    pub check: &'static str,
    pub severity: Severity,
    pub object: String,
    pub message: String,
    /// Both sides, where there are two.
    pub locations: Vec<Location>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub diff: Vec<crate::finding::Edit>,
}

#[derive(Serialize, PartialEq, Eq, PartialOrd, Ord, Clone)]
pub struct Location {
    pub file: String,
    pub line: u64,
}

words!(Severity, "severity" {
    #[default]
    Error = "error",
    Warning = "warning",
});

impl Problem {
    pub fn show(&self, out: &mut Terminal) {
        let style = if self.severity == Severity::Error { Style::Red } else { Style::Yellow };
        out.paragraph(style, "", &format!("{} [{}] {}", self.severity, self.check, self.object));
        self.locations.iter().for_each(|location| out.line(Style::Bold, &format!("  {location}")));
        out.paragraph(Style::Plain, "  ", &self.message);
        self.diff.iter().for_each(|edit| out.edit("  ", edit));
    }
}

impl std::fmt::Display for Location {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

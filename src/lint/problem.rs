//! What a check finds.

use serde::Serialize;

use super::manifest::{Location, Manifest};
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

words!(Severity, "severity" {
    #[default]
    Error = "error",
    Warning = "warning",
});

impl Problem {
    pub fn error(
        check: &'static str,
        manifest: &Manifest<'_>,
        message: String,
        locations: impl Into<Vec<Location>>,
    ) -> Self {
        let (object, locations) = (manifest.object.to_string(), locations.into());
        Self { check, severity: Severity::Error, object, message, locations, diff: Vec::new() }
    }

    pub fn show(&self, out: &mut Terminal) {
        let style = if self.severity == Severity::Error { Style::Red } else { Style::Yellow };
        out.paragraph(style, "", &format!("{} [{}] {}", self.severity, self.check, self.object));
        self.locations.iter().for_each(|location| out.line(Style::Bold, &format!("  {location}")));
        out.paragraph(Style::Plain, "  ", &self.message);
        self.diff.iter().for_each(|edit| out.edit("  ", edit));
    }
}

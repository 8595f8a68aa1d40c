//! Findings: one for each cause, with its cost, evidence and hint.

mod book;
mod causes;
mod evidence;
mod hint;
mod model;
mod record;
mod reveal;
mod samples;
mod trail;

pub use book::{Book, Notice, NoticeKind, Opening, Upkeep};
pub use evidence::Sample;
pub use model::{Cost, Decision, Edit, Evidence, Finding, FindingWriter, Mark, State, shown};
pub use record::{Clues, Record, Stored};
pub use reveal::{HashKey, Reveal};
pub use samples::Samples;
pub use trail::{Entry, Trail};

pub const FINDING_ANNOTATION: &str = "churnguard.io/finding";

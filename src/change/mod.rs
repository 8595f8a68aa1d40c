//! What a write changes, field by field.

mod diff;
mod list;
mod path;
mod timestamps;

pub use diff::{Diff, is_volatile};
pub use list::ListKey;
pub use path::{Locator, push_key};
pub use timestamps::is_timestamp;

use crate::json::Value;

pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// One field that differs.
pub struct Change<'a> {
    /// As a person would write it: `spec.containers[name=main].image`.
    pub path: String,
    pub section: Section,
    pub locator: Locator,
    pub kind: ChangeKind,
    pub before: Option<Value<'a>>,
    pub after: Option<Value<'a>>,
    /// Fingerprints of the two, 0 for absent.
    pub from: u64,
    pub to: u64,
    /// Identifies the field within its object.
    pub field: u64,
    /// Like `field`, but shared by all the items that come and go in one list.
    pub anchor: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChangeKind {
    Value,
    /// Only times differ.
    Timestamp,
    /// A list has the same items in another order.
    Order,
    /// An item of a keyed list came or went.
    Item,
    /// Sums up the `Item` changes of one list, so that items with ever new names can be followed.
    Members,
}

/// Parts of an object, from the one that best explains a loop to the one that explains least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Section {
    Content,
    Metadata,
    /// kubectl's copy of the manifest, which only echoes other changes.
    LastApplied,
    Status,
}

impl Section {
    fn of(path: &str) -> Self {
        match path.as_bytes().split(|byte| matches!(byte, b'.' | b'[')).next() {
            Some(b"status") => Self::Status,
            Some(b"metadata") if path.contains(LAST_APPLIED) => Self::LastApplied,
            Some(b"metadata") => Self::Metadata,
            _ => Self::Content,
        }
    }
}

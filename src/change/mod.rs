//! What a write changes, field by field.
//!
//! A [`Diff`] lists the [`Change`]s between two objects. A change holds a fingerprint, which is a hash, of each of its two
//! values, and a [`Locator`] by which its field is found again in a later object.

mod diff;
mod drift;
mod field;
mod gist;
mod growth;
mod list;
mod path;
pub mod quantity;
mod shuffles;
mod timestamps;
mod walk;
mod words;

pub use diff::{Diff, Omitted};
pub use drift::Drift;
pub use field::{Change, ChangeKind, Section};
pub use gist::{Blur, gist};
pub use growth::Addition;
pub use list::ListKey;
pub use path::{Locator, PathPart, parts_of, push_key};
pub use timestamps::is_timestamp;
pub use walk::is_volatile;
pub use words::looks_random;

//! What is remembered of objects and writers, and which attempts landed. It holds no objects, only hashes and counts.
//!
//! For each write the [`History`] lends out its object's [`Past`], says what [`Act`] the write is in that light, and takes
//! the past back. An attempt is a write that was allowed; it has landed once a later write shows that it was stored.
//!
//! Later stages keep an attachment `A` with each object and charges `C` with each attempt, so that a write costs one
//! lookup. The history never looks inside either.

mod act;
mod attempts;
mod catalog;
mod children;
mod events;
mod fields;
mod idle;
mod interpret;
mod life;
mod object;
mod passes;
mod past;
mod profile;
mod stores;
mod workloads;

pub use act::{Act, Author, Creation, PROMPT, Recurrence, Removal, Siblings, Timing, Trigger, Update};
pub use attempts::Fate;
pub use catalog::Catalog;
pub use fields::{AT_ONCE, Move, Novelty};
pub use life::{Origin, Presence};
pub use object::{Ownership, Settled};
pub use past::Past;
pub use stores::{Ancestors, Bequest, History};

//! Turns reviews, audit logs and watch events into writes.
//!
//! A replay reads [`Input`]s, which are files. It splits each into frames, which are JSON objects, takes those that are
//! reviews or audit events as entries, and plays them in time order. A feed does the same for the changes that watches show.

mod audit;
mod cloud;
mod entries;
mod error;
pub mod feed;
mod frames;
mod order;
pub mod recording;
mod replay;
pub mod review;
mod summary;
pub mod trace;
pub mod watch;

pub use entries::Input;
pub use replay::{Options, Replay, SWEEP_EVERY, replay};
pub use summary::{Summary, shortfall};

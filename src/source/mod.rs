//! Turns reviews, audit logs and watch events into writes.
//!
//! A replay reads [`Input`]s, which are files. It splits each into frames, which are JSON objects, takes those that are
//! reviews or audit events as entries, and plays them in time order.

mod audit;
mod cloud;
mod entries;
mod error;
mod frames;
mod order;
mod replay;
pub mod review;
mod summary;
pub mod watch;

pub use entries::Input;
pub use replay::{Replay, replay};
pub use summary::Summary;

//! Turns reviews, audit logs and watch events into writes.

mod audit;
mod cloud;
mod entries;
mod frames;
mod order;
mod replay;
pub mod review;
pub mod watch;

pub use entries::Input;
pub use replay::{Replay, Summary, replay};

//! Turns reviews, audit logs and watch events into writes.
//!
//! A replay reads [`Input`]s, which are files. It unpacks each into texts, splits those into records, finds the reviews,
//! audit events, Events and sightings in them, which are items, makes an entry of each write, and plays those in time order.
//!
//! A feed does the same for the changes that watches show.

pub mod audit;
mod audit_reader;
mod blocks;
mod clusters;
mod dialects;
mod entries;
mod entry;
mod error;
mod events;
pub mod feed;
mod find;
mod frames;
mod input;
mod intake;
mod order;
pub mod ownership;
mod pieces;
mod pipeline;
mod player;
pub mod recording;
mod records;
mod replay;
pub mod review;
mod saved_watch;
mod sieve;
mod sift;
mod stand_in;
mod stand_ins;
mod summary;
pub mod trace;
mod turn;
mod turns;
mod unpack;
mod untimed;
pub mod watch;
mod yaml_records;

pub use input::Input;
pub use player::{Options, SWEEP_EVERY};
pub use replay::{Loaded, Replay, replay};
pub use sieve::Sieve;
pub use summary::{Summary, shortfall};

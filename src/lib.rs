//! churnguard names the Kubernetes controllers that hot-loop, and holds them to a budget.
//!
//! ```text
//! admission review ─┐
//! watch event ──────┼─> Write ─> Change ─> History ─> Pattern ─> Budget ─> Verdict ─> response
//! audit log line ───┘                                                         └─> Finding ─> log, metrics, Event, page
//! ```
//!
//! Each line may import only from itself and the lines above it. The first three have no async, sockets, metrics or clock.
//!
//! 1. `time`, `text`, `json`, `yaml`, `files`
//! 2. `write`, `change`, `policy`, `detect`, `finding`
//! 3. `engine`
//! 4. `source`, `report`, `lint`
//! 5. `server`, `cluster`
//! 6. `cli`
//!
//! The interface is the command line, so [`run`] is all that is public.

mod change;
mod cli;
mod cluster;
mod detect;
mod engine;
mod files;
mod finding;
#[cfg(fuzzing)]
#[doc(hidden)]
pub mod fuzz;
mod json;
mod lint;
mod policy;
mod report;
mod server;
mod source;
mod text;
mod time;
mod write;
mod yaml;

pub use cli::run;

const NAME: &str = "churnguard";

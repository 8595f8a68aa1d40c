//! Tests that an operator settles, and that another pass changes nothing.
//!
//! ```text
//! start ─> settle ─> go round again ─> the pass ─> verdict
//!
//! watches ───> judge ─> repeats ───┐
//! audit log ───────────────────────┼─> waste
//! metrics ───> estimates ──────────┘
//! ```
//!
//! A [`Plan`] is what the user asked for. The bench holds all that a test watches and runs, and the trial takes it through
//! the steps. The judge tells the operator's changes from everyone else's, and sums them up as repeats. The census knows who
//! has written the objects in scope, and so whose reads and no-ops the API server's metrics can be showing.

mod audit;
mod bench;
mod cast;
mod census;
mod doubt;
mod estimate;
mod excuses;
mod inputs;
mod judge;
mod leases;
mod metrics;
mod plan;
mod presence;
mod process;
mod repeat;
mod restart;
mod trial;
mod vacancies;
mod watches;

pub use plan::{Nudge, Plan};
pub use restart::Workload;
pub use trial::test;

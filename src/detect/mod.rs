//! The patterns, and the counting against budgets. Each file is one small state machine.

pub mod brood;
pub mod event;
pub mod life;
pub mod rhythm;
pub mod undo;
pub mod update;
pub mod window;

//! What is known of whether writes reach this replica.

use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::{report::Outlook, time::Time};

#[derive(Default)]
pub struct Lookout {
    pub outlook: Mutex<Outlook>,
    /// Asks for a probe before the next is due.
    pub wants_probe: Notify,
    last_review: AtomicI64,
}

impl Lookout {
    pub fn on_review(&self, now: Time) {
        self.last_review.store(now.0, Relaxed);
    }

    pub fn last_review(&self) -> Option<Time> {
        Some(Time(self.last_review.load(Relaxed))).filter(|time| time.0 != 0)
    }
}

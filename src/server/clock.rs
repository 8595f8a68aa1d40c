//! The time as a running webhook tells it.

use std::time::Instant;

use k8s_openapi::jiff::Timestamp;

use crate::time::{Span, Time};

/// The wall clock is read once. If it jumps later, no budget fills or drains by it.
pub struct Clock {
    started: Instant,
    origin: Time,
}

impl Clock {
    pub fn start() -> Self {
        Self::at(Timestamp::now().into())
    }

    pub fn at(origin: Time) -> Self {
        Self { started: Instant::now(), origin }
    }

    pub fn now(&self) -> Time {
        self.origin + self.uptime()
    }

    pub fn uptime(&self) -> Span {
        Span(self.started.elapsed().as_micros() as i64)
    }
}

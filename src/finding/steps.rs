//! When a loop last wrote, for telling whether two loops move in step.

use std::collections::VecDeque;

use crate::time::{Span, Time};

const REMEMBERED: usize = 32;
/// Writes closer than this are one beat.
const BEAT: Span = Span::seconds(1);
/// One pass of a controller or of a deployment tool.
const NEAR: Span = Span::seconds(3);
const FEWEST_SHARED: usize = 3;

#[derive(Debug, Default)]
pub struct Beats(VecDeque<Time>);

impl Beats {
    pub fn add(&mut self, at: Time) {
        if self.0.back().is_none_or(|last| at - *last >= BEAT) {
            self.0.drain(..self.0.len().saturating_sub(REMEMBERED - 1));
            self.0.push_back(at);
        }
    }

    /// Whether most of these beats have one of `other`'s beside them, over the time that both remember.
    pub fn accompany(&self, other: &Self) -> bool {
        let Some((first, last)) = other.0.front().zip(other.0.back()) else { return false };
        let shared = || self.0.iter().filter(|beat| *first - **beat <= NEAR && **beat - *last <= NEAR);
        let has_partner = |beat: &&Time| other.0.iter().any(|at| (*at - **beat).max(**beat - *at) <= NEAR);
        shared().count() >= FEWEST_SHARED && shared().filter(has_partner).count() * 4 >= shared().count() * 3
    }
}

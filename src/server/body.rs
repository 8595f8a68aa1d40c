//! Reads a review within limits on its size, its time and all the bytes in flight.

use std::{
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    time::Duration,
};

use axum::body::{Body, HttpBody};
use bytes::Bytes;
use http_body_util::BodyExt;

use crate::source::review::{UidScanner, Unexamined};

pub const MAX_REVIEW: usize = 16 << 20;
/// Larger reviews have an allowance of their own, so they cannot crowd out the usual ones.
pub const LARGE: usize = 256 << 10;
const LARGE_IN_FLIGHT: usize = 40 << 20;
const SMALL_IN_FLIGHT: usize = 16 << 20;
/// The API server gave up long before.
const DEADLINE: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct InFlight {
    small: AtomicUsize,
    large: AtomicUsize,
}

/// Counts as in flight until dropped. Bytes count as they arrive, so announcing a body reserves nothing.
pub struct Share<'a> {
    pools: &'a InFlight,
    is_large: bool,
    bytes: usize,
}

pub enum Received<'a> {
    Whole(Bytes, Share<'a>),
    /// Read to the end and thrown away, but for its uid.
    Discarded(Unexamined, Option<String>),
    /// Too slow, or cut off.
    Broken,
}

pub async fn receive(body: Body, in_flight: &InFlight) -> Received<'_> {
    tokio::time::timeout(DEADLINE, read(body, in_flight)).await.ok().flatten().unwrap_or(Received::Broken)
}

async fn read(mut body: Body, pools: &InFlight) -> Option<Received<'_>> {
    let announced = body.size_hint().exact().map(|length| length as usize);
    let mut share = Share { pools, is_large: announced.is_none_or(|length| length > LARGE), bytes: 0 };
    let mut kept = Vec::new();
    while let Some(frame) = body.frame().await {
        let Ok(chunk) = frame.ok()?.into_data() else { continue };
        let is_too_large = announced.unwrap_or(0).max(kept.len() + chunk.len()) > MAX_REVIEW;
        if is_too_large || !share.grow(chunk.len()) {
            let mut scanner = UidScanner::default();
            [&kept[..], &chunk].into_iter().for_each(|bytes| scanner.feed(bytes));
            drop((kept, share));
            // The API server reads no answer before it has sent the whole request.
            while let Some(frame) = body.frame().await {
                frame.ok()?.data_ref().into_iter().for_each(|chunk| scanner.feed(chunk));
            }
            return Some(Received::Discarded(
                if is_too_large { Unexamined::TooLarge } else { Unexamined::Overload },
                scanner.uid,
            ));
        }
        if announced == Some(chunk.len()) {
            return Some(Received::Whole(chunk, share));
        }
        kept.reserve_exact(announced.unwrap_or(0).saturating_sub(kept.len()));
        kept.extend_from_slice(&chunk);
    }
    Some(Received::Whole(kept.into(), share))
}

impl Share<'_> {
    fn pool(&self) -> (&AtomicUsize, usize) {
        if self.is_large { (&self.pools.large, LARGE_IN_FLIGHT) } else { (&self.pools.small, SMALL_IN_FLIGHT) }
    }

    fn grow(&mut self, bytes: usize) -> bool {
        self.bytes += bytes;
        let (pool, limit) = self.pool();
        pool.fetch_add(bytes, Relaxed) + bytes <= limit
    }
}

impl Drop for Share<'_> {
    fn drop(&mut self) {
        self.pool().0.fetch_sub(self.bytes, Relaxed);
    }
}

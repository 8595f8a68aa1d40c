//! Sends 2,000 reviews a second, as the API server would: when each is due, whether or not the last has its answer.

use std::{
    os::fd::AsRawFd,
    time::{Duration, Instant},
};

use crate::client::Connection;

const GAP: Duration = Duration::from_micros(500);
const GIVE_UP: Duration = Duration::from_secs(10);

struct Waiting {
    connection: Connection,
    due: Instant,
}

/// In milliseconds from when each review was due, so the time that it waits for a free connection counts too.
pub fn waits(address: &str, connections: usize, mut reviews: impl Iterator<Item = String>) -> Vec<f64> {
    // A first review takes the handshake's last messages off each connection, so that only answers are left to read.
    let open = |review: String| {
        let mut connection = Connection::to(address);
        connection.post(&review);
        connection
    };
    let mut idle: Vec<_> = reviews.by_ref().take(connections).map(open).collect();
    let (mut waiting, mut waits) = (Vec::new(), Vec::new());
    let (mut next, mut due) = (reviews.next(), Instant::now() + GAP);
    while next.is_some() || !waiting.is_empty() {
        // Like the API server, it takes the connection that was used last.
        if let Some(review) = next.as_ref().filter(|_| Instant::now() >= due)
            && let Some(mut connection) = idle.pop()
        {
            connection.send(review);
            waiting.push(Waiting { connection, due });
            (next, due) = (reviews.next(), due + GAP);
        } else if waiting.is_empty() {
            // Sleeping would overshoot by as much as a review takes.
            std::thread::yield_now();
        } else {
            let can_send = next.is_some() && !idle.is_empty();
            let patience = if can_send { due.saturating_duration_since(Instant::now()) } else { GIVE_UP };
            let Some(position) = first_answered(&waiting, patience) else {
                assert!(can_send, "{address} gave no answer within {GIVE_UP:?}");
                continue;
            };
            let mut answered = waiting.remove(position);
            answered.connection.receive();
            waits.push(answered.due.elapsed().as_secs_f64() * 1e3);
            idle.push(answered.connection);
        }
    }
    waits
}

fn first_answered(waiting: &[Waiting], patience: Duration) -> Option<usize> {
    let watch =
        |waiting: &Waiting| libc::pollfd { fd: waiting.connection.as_raw_fd(), events: libc::POLLIN, revents: 0 };
    let mut sockets: Vec<_> = waiting.iter().map(watch).collect();
    let timeout = libc::timespec { tv_sec: patience.as_secs() as _, tv_nsec: patience.subsec_nanos() as _ };
    // SAFETY: the pointers are to live values, and the count is that of `sockets`.
    unsafe { libc::ppoll(sockets.as_mut_ptr(), sockets.len() as _, &timeout, std::ptr::null()) };
    sockets.iter().position(|socket| socket.revents != 0)
}

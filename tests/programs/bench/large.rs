//! Memory, and the wait of usual reviews, under a flood of large ones.

use std::time::{Duration, Instant};

use crate::{
    churnguard,
    client::Connection,
    harness::{objects::configmap, sim::Sim},
    load, on_load_core, quantile, step_aside,
};

pub fn measure() {
    let [few, many] = [16, 256].map(beside_large_reviews);
    println!("×16 the connections took ×{:.2} the memory", many / few);
}

/// Usual reviews, while other connections send 12 MB ones as fast as they are taken. Gives the peak memory.
fn beside_large_reviews(connections: usize) -> f64 {
    const FLOOD: Duration = Duration::from_secs(8);
    let mut sim = Sim::default();
    (0..2).for_each(|version| _ = sim.put("loader", configmap("large", format!("{}{version}", "x".repeat(6_000_000)))));
    let (large, reviews) = (sim.reviews.pop().unwrap().to_string(), load::reviews());
    let (webhook, deadline) = (churnguard(), Instant::now() + FLOOD);
    let flood = || {
        step_aside();
        let mut connection = Connection::to(&webhook.address);
        (0..).take_while(|_| Instant::now() < deadline).inspect(|_| connection.post(&large)).count()
    };
    let (waits, large_count) = on_load_core(|| {
        std::thread::scope(|scope| {
            let mut connection = Connection::to(&webhook.address);
            let senders: Vec<_> = (0..connections).map(|_| scope.spawn(flood)).collect();
            let time = |number| {
                std::thread::sleep(Duration::from_millis(2));
                let (review, sent) = (load::nth(&reviews, number), Instant::now());
                connection.post(&review);
                sent.elapsed().as_secs_f64() * 1e3
            };
            let waits: Vec<f64> = (0..).take_while(|_| Instant::now() < deadline).map(time).collect();
            (waits, senders.into_iter().map(|sender| sender.join().unwrap()).sum::<usize>())
        })
    });
    let [p50, p99, longest] = [0.5, 0.99, 1.0].map(|share| quantile(waits.iter().copied(), share));
    let (unexamined, peak) = (webhook.metric("churnguard_unexamined"), webhook.process.memory("VmHWM"));
    println!(
        "{connections} connections sent {large_count} large reviews; {unexamined} were not examined; peak {peak:.0} MiB"
    );
    println!("  {} usual reviews beside them: p50 {p50:.2} ms, p99 {p99:.2} ms, longest {longest:.1} ms", waits.len());
    peak
}

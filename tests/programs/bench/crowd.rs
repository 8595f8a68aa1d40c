//! Slow loops in ever larger clusters: how many are found, in how much memory, and at what cost a review.

use std::{fs::File, io::BufWriter};

use crate::{
    harness::{
        churnguard,
        crowd::{Crowd, HIDDEN, score},
        process::scratch,
    },
    replay::{Finished, to_its_end},
};

const LARGEST: Crowd = Crowd { objects: 500_000, pods: 150_000, nodes: 5000, hours: 2 };

pub fn measure() {
    println!(
        "{:>9} {:>8} {:>6} {:>10} {:>8} {:>6} {:>9} {:>12}",
        "objects", "pods", "nodes", "reviews", "found", "false", "peak MiB", "µs a review"
    );
    let [.., largest] = [5000, 50_000, 500_000].map(|objects| replay(Crowd { objects, ..LARGEST }));
    // The same mix of writes, for longer.
    let small = replay(Crowd { objects: 5000, pods: 1500, nodes: 50, hours: 24 });
    println!("a review among 500,000 objects takes ×{:.2} the CPU time of one among 5,000", largest / small);
}

/// Gives the CPU time of a review, in µs.
fn replay(crowd: Crowd) -> f64 {
    let path = scratch("crowd.jsonl");
    let reviews = crowd.write(&mut BufWriter::with_capacity(1 << 20, File::create(&path).unwrap()));
    let Finished { log, peak, cpu_seconds, .. } = to_its_end(churnguard().args(["replay", "-o", "json"]).arg(&path));
    std::fs::remove_file(path).unwrap();
    let report = serde_json::from_str(&log[log.find('{').unwrap()..]).unwrap();
    let ((found, alarms), time) = (score(&report), cpu_seconds * 1e6 / reviews as f64);
    let Crowd { objects, pods, nodes, .. } = crowd;
    println!(
        "{objects:>9} {pods:>8} {nodes:>6} {reviews:>10} {found:>2} of {HIDDEN} {:>6} {peak:>9.0} {time:>12.1}",
        alarms.len()
    );
    log.lines().take_while(|line| !line.starts_with('{')).for_each(|warning| println!("  {warning}"));
    time
}

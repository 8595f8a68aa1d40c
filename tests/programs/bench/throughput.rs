//! Reviews a second, beside the rivals'.

use std::{path::Path, process::Command};

use crate::{
    baseline, churnguard,
    harness::{process::file, run, tools::system_tool},
    load, pinned, quantile, rivals,
};

/// Many short turns, so that a noisy minute of the machine falls on all the servers alike.
const ROUNDS: usize = 11;
const TURN: &str = "2s";

pub fn measure() {
    let reviews = load::reviews();
    println!(
        "{} recorded reviews, {} bytes on average",
        reviews.len(),
        reviews.iter().map(String::len).sum::<usize>() / reviews.len()
    );
    let (reviews, ours, rivals) =
        (file("reviews", reviews.join("\n")), churnguard(), ["floor", "plain", "opa"].map(rivals::start));
    let baseline = baseline();
    let targets: Vec<_> = [(&ours.address, "/validate")]
        .into_iter()
        .chain(rivals.iter().map(|rival| (&rival.address, rival.path)))
        .chain(baseline.iter().map(|baseline| (&baseline.address, "/validate")))
        .collect();
    let rounds: Vec<Vec<f64>> = (0..ROUNDS)
        .map(|round| targets.iter().map(|(address, path)| rate(address, path, &reviews, round)).collect())
        .collect();
    assert_eq!(ours.metric("churnguard_unexamined"), 0.0);
    for (column, name) in ["churnguard", "floor", "plain", "opa", "baseline"].iter().take(targets.len()).enumerate() {
        let ratio = |share| quantile(rounds.iter().map(|round| round[0] / round[column]), share);
        println!(
            "{name:<11} {:>7.0} reviews/s   churnguard is ×{:.2}, from ×{:.2} to ×{:.2} in single rounds",
            quantile(rounds.iter().map(|round| round[column]), 0.5),
            ratio(0.5),
            ratio(0.0),
            ratio(1.0)
        );
    }
    println!(
        "{} history entries at the end, {} findings",
        ours.metric("churnguard_history_entries"),
        ours.findings().len()
    );
}

fn rate(address: &str, path: &str, reviews: &Path, round: usize) -> f64 {
    let mut command = Command::new(system_tool(&["wrk"], "wrk"));
    command
        .args(["-t1", "-c16", "-d", TURN, &format!("https://{address}"), "-s"])
        .arg(file("load.lua", load::wrk_script(reviews, path, round)));
    let output = run(&mut pinned(1, &command)).success();
    assert!(!output.contains("Non-2xx") && !output.contains("Socket errors"), "{output}");
    output.split("Requests/sec:").nth(1).and_then(|rest| rest.split_whitespace().next()?.parse().ok()).unwrap()
}

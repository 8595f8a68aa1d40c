//! Reviews a second, and the wait that a write gains.

use std::{
    process::Command,
    time::{Duration, Instant},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::json;

use crate::{
    client::Connection,
    harness::{
        cluster::Cluster,
        objects::{configmap, in_namespace},
        pki::CA,
        process::file,
        run,
        tools::system_tool,
        wait_until,
        webhook::{Webhook, serve_with},
    },
    load, on_load_core, pinned, rivals,
};

const ROUNDS: usize = 3;

pub fn churnguard() -> Webhook {
    Webhook::start(&mut pinned(0, &serve_with(&CA.issue())))
}

pub fn throughput() {
    let (reviews, wrk) = (load::reviews(), system_tool(&["wrk"], "wrk"));
    println!(
        "{} recorded reviews, {} bytes on average",
        reviews.len(),
        reviews.iter().map(String::len).sum::<usize>() / reviews.len()
    );
    let (reviews, ours, rivals) =
        (file("reviews", reviews.join("\n")), churnguard(), ["floor", "plain", "opa"].map(rivals::start));
    let targets: Vec<_> = [(&ours.address, "/validate")]
        .into_iter()
        .chain(rivals.iter().map(|rival| (&rival.address, rival.path)))
        .collect();
    let mut rates = vec![Vec::new(); targets.len()];
    // In turns, so that a noisy moment of the machine does not fall on one server.
    for round in 0..ROUNDS {
        for ((address, path), rates) in targets.iter().zip(&mut rates) {
            let mut command = Command::new(&wrk);
            command
                .args(["-t1", "-c16", "-d5s", &format!("https://{address}"), "-s"])
                .arg(file("load.lua", load::wrk_script(&reviews, path, round)));
            let output = run(&mut pinned(1, &command)).success();
            assert!(!output.contains("Non-2xx") && !output.contains("Socket errors"), "{output}");
            rates.push(
                output
                    .split("Requests/sec:")
                    .nth(1)
                    .and_then(|rest| rest.split_whitespace().next()?.parse::<f64>().ok())
                    .unwrap(),
            );
        }
    }
    assert_eq!(ours.metric("churnguard_unexamined"), 0.0);
    let medians: Vec<f64> = rates.into_iter().map(|rates| quantile(rates, 0.5)).collect();
    for (name, rate) in ["churnguard", "floor", "plain", "opa"].iter().zip(&medians) {
        println!("{name:<11} {rate:>7.0} reviews/s   churnguard is ×{:.2}", medians[0] / rate);
    }
    println!(
        "{} history entries at the end, {} findings",
        ours.metric("churnguard_history_entries"),
        ours.findings().len()
    );
}

pub fn latency() {
    let (reviews, direct, floor) = (load::reviews(), churnguard(), rivals::start("floor"));
    println!("at 2,000 reviews a second:");
    at_a_steady_rate("floor", &floor.address, &reviews);
    at_a_steady_rate("churnguard", &direct.address, &reviews);

    let (cluster, pair) = (Cluster::start(), CA.issue());
    let replica = || {
        Webhook::start(&mut pinned(
            0,
            serve_with(&pair).arg("--leader-elect").arg("--kubeconfig").arg(&cluster.kubeconfig),
        ))
    };
    let (_leader, follower) = (replica(), replica());
    // The control plane is here only for the Lease, and a new one is busy for a while.
    cluster.give_way();
    std::thread::sleep(Duration::from_secs(10));
    at_a_steady_rate("relayed", &follower.address, &reviews);
    assert_eq!(follower.metric("churnguard_unexamined"), 0.0);

    let opa = rivals::start("opa");
    let targets = [
        ("floor", format!("{}/validate", floor.address)),
        ("churnguard-direct", format!("{}/validate", direct.address)),
        ("relayed", format!("{}/validate", follower.address)),
        ("opa", opa.address.clone()),
    ];
    let webhooks = targets.each_ref().map(|(name, target)| {
        json!({
            "name": format!("{name}.example.com"), "admissionReviewVersions": ["v1"], "sideEffects": "None", "failurePolicy": "Fail",
            "clientConfig": {"url": format!("https://{target}"), "caBundle": BASE64_STANDARD.encode(CA.pem())},
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": name}},
            "rules": [{"apiGroups": [""], "apiVersions": ["*"], "operations": ["*"], "resources": ["configmaps"]}],
        })
    });
    let names: Vec<_> = ["none"].into_iter().chain(targets.iter().map(|(name, _)| *name)).collect();
    names.iter().for_each(|name| {
        _ = cluster.admin.apply(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})).ok()
    });
    cluster.admin.apply(&json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration", "metadata": {"name": "all"}, "webhooks": webhooks})).ok();
    let write = |namespace: &str, number: usize| {
        let (object, started) = (
            in_namespace(configmap(&format!("map-{}", number % 100), format!("{number:1000}")), Some(namespace)),
            Instant::now(),
        );
        cluster.admin.apply(&object).ok();
        started.elapsed().as_secs_f64() * 1e3
    };
    let reviewed = direct.metric("churnguard_reviews_total");
    wait_until("the webhooks", || {
        write("churnguard-direct", 0) > 0.0 && direct.metric("churnguard_reviews_total") > reviewed
    });
    let rounds: Vec<Vec<f64>> =
        (0..1000).map(|number| names.iter().map(|name| write(name, number)).collect()).collect();
    let medians: Vec<f64> =
        (0..names.len()).map(|column| quantile(rounds.iter().map(|round| round[column]).collect(), 0.5)).collect();
    println!("a ConfigMap write through the real API server, median:");
    names
        .iter()
        .zip(&medians)
        .for_each(|(name, median)| println!("  {name:<18} {median:.2} ms   {:+.2} ms", median - medians[0]));
}

/// Each review is timed from when it was due, so a stall also counts against those that queue behind it.
fn at_a_steady_rate(name: &str, address: &str, reviews: &[String]) {
    const WARM_UP: usize = 2000;
    let waits = on_load_core(|| {
        let (mut connection, started) = (Connection::to(address), Instant::now());
        let send = |number: usize| {
            let (review, due) = (load::nth(reviews, number), started + Duration::from_micros(500) * number as u32);
            while Instant::now() < due {
                std::thread::yield_now();
            }
            connection.post("/validate", &review);
            due.elapsed().as_secs_f64() * 1e3
        };
        (0..WARM_UP + 20_000).map(send).collect::<Vec<_>>().split_off(WARM_UP)
    });
    println!("  {name:<11} p50 {:.3} ms   p99 {:.3} ms", quantile(waits.clone(), 0.5), quantile(waits, 0.99));
}

fn quantile(mut values: Vec<f64>, share: f64) -> f64 {
    values.sort_by(f64::total_cmp);
    values[(values.len() as f64 * share) as usize]
}

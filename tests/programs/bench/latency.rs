//! The wait that a review and a write gain.

use std::time::{Duration, Instant};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::json;

use crate::{
    churnguard,
    harness::{
        cluster::Cluster,
        objects::{configmap, in_namespace},
        pki::CA,
        wait_until,
        webhook::{Webhook, serve_with},
    },
    load, on_load_core, pinned, quantile,
    rivals::{self, Rival},
    steady,
};

const ROUNDS: usize = 9;
pub const REVIEWS_IN_A_TURN: usize = 4000;
/// As many as the throughput is measured with, and then one, on which every pause builds a queue.
const CONNECTIONS: [usize; 2] = [16, 1];

pub fn measure() {
    let (reviews, direct, floor) = (load::reviews(), churnguard(), rivals::start("floor"));
    let (cluster, pair) = (Cluster::start(), CA.issue());
    let replica = || {
        Webhook::start(&mut pinned(
            0,
            serve_with(&pair).arg("--leader-elect").arg("--kubeconfig").arg(&cluster.kubeconfig),
        ))
    };
    let (_leader, follower) = (replica(), replica());

    let targets = [("floor", &floor.address), ("churnguard", &direct.address), ("relayed", &follower.address)];
    for (pass, connections) in CONNECTIONS.into_iter().enumerate() {
        let round = |round: usize| {
            let first = (pass * (ROUNDS + 1) + round) * REVIEWS_IN_A_TURN;
            targets.map(|(_, address)| {
                // So far the control plane is here only for the Lease, which is renewed in this pause.
                std::thread::sleep(Duration::from_millis(700));
                let turn = (first..first + REVIEWS_IN_A_TURN).map(|number| load::nth(&reviews, number));
                cluster.frozen(|| steady::waits(address, connections, turn))
            })
        };
        // The first round only warms up.
        let rounds = on_load_core(|| (0..=ROUNDS).map(round).collect::<Vec<_>>().split_off(1));
        println!("2,000 reviews a second on {connections} connection(s), in the median turn:");
        for (column, (name, _)) in targets.iter().enumerate() {
            print_turns(name, &rounds.iter().map(|round| &round[column][..]).collect::<Vec<_>>());
        }
    }
    assert_eq!(follower.metric("churnguard_unexamined"), 0.0);
    real_writes(&cluster, &floor, &direct, &follower);
}

pub fn print_turns(name: &str, turns: &[&[f64]]) {
    let of_turns =
        |share, among_turns| quantile(turns.iter().map(|waits| quantile(waits.iter().copied(), share)), among_turns);
    println!(
        "  {name:<16} p50 {:.3} ms   longest {:.1} ms   p99 {:.3} ms, from {:.3} to {:.3}; {:.3} over all turns",
        of_turns(0.5, 0.5),
        of_turns(1.0, 0.5),
        of_turns(0.99, 0.5),
        of_turns(0.99, 0.0),
        of_turns(0.99, 1.0),
        quantile(turns.concat().into_iter(), 0.99)
    );
}

fn real_writes(cluster: &Cluster, floor: &Rival, direct: &Webhook, follower: &Webhook) {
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
        (0..names.len()).map(|column| quantile(rounds.iter().map(|round| round[column]), 0.5)).collect();
    println!("a ConfigMap write through the real API server, median:");
    names
        .iter()
        .zip(&medians)
        .for_each(|(name, median)| println!("  {name:<18} {median:.2} ms   {:+.2} ms", median - medians[0]));
}

//! The wait that a review and a write gain.

use std::time::{Duration, Instant};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::json;

use crate::{
    churnguard,
    client::Connection,
    harness::{
        cluster::Cluster,
        objects::{configmap, in_namespace},
        pki::CA,
        sim::Sim,
        wait_until,
        webhook::{Webhook, serve_with},
    },
    load, on_load_core, pinned, quantile,
    rivals::{self, Rival},
};

const ROUNDS: usize = 9;
const REVIEWS_IN_A_TURN: usize = 4000;
/// 2,000 reviews a second.
const GAP: Duration = Duration::from_micros(500);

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
    let mut connections = targets.map(|(_, address)| Connection::to(address));
    let round = |round: usize| {
        let numbers = round * REVIEWS_IN_A_TURN..(round + 1) * REVIEWS_IN_A_TURN;
        connections.each_mut().map(|connection| {
            // So far the control plane is here only for the Lease, which is renewed in this pause.
            std::thread::sleep(Duration::from_millis(700));
            cluster.frozen(|| steadily(connection, numbers.clone().map(|number| load::nth(&reviews, number))))
        })
    };
    // The first round only warms up.
    let rounds = on_load_core(|| (0..=ROUNDS).map(round).collect::<Vec<_>>().split_off(1));
    println!("at 2,000 reviews a second, in the median turn:");
    for (column, (name, _)) in targets.iter().enumerate() {
        let of_turns = |share, among_turns| {
            quantile(rounds.iter().map(|round| quantile(round[column].iter().copied(), share)), among_turns)
        };
        println!(
            "  {name:<11} p50 {:.3} ms   p99 {:.3} ms, from {:.3} to {:.3}; {:.3} over all turns",
            of_turns(0.5, 0.5),
            of_turns(0.99, 0.5),
            of_turns(0.99, 0.0),
            of_turns(0.99, 1.0),
            quantile(rounds.iter().flat_map(|round| &round[column]).copied(), 0.99)
        );
    }
    assert_eq!(follower.metric("churnguard_unexamined"), 0.0);
    real_writes(&cluster, &floor, &direct, &follower);
}

/// Each review is timed from when it was due, so a stall also counts against those that queue behind it.
fn steadily(connection: &mut Connection, reviews: impl Iterator<Item = String>) -> Vec<f64> {
    let started = Instant::now() + GAP;
    let send = |(review, number): (String, u32)| {
        let due = started + GAP * number;
        while Instant::now() < due {
            std::thread::yield_now();
        }
        connection.post("/validate", &review);
        due.elapsed().as_secs_f64() * 1e3
    };
    reviews.zip(0..).map(send).collect()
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

pub fn large_reviews() {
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
        // The senders share a core with the stopwatch, which must not wait for them.
        // SAFETY: it takes no pointers. On Linux it changes the calling thread alone.
        unsafe { libc::setpriority(libc::PRIO_PROCESS, 0, 19) };
        let mut connection = Connection::to(&webhook.address);
        (0..).take_while(|_| Instant::now() < deadline).inspect(|_| connection.post("/validate", &large)).count()
    };
    let (waits, large_count) = on_load_core(|| {
        std::thread::scope(|scope| {
            let mut connection = Connection::to(&webhook.address);
            let senders: Vec<_> = (0..connections).map(|_| scope.spawn(flood)).collect();
            let time = |number| {
                std::thread::sleep(Duration::from_millis(2));
                let (review, sent) = (load::nth(&reviews, number), Instant::now());
                connection.post("/validate", &review);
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

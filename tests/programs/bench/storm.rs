//! The wait of reviews when churnguard is needed most: it holds all the findings that it can, and people are looking.

use std::time::{Duration, Instant};

use serde_json::json;

use crate::{
    harness::{
        cluster::Cluster,
        objects::workload,
        pki::CA,
        sim::Sim,
        webhook::{Webhook, serve_with},
    },
    latency::{REVIEWS_IN_A_TURN, print_turns},
    load, on_load_core, pinned, quantile, steady, step_aside,
};

/// More than there is room for.
const FIGHTS: usize = 2101;
const NUMBER: &str = "99999999";
/// Long enough for the fights to open and to gather their evidence.
const WARM_UP_TURNS: usize = 25;
const ROUNDS: usize = 7;
const VIEWS: [Option<&str>; 4] = [None, Some("/metrics"), Some("/"), Some("/api/v1/findings")];

pub fn measure() {
    let cluster = Cluster::start();
    cluster.install_crd();
    let webhook = Webhook::start(&mut pinned(0, serve_with(&CA.issue()).arg("--kubeconfig").arg(&cluster.kubeconfig)));
    let usual = load::reviews();
    let fight = sidecar_fight(((WARM_UP_TURNS + ROUNDS * VIEWS.len()) * REVIEWS_IN_A_TURN).div_ceil(FIGHTS));
    let mut fights = fight.iter().flat_map(|step| (0..FIGHTS).map(|number| step.replace(NUMBER, &number.to_string())));

    on_load_core(|| {
        println!("2,000 usual writes a second, in the median turn:");
        while_viewed(&cluster, &webhook, &mut (0..).map(|number| load::nth(&usual, number)));
        steady::waits(&webhook.address, 16, fights.by_ref().take(WARM_UP_TURNS * REVIEWS_IN_A_TURN));
        let open = webhook.metric("churnguard_open_findings");
        println!("2,000 writes a second of {FIGHTS} fights, with {open} findings open:");
        while_viewed(&cluster, &webhook, &mut fights);
    });
    assert_eq!(webhook.metric("churnguard_unexamined"), 0.0);
}

/// One writer adds a sidecar and another strips it, which makes for large evidence.
fn sidecar_fight(writes: usize) -> Vec<String> {
    let (mut sim, bare) = (Sim::default(), workload("Deployment", &format!("web-{NUMBER}"), "web:1", Some(2)));
    let variables: Vec<_> = (0..12).map(|number| json!({"name": format!("PROXY_{number}"), "value": "on"})).collect();
    let mut injected = bare.clone();
    let containers = injected["spec"]["template"]["spec"]["containers"].as_array_mut().unwrap();
    containers.push(json!({"name": "proxy", "image": "proxy:1", "env": variables}));
    for turn in 0..writes {
        sim.put(&format!("side-{}-{NUMBER}", turn % 2), [&bare, &injected][turn % 2].clone());
    }
    sim.reviews.iter().map(ToString::to_string).collect()
}

fn while_viewed(cluster: &Cluster, webhook: &Webhook, reviews: &mut impl Iterator<Item = String>) {
    let view = |path: &str| {
        step_aside();
        std::thread::sleep(Duration::from_millis(200));
        let (base, started) = (if path == "/metrics" { &webhook.probes } else { &webhook.ui }, Instant::now());
        assert!(webhook.get(base, path).is_ok());
        started.elapsed().as_secs_f64() * 1e3
    };
    let mut turn = |path: Option<&'static str>| {
        // The control plane catches up in this pause.
        std::thread::sleep(Duration::from_millis(300));
        std::thread::scope(|scope| {
            cluster.frozen(|| {
                let viewer = path.map(|path| scope.spawn(move || view(path)));
                let waits = steady::waits(&webhook.address, 16, reviews.take(REVIEWS_IN_A_TURN));
                (waits, viewer.map(|viewer| viewer.join().unwrap()))
            })
        })
    };
    let rounds: Vec<_> = (0..ROUNDS).map(|_| VIEWS.map(&mut turn)).collect();
    for (column, path) in VIEWS.iter().enumerate() {
        let turns: Vec<_> = rounds.iter().map(|round| &round[column].0[..]).collect();
        print_turns(path.unwrap_or("unviewed"), &turns);
        if path.is_some() {
            println!(
                "{:18} it loads in {:.0} ms",
                "",
                quantile(rounds.iter().filter_map(|round| round[column].1), 0.5)
            );
        }
    }
    println!("  peak {:.0} MiB", webhook.process.memory("VmHWM"));
}

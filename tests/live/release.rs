//! The first release's routes, metrics and log keys still exist, and its stored findings live on.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::harness::{
    churnguard,
    cluster::Cluster,
    objects::FINDINGS,
    release::{self, assert_kept, assert_whole, keys},
    run, wait_until,
    webhook::Webhook,
};

/// The policy without its first two keys.
fn policy() -> String {
    release::text("policy.yaml").lines().skip(2).collect::<Vec<_>>().join("\n")
}

/// Each metric's name and type, and each series' name with the names of its labels.
fn metrics(exposition: &str) -> BTreeSet<String> {
    let shape = |line: &str| match line.split_once('{') {
        _ if line.starts_with("# TYPE") => line.to_owned(),
        Some((name, labels)) => {
            let labels = labels.split("\",").filter_map(|label| Some(label.split_once('=')?.0));
            format!("{name}{:?}", labels.collect::<Vec<_>>())
        }
        None => line.split(' ').next().unwrap().to_owned(),
    };
    exposition.lines().filter(|line| !line.starts_with("# HELP")).map(shape).collect()
}

fn log_keys(log: &str) -> BTreeSet<String> {
    let lines = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let about_findings = lines.filter(|line| line["finding"].is_string());
    about_findings.flat_map(|line| keys(&json!({line["message"].as_str().unwrap(): line}))).collect()
}

fn stored_findings() -> Vec<Value> {
    release::json("churnfindings.json").as_array().unwrap().clone()
}

fn cluster_with_stored_findings() -> Cluster {
    let cluster = Cluster::start();
    cluster.install_crd();
    stored_findings().iter().for_each(|object| _ = cluster.operator("churnguard").apply(object).ok());
    cluster
}

#[test]
fn routes_json_keys_metrics_and_log_keys_still_exist() {
    let cluster = Cluster::start();
    cluster.install_crd();
    let webhook = Webhook::registered(&cluster, &policy(), &[]);
    assert!(webhook.answers(release::recorded_reviews()).iter().all(|answer| answer["allowed"] == true));
    for (base, route) in [(&webhook.probes, "/healthz"), (&webhook.probes, "/readyz"), (&webhook.ui, "/")] {
        assert_eq!(webhook.get(base, route).code, 200, "{route}");
    }
    assert_kept("the API", &keys(&release::json("api-findings.json")), &keys(&webhook.report()));
    let exposition = webhook.get(&webhook.probes, "/metrics").text;
    assert_kept("the metrics", &metrics(&release::text("metrics.txt")), &metrics(&exposition));

    let findings = webhook.findings().len();
    wait_until("the ChurnFindings", || cluster.admin.list(FINDINGS).len() == findings);
    let stored = keys(&cluster.admin.list(FINDINGS).into());
    assert_kept("a ChurnFinding", &keys(&stored_findings().into()), &stored);
    assert_kept("the log", &log_keys(&release::text("log.jsonl")), &log_keys(&webhook.process.log()));
}

#[test]
fn stored_findings_of_every_pattern_open_whole() {
    let cluster = cluster_with_stored_findings();
    let read = |arguments: &[&str]| run(churnguard().args(arguments).arg("--kubeconfig").arg(&cluster.kubeconfig));
    let listed = read(&["findings", "-A", "-o", "json"]).json()["findings"].take();
    let mut patterns = BTreeSet::new();
    for object in stored_findings() {
        let (released, id) = (&object["status"]["finding"], object["metadata"]["name"].as_str().unwrap());
        assert_whole(id, released, listed.as_array().unwrap().iter().find(|finding| finding["id"] == id).unwrap());
        assert!(read(&["explain", id, "-A"]).success().starts_with(id));
        patterns.insert(released["pattern"].to_string());
    }
    let all = release::json("policy-schema.json")["$defs"]["Pattern"]["enum"].take();
    assert_eq!(patterns, all.as_array().unwrap().iter().map(Value::to_string).collect());
}

#[test]
fn a_new_leader_carries_each_stored_finding_on_under_its_id() {
    let cluster = cluster_with_stored_findings();
    let webhook = Webhook::registered(&cluster, &policy(), &[]);
    let stored: Vec<_> = stored_findings().iter().map(|object| object["status"]["finding"].clone()).collect();
    wait_until("the stored findings", || webhook.findings().len() == stored.len());
    let today = |released: &Value| webhook.findings().into_iter().find(|finding| finding["id"] == released["id"]);
    for released in &stored {
        assert_whole(&released["id"].to_string(), released, &today(released).unwrap());
    }

    webhook.answers(release::recorded_reviews());
    assert_eq!(webhook.findings().len(), stored.len());
    for released in stored.iter().filter(|released| released["pattern"] != "conflict") {
        let carried = today(released).unwrap();
        assert!(carried["count"].as_u64() > released["count"].as_u64(), "{carried}");
        assert_eq!((&carried["state"], &carried["openedAt"]), (&json!("open"), &released["openedAt"]));
    }
}

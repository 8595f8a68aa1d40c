//! `make soak`: healthy traffic from the real controllers, for 20 minutes or as many as the argument says.

#[path = "../harness/mod.rs"]
mod harness;

use std::time::Duration;

use harness::{
    Repeater,
    cluster::Cluster,
    kubelet,
    objects::{WORKLOAD_CONTROLLERS, configmap, object, path, workload},
    webhook::Webhook,
};
use serde_json::json;

fn main() {
    let minutes: usize = std::env::args().nth(1).map_or(20, |minutes| minutes.parse().expect("a number of minutes"));
    let mut cluster = Cluster::start();
    cluster.start_controllers(&format!("{WORKLOAD_CONTROLLERS},cronjob,job,garbagecollector"));
    cluster.install_crd();
    // A small history fills within minutes, so any growth after that is a leak.
    let (webhook, _kubelet) = (
        Webhook::registered(&cluster, "mode: enforce\naction: reject", &["--leader-elect", "--history-size=2Mi"]),
        kubelet::start(&cluster),
    );

    let [pipeline, agents, scaler, tests, checkpointer] =
        ["pipeline", "agents", "scaler", "tests", "checkpointer"].map(|name| cluster.operator(name));
    let scale = format!("{}/scale", path(&pipeline.apply(&workload("Deployment", "search", "search:1", Some(2))).ok()));
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "main", "image": "report:1"}]});
    pipeline
        .apply(&object(
            "batch/v1",
            "CronJob",
            "report",
            json!({"spec": {"schedule": "* * * * *", "jobTemplate": {"spec": {"template": {"spec": pod}}}}}),
        ))
        .ok();
    let writers = [
        Repeater::every(60_000, move |release| {
            pipeline.apply(&workload("Deployment", "web", &format!("web:{release}"), Some(8))).is_ok()
        }),
        Repeater::every(150_000, move |release| {
            agents.apply(&workload("DaemonSet", "agent", &format!("agent:{release}"), None)).is_ok()
        }),
        Repeater::every(30_000, move |step| {
            scaler.patch(&scale, &json!({"spec": {"replicas": ([5, 2, 7, 3][step % 4])}})).is_ok()
        }),
        Repeater::every(90_000, move |offset| checkpointer.apply(&configmap("checkpoint", offset)).is_ok()),
        Repeater::every(200, move |run| {
            let name = format!("fixture-{run}");
            (0..2).all(|value| tests.apply(&configmap(&name, value)).is_ok())
                && tests.delete(&path(&configmap(&name, 0))).is_ok()
        }),
    ];
    let sample = |minute| {
        std::thread::sleep(Duration::from_secs(60));
        let memory = webhook.process.memory("VmRSS");
        println!(
            "minute {minute:>2}: {memory:5.1} MiB, {} reviews, {} findings",
            webhook.metric("churnguard_reviews_total"),
            webhook.findings().len()
        );
        memory
    };
    let memory: Vec<f64> = (1..=minutes).map(sample).collect();

    let failed_writes = writers.into_iter().flat_map(Repeater::stop).filter(|is_ok| !is_ok).count();
    let growth = memory[minutes - 1] / memory[minutes / 2];
    println!(
        "{failed_writes} failed writes, {} failed webhook calls, memory ×{growth:.2} over the second half",
        cluster.failed_calls()
    );
    assert_eq!((failed_writes, webhook.findings()), (0, Vec::new()));
    assert!(growth < 1.1);
}

//! `scan` on a cluster with 200 kinds and 50,000 objects, beside kubectl listing the same objects.

use std::time::Instant;

use serde_json::{Value, json};

use crate::{
    harness::{
        churnguard,
        cluster::Cluster,
        objects::{configmap, definition, object},
        wait_until,
    },
    replay::{Finished, to_its_end},
};

const CUSTOM_KINDS: usize = 150;
const OBJECTS: usize = 50_000;
const FILLERS: usize = 4;

pub fn measure() {
    // No log at all. The API server would rotate even /dev/null, and so replace it with a file.
    let cluster = Cluster::with_flags(&["--audit-log-path="]);
    let kinds: Vec<_> = (0..CUSTOM_KINDS).map(|number| format!("Kind{number}item")).collect();
    kinds.iter().for_each(|kind| _ = cluster.admin.apply(&definition(kind, &[])).ok());
    let thing = |number: usize| {
        object(
            "example.com/v1",
            &kinds[number % CUSTOM_KINDS],
            &format!("thing{number}"),
            json!({"spec": {"text": "x".repeat(600)}}),
        )
    };
    (0..CUSTOM_KINDS).for_each(|number| wait_until("a definition", || cluster.admin.apply(&thing(number)).is_ok()));
    std::thread::scope(|scope| {
        for filler in 0..FILLERS {
            let (client, thing) = (&cluster.admin, &thing);
            scope.spawn(move || {
                (CUSTOM_KINDS + filler..OBJECTS)
                    .step_by(FILLERS)
                    .for_each(|number| _ = client.apply(&thing(number)).ok())
            });
        }
    });
    (0..20)
        .for_each(|turn| _ = cluster.operator(["blue", "green"][turn % 2]).apply(&configmap("flags", turn % 2)).ok());

    let Finished { log, peak, seconds: took, .. } = to_its_end(
        churnguard().args(["scan", "-A", "--for", "0s", "-o", "json", "--kubeconfig"]).arg(&cluster.kubeconfig),
    );
    let report: Value = serde_json::from_str(&log).unwrap();
    assert_eq!(report["findings"][0]["object"]["name"], "flags");

    let (started, plurals) =
        (Instant::now(), kinds.iter().map(|kind| format!("{}s", kind.to_lowercase())).collect::<Vec<_>>());
    cluster.kubectl(&["get", "-A", "-o", "name", &plurals.join(",")]).success();
    let (listing, coverage) = (started.elapsed().as_secs_f64(), &report["coverage"]);
    println!(
        "{} kinds, {OBJECTS} objects, {} changes in the past",
        coverage["kinds"].as_array().unwrap().len(),
        coverage["changes"]
    );
    println!("scan     {took:.1} s, {peak:.0} MiB at most, {} requests", coverage["requests"]);
    println!("kubectl  {listing:.1} s to list the objects; the scan takes {:.2} of that", took / listing);
}

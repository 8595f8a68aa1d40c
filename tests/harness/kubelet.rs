//! Stands in for the scheduler and the kubelets: binds pods, marks them ready and confirms their deletion.

use serde_json::{Value, json};

use super::{Repeater, cluster::Cluster, objects, wait_until};

const USER: &str = "system:node:worker-1";

pub fn start(cluster: &Cluster) -> Repeater<()> {
    for name in ["worker-1", "worker-2"] {
        cluster.admin.apply(&json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}})).ok();
    }
    cluster.grant("cluster-admin", "User", USER, None);
    let node = cluster.user(USER);
    wait_until("the node's rights", || node.get("/api/v1/pods").is_ok());
    Repeater::every(150, move |_| {
        for pod in node.list("/api/v1/pods") {
            let pod = objects::with(pod, json!({"apiVersion": "v1", "kind": "Pod"}));
            let (path, metadata) = (objects::path(&pod), &pod["metadata"]);
            if !metadata["deletionTimestamp"].is_null() {
                node.delete(&format!("{path}?gracePeriodSeconds=0"));
            } else if pod["spec"]["nodeName"].is_null() {
                let wanted = pod.pointer("/spec/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution/nodeSelectorTerms/0/matchFields/0/values/0");
                let target = json!({"kind": "Node", "name": wanted.and_then(Value::as_str).unwrap_or("worker-1")});
                node.create(
                    &format!("{path}/binding"),
                    &json!({"metadata": {"name": metadata["name"]}, "target": target}),
                );
            } else if pod["status"]["phase"] == "Pending" {
                let status = match pod["spec"]["restartPolicy"].as_str() {
                    Some("Always") => json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}),
                    _ => json!({"phase": "Succeeded"}),
                };
                node.patch(&format!("{path}/status"), &json!({"status": status}));
            }
        }
    })
}

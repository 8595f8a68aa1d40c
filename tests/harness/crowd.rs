//! A large, healthy cluster's reviews, with 35 slow loops hidden among them.

use std::io::Write;

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    objects::{configmap, in_namespace, object, with, workload},
    sim::{Sim, built_in},
};

const RESYNC_SECONDS: usize = 600;
const HEARTBEAT_SECONDS: usize = 300;
const DAY_SECONDS: usize = 86_400;
const ACCOUNTS: usize = 100;
const COPIES: usize = 5;
/// Each pattern, and the minutes between its writes.
const LOOPS: [(&str, usize); 7] =
    [("noop", 3), ("timestamp", 4), ("flap", 5), ("recreate", 6), ("turnover", 10), ("reorder", 15), ("fight", 16)];
pub const HIDDEN: usize = LOOPS.len() * COPIES;

#[derive(Clone, Copy)]
pub struct Crowd {
    /// Each is resynced every ten minutes.
    pub objects: usize,
    /// Each is replaced once a day.
    pub pods: usize,
    pub nodes: usize,
    pub hours: usize,
}

/// A review with gaps, written `@NAME@`. Filling them in is far quicker than a `Sim`.
struct Template(Vec<String>);

impl Template {
    fn of(mut review: Value) -> Self {
        if review["request"]["object"] != review["request"]["oldObject"] {
            for side in ["object", "oldObject"] {
                let version = review.pointer_mut(&format!("/request/{side}/metadata/resourceVersion"));
                version.into_iter().for_each(|version| *version = "@serial@".into());
            }
        }
        let review = with(review, json!({"requestReceivedTimestamp": "@now@", "request": {"uid": "crowd-@serial@"}}));
        Self(review.to_string().replace("\"uid-", "\"@number@-").split('@').map(String::from).collect())
    }

    fn write(&self, out: &mut impl Write, [now, before]: [&str; 2], serial: u64, number: usize) {
        for (position, part) in self.0.iter().enumerate() {
            match part.as_str() {
                _ if position % 2 == 0 => out.write_all(part.as_bytes()),
                "now" => out.write_all(now.as_bytes()),
                "before" => out.write_all(before.as_bytes()),
                "serial" => write!(out, "{serial}"),
                "account" => write!(out, "{}", number % ACCOUNTS),
                "team" => write!(out, "{}", number / 10 % 997),
                "set" => write!(out, "{}", number / 10),
                _ => write!(out, "{number}"),
            }
            .unwrap();
        }
        out.write_all(b"\n").unwrap();
    }
}

fn templates(play: impl FnOnce(&mut Sim)) -> Vec<Template> {
    let mut sim = Sim::default();
    play(&mut sim);
    // The first review only sets the scene. An `@` in a writer's name would stand for a person.
    let opened = |review: Value| serde_json::from_str(&review.to_string().replace('%', "@")).unwrap();
    sim.reviews.into_iter().skip(1).map(opened).map(Template::of).collect()
}

fn in_team(object: Value) -> Value {
    in_namespace(object, Some("team-%team%"))
}

/// One account in five stamps the time of its resync, and the others write the object as it is.
fn resyncs() -> [Vec<Template>; 2] {
    [["%before%", "%now%"], ["never", "never"]].map(|stamps| {
        templates(|sim| {
            for stamp in stamps {
                let metadata = json!({"metadata": {"annotations": {"example.com/synced": stamp}}});
                sim.put("syncer-%account%", with(in_team(configmap("settings-%number%", "on")), metadata));
            }
        })
    })
}

fn heartbeat() -> Vec<Template> {
    templates(|sim| {
        for time in ["%before%", "%now%"] {
            let status =
                json!({"status": {"conditions": [{"type": "Ready", "status": "True", "lastHeartbeatTime": time}]}});
            sim.put_status(
                "system:node:node-%number%/kubelet",
                in_namespace(object("v1", "Node", "node-%number%", status), None),
            );
        }
    })
}

fn pod_replacement() -> Vec<Template> {
    templates(|sim| {
        let set = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "app-%set%", "uid": "set-%set%", "controller": true});
        let content = json!({"metadata": {"ownerReferences": [set]}, "spec": {"containers": [{"name": "main", "image": "app:1"}]}});
        let [old, new] =
            ["old", "new"].map(|age| in_team(object("v1", "Pod", &format!("app-{age}-%number%"), content.clone())));
        let controller = built_in("replicaset-controller");
        [&old, &new].into_iter().for_each(|pod| _ = sim.put(&controller, pod.clone()));
        for (phase, is_ready) in [("Pending", "False"), ("Running", "False"), ("Running", "True")] {
            let status = json!({"status": {"phase": phase, "conditions": [{"type": "Ready", "status": is_ready}]}});
            sim.put_status("system:node:node-%team%/kubelet", with(new.clone(), status));
        }
        sim.delete(&controller, &old);
    })
}

/// `state` is what the loop's last turn left.
fn turn_of_loop(sim: &mut Sim, pattern: &str, name: &str, turn: usize, state: &mut Value) {
    let own = |object: Value| in_namespace(object, Some(name));
    let widget = |spec: Value| own(object("example.com/v1", "Widget", name, json!({"spec": spec})));
    match pattern {
        "noop" => _ = sim.put(name, own(configmap(name, 0))),
        "timestamp" => _ = sim.put(name, widget(json!({"checked": sim.now()}))),
        "flap" => _ = sim.put(name, widget(json!({"tier": (["gold", "silver"][turn % 2])}))),
        "reorder" => _ = sim.put(name, widget(json!({"zones": ([["a", "b"], ["b", "a"]][turn % 2])}))),
        "fight" => _ = sim.put(&format!("{name}-{}", turn % 2), own(configmap(name, turn % 2))),
        "recreate" => {
            if turn > 0 {
                sim.delete(&format!("{name}-pruner"), state);
            }
            *state = sim.put(name, own(configmap(name, 0)));
        }
        _ => {
            if turn == 0 {
                state["owner"] = sim.put("deployer", own(workload("ReplicaSet", name, "app:1", Some(1))));
            } else {
                sim.delete(name, &state["pod"]);
            }
            let pod =
                super::sim::owned(own(object("v1", "Pod", &format!("{name}-{turn}"), json!({}))), &state["owner"]);
            state["pod"] = sim.put(&built_in("replicaset-controller"), pod);
        }
    }
}

impl Crowd {
    /// Writes the reviews in time order, and gives their number.
    pub fn write(self, out: &mut impl Write) -> u64 {
        let (resyncs, heartbeat, replacement) = (resyncs(), heartbeat(), pod_replacement());
        let (mut sim, mut states, mut count) = (Sim::default(), vec![Value::Null; HIDDEN], 0);
        for second in 0..self.hours * 3600 {
            sim.seconds = second as f64;
            let time = |ago: usize| Timestamp::from_second(sim.unix_time() - ago as i64).unwrap().to_string();
            let (now, resynced, beat) = (time(0), time(RESYNC_SECONDS), time(HEARTBEAT_SECONDS));
            let mut write = |templates: &[Template], before: &str, number: usize| {
                for template in templates {
                    count += 1;
                    template.write(out, [&now, before], count, number);
                }
            };
            let due =
                |total: usize, period: usize| second % period * total / period..(second % period + 1) * total / period;
            due(self.objects, RESYNC_SECONDS)
                .for_each(|number| write(&resyncs[(number % 5).min(1)], &resynced, number));
            due(self.nodes, HEARTBEAT_SECONDS).for_each(|number| write(&heartbeat, &beat, number));
            due(self.pods, DAY_SECONDS).for_each(|number| write(&replacement, &now, number));

            for (position, state) in states.iter_mut().enumerate() {
                let ((pattern, minutes), start) = (LOOPS[position / COPIES], position * 5);
                if let Some(since) = second.checked_sub(start).filter(|since| since % (minutes * 60) == 0) {
                    turn_of_loop(
                        &mut sim,
                        pattern,
                        &format!("hidden-{pattern}-{position}"),
                        since / (minutes * 60),
                        state,
                    );
                }
            }
            for review in sim.take() {
                count += 1;
                writeln!(out, "{review}").unwrap();
            }
        }
        count
    }
}

/// How many hidden loops a report names by their pattern, and its other findings above `low`.
pub fn score(report: &Value) -> (usize, Vec<&Value>) {
    let is_hidden = |finding: &&Value| {
        let name = format!("hidden-{}-", finding["pattern"].as_str().unwrap());
        finding["object"]["name"].as_str().is_some_and(|own| own.starts_with(&name))
    };
    let (found, others): (Vec<_>, Vec<_>) = report["findings"].as_array().unwrap().iter().partition(is_hidden);
    (found.len(), others.into_iter().filter(|finding| finding["severity"] != "low").collect())
}

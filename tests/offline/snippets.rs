//! The rules that `explain` offers, pasted as they are printed.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::{
    assert_contains,
    harness::{
        cases::in_parallel,
        churnguard,
        objects::{configmap, in_namespace, object, policy},
        process::file,
        project, run,
        sim::{Sim, lines},
    },
    policy::replay_under,
    recording, replay,
};

/// The policy of a default install.
fn shipped() -> String {
    let manifests = std::fs::read_to_string(project("manifests/install.yaml")).unwrap();
    let manifests: Vec<Value> = serde_saphyr::from_multiple(&manifests).unwrap();
    manifests.iter().find_map(|manifest| manifest["data"]["policy.yaml"].as_str()).unwrap().into()
}

/// The rule that ignores the finding, and the one that throttles it, which may be empty.
pub fn snippets(report: &Value, id: &Value) -> [String; 2] {
    let saved = file("report.json", report.to_string());
    let text = run(churnguard().args(["explain", id.as_str().unwrap(), "--from"]).arg(saved)).success();
    ["To ignore this loop", "To throttle it"].map(|heading| {
        let lines = text.split(heading).nth(1).unwrap_or_default().lines().skip(1);
        lines.take_while(|line| !line.is_empty()).map(|line| format!("{line}\n")).collect()
    })
}

fn ids(report: &Value, is_wanted: impl Fn(&Value) -> bool) -> Vec<String> {
    let wanted = report["findings"].as_array().unwrap().iter().filter(|finding| is_wanted(finding));
    let mut ids: Vec<_> = wanted.map(|finding| finding["id"].to_string()).collect();
    ids.sort();
    ids
}

/// A key that the rule could not show is written in, as its comment asks.
fn fault(path: &Path) -> Option<String> {
    let report = replay(path);
    let id = &report["findings"][0]["id"];
    // The cases' own test lists the loops that are missed.
    id.as_str()?;
    let [mut ignore, mut throttle] = snippets(&report, id);
    if ignore.contains("Write it in") {
        let fields = replay_under(&policy("showValues: all"), path)["findings"][0]["fields"].take();
        let wanted = if ignore.contains("for each key") { usize::MAX } else { 1 };
        let keys = fields.as_array().unwrap().iter().take(wanted);
        let keys: Vec<_> = keys.filter_map(|field| field["path"].as_str()?.split(['[', ']']).nth(1)).collect();
        let filled = |line: &str| {
            let Some(hidden) = line.split('\'').find(|path| path.contains("KEY")) else { return format!("{line}\n") };
            let paths = keys.iter().map(|key| key.trim_matches('"'));
            let paths: Vec<_> = paths.map(|key| hidden.replace("KEY=VALUE", key).replace("KEY", key)).collect();
            line.replace(hidden, &paths.join(if line.contains("fields: [") { "', '" } else { "'\n        - '" })) + "\n"
        };
        [ignore, throttle] = [ignore, throttle].map(|rule| rule.lines().map(filled).collect());
    }
    let check = run(churnguard().args(["policy", "check"]).arg(file("policy.yaml", shipped() + &throttle + &ignore)));
    if !check.stdout.contains("is valid: mode audit") {
        return Some(check.stderr);
    }
    let (left, others) = (
        ids(&replay_under(&(shipped() + &ignore), path), |_| true),
        ids(&report, |finding| finding["id"] != *id && finding["causedBy"] != *id),
    );
    if left != others {
        return Some(format!("ignoring leaves {left:?} and not {others:?}:\n{ignore}"));
    }
    let would_refuse = |finding: &Value| finding["wouldReject"].as_u64() > Some(0);
    let is_idle = !throttle.is_empty() && ids(&replay_under(&(shipped() + &throttle), path), would_refuse).is_empty();
    is_idle.then(|| format!("throttling refuses nothing:\n{throttle}"))
}

#[test]
fn both_do_what_they_say_for_every_recorded_loop() {
    let labels = std::fs::read_to_string(project("tests/fixtures/cases/expected.json")).unwrap();
    let labels: serde_json::Map<String, Value> = serde_json::from_str(&labels).unwrap();
    let loops: Vec<_> = labels.iter().filter(|(_, label)| !label["pattern"].is_null()).map(|(case, _)| case).collect();
    let path = |case: &str| {
        let has = |name: &String| {
            ["gz", "zst"].iter().any(|ending| project(&format!("tests/fixtures/cases/{name}.{ending}")).exists())
        };
        let name = ["reviews.jsonl", "audit.log"].map(|form| format!("{case}.{form}")).into_iter().find(has).unwrap();
        file(&name, recording(&name))
    };
    let faults = in_parallel(&loops, |case| Some(format!("{case}: {}", fault(&path(case))?)));
    let faults: Vec<_> = faults.into_iter().flatten().collect();
    assert!(loops.len() > 30 && faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn ignoring_one_loop_leaves_its_neighbours_and_ends_at_its_time() {
    let mut sim = Sim::default();
    for turn in 0..24 {
        sim.wait(1.0);
        sim.put(["a", "b"][turn % 2], configmap("ours", turn % 2));
        sim.put(["c", "d"][turn % 2], configmap("theirs", turn % 2));
    }
    let path = file("reviews.jsonl", lines(&sim.reviews));
    let report = replay(&path);
    let ours = report["findings"].as_array().unwrap().iter().find(|finding| finding["object"]["name"] == "ours");
    let [ignore, _] = snippets(&report, &ours.unwrap()["id"]);
    let names = |policy: &str| {
        let findings = replay_under(policy, &path)["findings"].take();
        findings.as_array().unwrap().iter().map(|finding| finding["object"]["name"].clone()).collect::<Vec<_>>()
    };
    assert_eq!(names(&(shipped() + &ignore.replace("# until", "until"))), [json!("theirs")]);

    let expired = shipped() + &ignore + "    until: 2020-01-01\n";
    assert_eq!(names(&expired).len(), 2);
    assert_contains!(
        run(churnguard().args(["policy", "check"]).arg(file("policy.yaml", expired))).stderr,
        "no longer applies"
    );

    let hinted = replay_under(&policy("rules: [{match: {names: [ours]}, hint: Ask the shop team.}]"), &path);
    assert_eq!(ids(&hinted, |finding| finding["hint"].as_str().unwrap().starts_with("Ask the shop team.")).len(), 1);
}

/// Two writers set each of these objects in turn.
fn fights(writers: [&str; 2], objects: &[&dyn Fn(usize) -> Value]) -> PathBuf {
    let mut sim = Sim::default();
    for turn in 0..24 {
        sim.wait(1.0);
        objects.iter().for_each(|object| _ = sim.put(writers[turn % 2], object(turn % 2)));
    }
    file("reviews.jsonl", lines(&sim.reviews))
}

fn first_snippets(path: &Path) -> [String; 2] {
    let report = replay(path);
    snippets(&report, &report["findings"][0]["id"])
}

#[test]
fn a_rule_reaches_no_other_namespace_object_key_or_writer() {
    let at = |namespace, name| move |value| in_namespace(configmap(name, value), Some(namespace));
    let item = |key| {
        move |value| object("example.com/v1", "Pool", "a", json!({"spec": {"users": [{"name": key, "size": value}]}}))
    };
    let ours = fights(["a", "b"], &[&at("shop", "x"), &at("shop", "y"), &at("bank", "x"), &at("bank", "y")]);
    for (ours, theirs) in [
        (&ours, fights(["a", "b"], &[&at("other", "x")])),
        (&ours, fights(["a", "b"], &[&at("shop", "z"), &at("bank", "z")])),
        (&fights(["a", "b"], &[&at("shop", "x")]), fights(["c", "d"], &[&at("shop", "x")])),
        (&fights(["a", "b"], &[&at("shop", "x*")]), fights(["a", "b"], &[&at("shop", "xyz")])),
        (&fights(["a", "b"], &[&item("postgres://app:hunter2@db")]), fights(["a", "b"], &[&item("guest")])),
    ] {
        let [ignore, throttle] = first_snippets(ours);
        let all = ids(&replay(&theirs), |_| true);
        assert!(!all.is_empty() && !throttle.is_empty());
        assert_eq!(ids(&replay_under(&(shipped() + &ignore), &theirs), |_| true), all, "{ignore}");
        let throttled = replay_under(&(shipped() + &throttle), &theirs);
        assert_eq!(ids(&throttled, |finding| finding["wouldReject"] == 0), all, "{throttle}");
    }
    assert_eq!(fault(&ours), None);
}

#[test]
fn a_rule_to_throttle_names_no_protected_writer() {
    let objects: [&dyn Fn(usize) -> Value; 2] = [&|value| configmap("x", value), &|value| configmap("y", value)];
    for protected in ["argocd-application-controller", "ci/helm", "system:serviceaccount:kube-system:addons"] {
        let [_, throttle] = first_snippets(&fights([protected, "tuner"], &objects));
        let rule = serde_saphyr::from_str::<Value>(&throttle).unwrap()[0].take();
        assert_eq!(rule["match"]["users"], json!(["system:serviceaccount:operators:tuner"]), "{protected}");
        assert_eq!(first_snippets(&fights([protected, "kustomize-controller"], &objects))[1], "");
    }
}

#[test]
fn a_rule_for_a_writer_s_cluster_scoped_objects_reaches_into_no_namespace() {
    let resyncs = |namespace| {
        let mut sim = Sim::default();
        for turn in 0..6000 {
            sim.wait(0.02);
            let pool = object("example.com/v1", "Pool", &format!("pool-{}", turn % 500), json!({}));
            sim.put("resyncer", in_namespace(pool, namespace));
        }
        file("reviews.jsonl", lines(&sim.reviews))
    };
    let (ours, theirs) = (resyncs(None), resyncs(Some("shop")));
    let policy = shipped() + &first_snippets(&ours)[0];
    let per_writer = |path| ids(&replay_under(&policy, path), |finding| finding["perWriter"] == true).len();
    assert_eq!((per_writer(&ours), per_writer(&theirs)), (0, 1), "{policy}");
}

//! One loop is the same to every tool: by its id, in a baseline, and to the rules that are printed for it.

use std::path::{Path, PathBuf};

use churnguard::scoring::Policy;
use serde_json::{Value, json};

use crate::{
    assert_contains,
    harness::{
        Run,
        cases::{in_parallel, recorded},
        churnguard,
        objects::{configmap, definition, policy, workload},
        process::file,
        run,
        sim::{Sim, lines},
    },
    replay,
    snippets::snippets,
};

fn fights(names: &[&str]) -> PathBuf {
    let mut sim = Sim::default();
    for (name, turn) in names.iter().flat_map(|name| (0..20).map(move |turn| (name, turn))) {
        sim.put(&format!("{name}-{}", turn % 2), configmap(name, turn % 2));
    }
    file("reviews.jsonl", lines(&sim.reviews))
}

fn gate(recording: &Path, baseline: &Path, format: &str) -> Run {
    run(churnguard().args(["replay", "--fail-on-findings", "-o", format, "--baseline"]).args([baseline, recording]))
}

#[test]
fn a_loop_has_one_id_in_its_reviews_and_in_its_audit_log() {
    let (reviews, audits, policy) = (recorded("reviews"), recorded("audit"), Policy::built_in());
    let pairs = reviews.iter().filter(|case| case.is_loop() && case.label.get("objects").is_none());
    let pairs: Vec<_> =
        pairs.filter_map(|case| Some([case, audits.iter().find(|it| it.origin == case.origin)?])).collect();
    let ids = in_parallel(&pairs, |pair| {
        pair.map(|case| {
            let loaded = case.load(1.0);
            loaded.causes(&loaded.findings(&policy))[0]["id"].clone()
        })
    });
    assert!(ids.len() > 40);
    assert_eq!(ids.iter().filter(|[one, other]| one != other).collect::<Vec<_>>(), [] as [&[Value; 2]; 0]);
}

#[test]
fn beside_a_baseline_only_new_or_worse_findings_fail() {
    let mut earlier = replay(&fights(&["old", "fixed"]));
    let baseline = file("baseline.json", earlier.to_string());
    let standings = |recording: &Path, baseline: &Path| {
        let Run { code, stdout, .. } = gate(recording, baseline, "json");
        let findings = serde_json::from_str::<Value>(&stdout).unwrap()["findings"].take();
        (
            code,
            findings
                .as_array()
                .unwrap()
                .iter()
                .map(|it| json!([it["object"]["name"], it["baseline"]]))
                .collect::<Value>(),
        )
    };
    assert_eq!(standings(&fights(&["old"]), &baseline), (0, json!([["old", "known"], ["fixed", "gone"]])));
    let more = fights(&["old", "fresh"]);
    assert_eq!(standings(&more, &baseline), (1, json!([["fresh", "new"], ["old", "known"], ["fixed", "gone"]])));
    assert_contains!(gate(&more, &baseline, "junit").stdout, r#"tests="3" failures="1""#);

    // What was gone is not known.
    let next = file("baseline.json", gate(&fights(&["old"]), &baseline, "json").stdout);
    assert_eq!(standings(&fights(&["old", "fixed"]), &next), (1, json!([["fixed", "new"], ["old", "known"]])));
    earlier["findings"].as_array_mut().unwrap().iter_mut().for_each(|finding| finding["severity"] = "low".into());
    assert_eq!(standings(&fights(&["old"]), &file("low.json", earlier.to_string())).1[0], json!(["old", "worse"]));

    let refused = gate(&more, &more, "json");
    assert_eq!(refused.code, 2);
    assert_contains!(refused.stderr, "is no report");
}

#[test]
fn a_rule_that_matches_nothing_or_is_hidden_is_named() {
    let recording = fights(&["flags"]);
    let rules = "rules:\n- {name: typo, match: {names: [flag]}, action: log}\n- {name: used, match: {fields: [data.value]}, ignoreFields: [data.value]}";
    let rules = file("policy.yaml", policy(rules));
    let warnings = run(churnguard().args(["replay", "--policy"]).args([&rules, &recording])).stderr;
    assert_eq!(warnings, "warning: the rule `typo` matched no write\n");

    let report = replay(&recording);
    let [ignore, throttle] = snippets(&report, &report["findings"][0]["id"]);
    let check = |rules: String| run(churnguard().args(["policy", "check"]).arg(file("p.yaml", policy(&rules)))).stderr;
    assert_contains!(check(format!("rules:\n{throttle}{ignore}")), "`throttle-fight-flags-", "move this rule above it");
    let explain = run(churnguard().args(["explain", "cm/flags", "--policy"]).arg(&rules).arg("--from").arg(&recording));
    assert_contains!(explain.stderr, "no finding is named");
}

#[test]
fn no_printed_rule_lifts_an_applier_s_protection() {
    for applier in [
        "argocd-application-controller",
        "ci/helm",
        "ci/kubectl-client-side-apply",
        "arn:aws:iam::1:role-cd/argocd-controller",
    ] {
        let mut sim = Sim::default();
        for turn in 0..30 {
            sim.put([applier, "tuner"][turn % 2], workload("Deployment", "api", "api:1", Some(turn as u32 % 2 + 1)));
        }
        let report = replay(&file("reviews.jsonl", lines(&sim.reviews)));
        let [_, throttle] = snippets(&report, &report["findings"][0]["id"]);
        let rules: Value = serde_saphyr::from_str(&throttle).unwrap();
        assert_eq!(rules[0]["match"]["users"], json!(["system:serviceaccount:operators:tuner"]), "{throttle}");
    }
}

#[test]
fn a_mistyped_namespace_is_no_pass_though_the_log_has_a_definition() {
    let mut sim = Sim::default();
    sim.put("installer", definition("Widget", &[]));
    sim.put("operator", configmap("settings", 1));
    let log = file("reviews.jsonl", lines(&sim.reviews));
    let judged = |name: &str| run(churnguard().args(["replay", "--fail-on-findings", "-n", name]).arg(&log));
    assert_eq!(["shop", "shpo"].map(|name| judged(name).code), [0, 2]);
    assert_contains!(judged("shpo").stderr, "check the name of namespace shpo");
}

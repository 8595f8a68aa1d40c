//! Who is refused and who never is, on simulated reviews.

use serde_json::{Value, json};

use crate::{
    assert_contains,
    harness::{
        objects::{configmap, in_namespace, object, with, workload},
        sim::{Sim, built_in},
        trial::Trial,
        webhook::Webhook,
    },
    simulated_fight,
};

const REJECT: &str = "mode: enforce\naction: reject";
const HPA: &str = "system:serviceaccount:kube-system:horizontal-pod-autoscaler";

impl Trial {
    /// The writers set `base` to their own values in turn. Gives those that were ever refused.
    fn losers<'a>(&mut self, base: &Value, writers: &[&'a str]) -> Vec<&'a str> {
        let turns = (0..40).map(|turn| turn % writers.len());
        let mut losers: Vec<_> = turns
            .filter(|side| !self.put(writers[*side], with(base.clone(), json!({"data": {"value": side}}))))
            .map(|side| writers[side])
            .collect();
        losers.sort_unstable();
        losers.dedup();
        losers
    }
}

#[test]
fn one_side_of_a_fight_loses_and_the_policy_can_say_which() {
    let hpa = built_in("horizontal-pod-autoscaler");
    let rule = |rule: &str| format!("mode: enforce\nrules: [{{action: reject, {rule}}}]");
    let cases: [(String, &[&str], &[&str]); 9] = [
        (REJECT.into(), &["a", "b"], &["a"]),
        (rule("winner: {users: ['*:a']}"), &["a", "b"], &["b"]),
        (format!("{REJECT}\nprotectedWriters: {{groups: [a-group]}}"), &["a", "b"], &["b"]),
        (REJECT.into(), &[&hpa, "b"], &["b"]),
        (rule(&format!("match: {{users: ['{HPA}', '*:b']}}, winner: {{users: ['*:b']}}")), &[&hpa, "b"], &[&hpa]),
        (REJECT.into(), &["a", "dev@example.com"], &[]),
        (rule("match: {users: [ci@example.com]}"), &["ci@example.com", "b"], &["ci@example.com"]),
        (rule("dryRun: true"), &["a", "b"], &[]),
        (rule("winner: {users: ['*:c']}"), &["a", "b", "c"], &["a", "b"]),
    ];
    for (policy, writers, losers) in &cases {
        assert_eq!(Trial::under(policy).losers(&configmap("flags", 0), writers), *losers, "{policy} with {writers:?}");
    }
}

#[test]
fn two_rules_that_each_crown_the_other_side_still_refuse_only_one() {
    let rule = |loser, winner| {
        format!("{{match: {{users: ['*:{loser}']}}, action: reject, winner: {{users: ['*:{winner}']}}}}")
    };
    let mut trial = Trial::under(&format!("mode: enforce\nrules: [{}, {}]", rule("a", "b"), rule("b", "a")));
    assert_eq!(trial.losers(&configmap("flags", 0), &["a", "b"]), ["a"]);
    assert!(trial.put("a", configmap("flags", 7)) && trial.put("b", configmap("flags", 1)));
}

#[test]
fn some_objects_are_never_refused() {
    let mut trial = Trial::under(&format!("{REJECT}\nbuiltinRules: false"));
    let doomed = in_namespace(object("v1", "Namespace", "doomed", json!({})), None);
    trial.put("a", doomed.clone());
    trial.write(|sim| sim.delete("a", &doomed));
    let dying = with(configmap("dying", 0), json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}}));
    let elsewhere =
        ["kube-system", "churnguard", "doomed"].map(|namespace| in_namespace(configmap("flags", 0), Some(namespace)));
    for base in elsewhere.iter().chain([&dying, &object("coordination.k8s.io/v1", "Lease", "lock", json!({}))]) {
        assert_eq!(trial.losers(base, &["a", "b"]), [] as [&str; 0], "{base}");
    }
    assert_eq!(trial.losers(&configmap("own", 0), &["system:serviceaccount:churnguard:churnguard"]), [] as [&str; 0]);
    assert_eq!(trial.losers(&configmap("control", 0), &["a", "b"]), ["a"]);
}

#[test]
fn only_the_looping_write_is_refused_and_a_recreated_object_starts_clean() {
    let mut trial = Trial::under(REJECT);
    trial.losers(&configmap("flags", 0), &["a", "b"]);
    let undo = |extra: Value| with(configmap("flags", 0), json!({"data": {"value": 0, "extra": extra}}));
    assert!(!trial.put("a", undo(Value::Null)));
    assert!(trial.put("a", undo("news".into())), "an undo that comes with a new change");
    trial.write(|sim| sim.delete("dev@example.com", &configmap("flags", 0)));
    assert!(
        [("a", 0), ("b", 1), ("a", 0), ("b", 1)]
            .into_iter()
            .all(|(who, value)| trial.put(who, configmap("flags", value)))
    );
}

#[test]
fn each_pattern_refuses_the_write_that_the_manual_says() {
    type Step = fn(&mut Sim, usize);
    // A write for each number, and which of the first eight pass under a budget of 3.
    let cases: [(&str, Step, &str); 9] = [
        ("budgets: {noop: 3/1h}", |sim, _| _ = sim.put("a", configmap("x", 0)), "++++----"),
        ("budgets: {noop: 3/1h}", |sim, _| sim.attempt("a", configmap("x", 0)), "++++++++"),
        (
            "budgets: {timestamp: 3/1h}",
            |sim, number| _ = sim.put("a", configmap("x", sim.now().replace('Z', &format!(".{number}Z")))),
            "++++----",
        ),
        (
            "budgets: {reorder: 3/1h}",
            |sim, number| {
                _ = sim
                    .put("a", with(configmap("x", 0), json!({"list": if number % 2 == 0 { [1, 2] } else { [2, 1] }})))
            },
            "++++-+-+",
        ),
        ("budgets: {flap: 3/1h}", |sim, number| _ = sim.put("a", configmap("x", number % 2)), "+++++-+-"),
        ("budgets: {rewrite: 3/1h}", |sim, number| _ = sim.put("a", configmap("x", number)), "++++----"),
        (
            "writerBudgets: {writes: 3/1h}",
            |sim, number| _ = sim.put("a", configmap(&format!("x{number}"), 0)),
            "+++-----",
        ),
        (
            "writerBudgets: {writes: 3/1h}",
            |sim, number| _ = sim.put("a", in_namespace(configmap("x", 0), Some(&format!("team-{number}")))),
            "++++++++",
        ),
        (
            "budgets: {recreate: 3/1h}",
            |sim, number| {
                (number > 0).then(|| sim.delete("a", &configmap("x", 0)));
                sim.put("a", configmap("x", 0));
            },
            "++++----",
        ),
    ];
    for (budget, step, expected) in cases {
        let mut trial = Trial::under(&format!("mode: enforce\nrules: [{{action: reject, {budget}}}]"));
        let pass = |number| if trial.write(|sim| step(sim, number)) { '+' } else { '-' };
        assert_eq!((0..8).map(pass).collect::<String>(), expected, "{budget}");
    }
}

#[test]
fn a_runaway_s_creations_are_refused_and_turnover_never_is() {
    let mut trial = Trial::under("mode: enforce\nrules: [{action: reject, budgets: {runaway: 3/1h, turnover: 1/1h}}]");
    let owner = trial.sim.put("gitops", workload("ReplicaSet", "web", "web:1", Some(1)));
    let cycle = |sim: &mut Sim| {
        let pod = sim.spawn("a", &owner, "v1", "Pod");
        sim.delete("b", &pod);
    };
    assert!((0..6).all(|_| trial.write(cycle)));
    assert_eq!(trial.webhook.findings()[0]["pattern"], "turnover");
    assert_eq!((0..20).filter(|_| trial.write(|sim| _ = sim.spawn("a", &owner, "v1", "Pod"))).count(), 12 + 3);
}

#[test]
fn rules_match_labels_even_through_scale_and_ignored_fields_count_for_nothing() {
    let mut trial =
        Trial::under("mode: enforce\nrules: [{match: {labels: {tier: gold}}, action: reject, ignoreFields: [data.*]}]");
    let labelled =
        |name| with(workload("Deployment", name, "a:1", Some(1)), json!({"metadata": {"labels": {"tier": name}}}));
    for (name, is_refused) in [("gold", true), ("silver", false)] {
        let scaled = (0..12).map(|_| {
            trial.put(&built_in("keeper"), labelled(name))
                && trial.write(|sim| sim.scale("scaler", &labelled(name), "/spec/replicas", 5))
        });
        assert_eq!(scaled.collect::<Vec<_>>().contains(&false), is_refused, "{name}");
    }
    assert_eq!(
        trial.losers(&with(configmap("x", 0), json!({"metadata": {"labels": {"tier": "gold"}}})), &["a", "b"]),
        [] as [&str; 0]
    );
    assert_eq!(
        trial.webhook.findings().iter().map(|finding| &finding["object"]["kind"]).collect::<Vec<_>>(),
        ["Deployment"]
    );
}

#[test]
fn a_refusal_is_a_429_that_says_why_and_kube_reads_it() {
    let webhook = Webhook::standalone(
        "mode: enforce\nrules: [{name: calm, action: reject, retryAfter: 1500ms, budgets: {fight: 2/1h}}]",
        &[],
    );
    let reviews = simulated_fight("flags", 5);
    webhook.answers(reviews[..4].to_vec());
    let review: kube::core::admission::AdmissionReview<kube::api::DynamicObject> =
        serde_json::from_str(&webhook.post(reviews[4].to_string()).text).unwrap();
    let response = review.response.unwrap();
    assert_eq!((response.allowed, response.result.code, &*response.result.reason), (false, 429, "TooManyRequests"));
    assert_eq!(
        (json!(response.uid), response.result.details.unwrap().retry_after_seconds),
        (reviews[4]["request"]["uid"].clone(), 2)
    );
    assert_contains!(response.result.message, "fight on data.value", "operators:b", "2/1h", "rule calm");
}

#[test]
fn the_breaker_stops_all_refusals_until_the_policy_changes() {
    let policy = format!("{REJECT}\nbreaker: {{users: 2, per: 1h}}");
    let mut trial = Trial::under(&policy);
    let is_throttled = |trial: &mut Trial, user: &str| {
        (0..30).filter(|number| !trial.put(user, configmap(user, number % 2))).count() > 0
    };
    assert_eq!(["a", "b", "c", "a"].map(|user| is_throttled(&mut trial, user)), [true, true, false, false]);
    assert_eq!(
        (trial.webhook.metric("churnguard_breaker_tripped"), &trial.webhook.report()["status"]["mode"]),
        (1.0, &json!("audit"))
    );
    std::fs::write(&trial.policy_file, crate::harness::objects::policy(&policy.replace("users: 2", "users: 9")))
        .unwrap();
    crate::harness::wait_until("the new policy", || {
        trial.wait(1.0);
        trial.webhook.metric("churnguard_breaker_tripped") == 0.0
    });
    assert!(is_throttled(&mut trial, "c"));
}

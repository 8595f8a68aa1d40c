//! No credential reaches any output.

use base64::{Engine, prelude::BASE64_STANDARD};
use proptest::{prelude::*, sample::select, test_runner::RngSeed};
use serde_json::{Value, json};

use crate::harness::{
    churnguard,
    objects::{self, object},
    process::file,
    run,
    sim::{Sim, lines},
    webhook::Webhook,
};

const MARKER: &str = "zq7hunterx";

/// Two writers fight over each object's content, which holds one of two credentials.
fn fights(kind: (&str, &str), name: &str, content: impl Fn(&str) -> Value) -> Vec<Value> {
    let mut sim = Sim::default();
    for side in (0..16).map(|turn| turn % 2) {
        sim.put(["a", "b"][side], object(kind.0, kind.1, name, content(&format!("{MARKER}{side}"))));
    }
    sim.reviews
}

/// Each output of a webhook and of a replay of these reviews, with its name, and the number of findings.
fn outputs(settings: &str, reviews: &[Value]) -> (Vec<(&'static str, String)>, usize) {
    let policy = format!("mode: enforce\naction: reject\nbudgets: {{event: 3/1h}}\n{settings}");
    let webhook = Webhook::standalone(&policy, &[]);
    let answers = json!(webhook.answers(reviews.to_vec())).to_string();
    webhook.wait_for_log("finding opened");
    let mut outputs = vec![
        ("a warning or refusal", answers),
        ("the API", webhook.report().to_string()),
        ("the page", webhook.get(&webhook.ui, "/").text),
        ("the metrics", webhook.get(&webhook.probes, "/metrics").text),
        ("the log", webhook.process.log()),
    ];
    let (recording, policy) = (file("reviews.jsonl", lines(reviews)), file("policy.yaml", objects::policy(&policy)));
    for format in ["table", "json", "junit", "html"] {
        let replay = run(churnguard().args(["replay", "-o", format, "--policy"]).args([&policy, &recording]));
        outputs.push((format, replay.stderr.clone() + &replay.success()));
    }
    (outputs, webhook.findings().len())
}

#[track_caller]
fn assert_hidden(settings: &str, reviews: &[Value]) -> usize {
    let (outputs, findings) = outputs(settings, reviews);
    for (name, text) in outputs {
        for form in [MARKER, &BASE64_STANDARD.encode(MARKER)[..12]] {
            let around =
                text.find(form).map(|at| &text[text.floor_char_boundary(at.saturating_sub(150))..at + form.len()]);
            assert_eq!(around, None, "{name} shows a credential under `{settings}`");
        }
    }
    findings
}

fn secret(password: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "db"}, "data": {"name": BASE64_STANDARD.encode(password)}, "stringData": {"image": password}})
}

#[test]
fn ten_planted_credentials_stay_hidden() {
    let widget = ("example.com/v1", "Widget");
    let specs: [fn(&str) -> Value; 7] = [
        |it| json!({"env": [{"name": "es.node.name.password", "value": it}]}),
        |it| json!({"image": {"pull": {"password": it}}}),
        |it| json!({"tokenSelector": {"token": it}}),
        |it| json!({"addresses": [format!("redis://:{it}@cache")]}),
        |it| json!({"clients": [{"key": it, "role": "reader"}]}),
        |it| json!({"upstreams": [{"host": format!("admin:{it}@db"), "weight": 1}]}),
        |it| json!({"manifest": secret(it)}),
    ];
    let mut reviews =
        fights(("v1", "ConfigMap"), "values", |it| json!({"data": {"values.image.yaml": format!("pass: {it}")}}));
    reviews.extend(fights(("v1", "Secret"), "db", secret));
    for (number, spec) in specs.iter().enumerate() {
        reviews.extend(fights(widget, &format!("widget-{number}"), |it| json!({"spec": spec(it)})));
    }
    let mut sim = Sim::default();
    for count in 1..9 {
        let message = format!(r#"cannot patch "db": {}"#, json!({"data": secret(MARKER)["data"]}));
        let about = json!({"apiVersion": "v1", "kind": "Secret", "namespace": "shop", "name": "db"});
        sim.put("a", object("v1", "Event", "failed", json!({"involvedObject": about, "type": "Warning", "reason": "Failed", "message": message, "count": count})));
    }
    reviews.extend(sim.reviews);

    assert_eq!(["showValues: safe", "showValues: none"].map(|settings| assert_hidden(settings, &reviews)), [10, 10]);
    let (shown, _) = outputs("showValues: all", &reviews);
    assert!(shown[1].1.contains(MARKER), "the search for the marker can succeed");
}

#[derive(Clone, Debug)]
enum Level {
    Key(&'static str),
    /// An item of a list that is keyed by this member.
    Item(&'static str),
}

/// Names that the default policy calls safe, mixed with others.
fn way_down() -> impl Strategy<Value = Vec<Level>> {
    let keys = [
        "image",
        "name",
        "selector",
        "labels",
        "addresses",
        "resources",
        "limits",
        "conditions",
        "a.image.b",
        "x",
        "nodeSelector",
    ];
    let level = prop_oneof![3 => select(keys.to_vec()).prop_map(Level::Key), 1 => select(vec!["name", "type", "other"]).prop_map(Level::Item)];
    prop::collection::vec(level, 0..4)
}

const HIDING_PLACES: [fn(&str) -> Value; 9] = [
    |it| json!({"adminPassword": it}),
    |it| json!({"auth-token": {"name": it}}),
    |it| json!({"env": [{"name": "a.name.b", "value": it}]}),
    |it| json!({"image": format!("https://ci:{it}@registry/app")}),
    |it| json!({"hostname": format!("db?sslmode=off&password={it}")}),
    |it| json!({"items": [{"id": it, "x": 1}]}),
    |it| json!({"items": [{"name": format!("amqp://guest:{it}@broker")}]}),
    |it| json!({format!("https://ci:{it}@registry"): 1}),
    |it| json!({"template": secret(it)}),
];

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(4), failure_persistence: None, max_shrink_iters: 0, ..ProptestConfig::with_cases(12) })]

    #[test]
    fn a_marker_at_random_places_is_in_no_output(
        plants in prop::collection::vec((way_down(), 0..HIDING_PLACES.len(), any::<bool>()), 12),
        settings in select(vec!["", "showValues: none"]),
    ) {
        let mut reviews = Vec::new();
        for (number, (levels, place, is_stripped)) in plants.iter().enumerate() {
            let content = |credential: &str| {
                let nest = |inner, level: &Level| match level {
                    Level::Key(key) => json!({*key: inner}),
                    Level::Item(key) => json!({"list": [{*key: "item", "body": inner}]}),
                };
                let planted = levels.iter().fold(HIDING_PLACES[*place](credential), nest);
                json!({"spec": {format!("part{number}"): (!*is_stripped || credential.ends_with('0')).then_some(planted)}})
            };
            reviews.extend(fights(("example.com/v1", "Widget"), &format!("widget-{number}"), content));
        }
        prop_assert!(assert_hidden(settings, &reviews) >= plants.len());
    }
}

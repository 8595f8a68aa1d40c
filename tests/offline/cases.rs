//! Every recorded case against its label: as reviews and as an audit log, at its own pace and at two others.

use std::collections::HashMap;

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use crate::{
    harness::{process::file, project},
    recording, replay,
};

fn instant(time: &Value) -> Timestamp {
    time.as_str().unwrap().parse().unwrap()
}

fn texts(one_or_more: &Value) -> Vec<&str> {
    one_or_more
        .as_array()
        .map_or(std::slice::from_ref(one_or_more), Vec::as_slice)
        .iter()
        .filter_map(Value::as_str)
        .collect()
}

pub fn rank(severity: &Value) -> usize {
    ["low", "medium", "high"].iter().position(|word| severity == word).unwrap()
}

/// The same writes, with every time moved so that each pause is `pace` times as long.
fn repaced(text: &str, start: Timestamp, pace: f64) -> String {
    let (mut moved, mut known) = (String::with_capacity(text.len()), HashMap::new());
    for piece in text.split_inclusive('Z') {
        let clock = piece.trim_end_matches('Z').trim_end_matches(|c: char| c.is_ascii_digit() || c == ':' || c == '.');
        let (before, stamp) = piece.split_at_checked(clock.len().saturating_sub(11)).unwrap_or((piece, ""));
        let shifted = known.entry(stamp).or_insert_with(|| {
            let time = start + stamp.parse::<Timestamp>().ok()?.duration_since(start).mul_f64(pace);
            Some(if stamp.contains('.') { format!("{time:.6}") } else { format!("{time:.0}") })
        });
        moved.push_str(before);
        moved.push_str(shifted.as_deref().unwrap_or(stamp));
    }
    moved
}

fn fault(report: &Value, wanted: &Value, start: Timestamp, pace: f64) -> Option<String> {
    let findings = report["findings"].as_array().unwrap();
    let named =
        |finding: &&Value| format!("{}/{}", finding["object"]["resource"], finding["object"]["name"]).replace('"', "");
    if texts(&wanted["secret"]).iter().any(|secret| report.to_string().contains(secret)) {
        return Some("shows a Secret".into());
    }
    if wanted["pattern"].is_null() {
        let alarm = findings.iter().find(|finding| finding["severity"] != "low" || wanted["mayBeLow"] != true)?;
        return Some(format!("false alarm {}", alarm["id"]));
    }
    let is_one_of =
        |key: &str, finding: &Value| texts(&wanted[key]).iter().any(|pattern| finding["pattern"] == *pattern);
    let causes: Vec<_> =
        findings.iter().filter(|finding| finding["causedBy"].is_null() && !is_one_of("also", finding)).collect();
    let [cause] = causes[..] else {
        return Some(format!("has the causes {:?}", causes.iter().map(named).collect::<Vec<_>>()));
    };
    let least =
        wanted.get("atLeast").cloned().unwrap_or(json!(if cause["pattern"] == "noop" { "low" } else { "medium" }));
    let objects = wanted.get("objects").cloned().unwrap_or(json!(1));
    let seconds = |key: &str| wanted[key].as_f64().unwrap_or(0.0);
    let took = instant(&cause["openedAt"]).duration_since(start).as_secs_f64() - seconds("startsAt") * pace;
    let writers = [texts(&wanted["writers"]), texts(&wanted["pods"])].concat();
    let checks = [
        ("pattern", is_one_of("pattern", cause)),
        ("object", texts(&wanted["object"]).iter().any(|object| named(&cause).contains(object))),
        ("objectCount", objects.is_null() || objects == cause["objectCount"]),
        ("writers", writers.iter().all(|name| cause["writers"].to_string().contains(&format!("{name}\"")))),
        ("fields", texts(&wanted["field"]).iter().all(|field| cause["fields"].to_string().contains(field))),
        ("severity", rank(&cause["severity"]) >= rank(&least)),
        ("resolution", wanted["goesOn"] != true || cause["resolution"] != "stopped"),
        ("openedAt", took <= seconds("within") * pace.max(1.0)),
    ];
    checks.iter().find(|(_, holds)| !holds).map(|(key, _)| format!("{key} is {}", cause[key]))
}

fn check_all(source: &str, ending: &str, pace: f64) {
    let expected: serde_json::Map<String, Value> =
        serde_json::from_slice(&std::fs::read(project("tests/fixtures/cases/expected.json")).unwrap()).unwrap();
    let cases: Vec<_> =
        expected.iter().filter(|(_, wanted)| wanted.get("only").is_none_or(|only| only == source)).collect();
    assert!(cases.len() >= 74);
    let check = |(case, wanted): (&String, &Value)| {
        let text = recording(&format!("{case}.{ending}"));
        let first: Value = serde_json::from_str(text.lines().next().unwrap()).unwrap();
        let start = instant(first.get("requestReceivedTimestamp").unwrap_or(&first["timestamp"]));
        let log = file("case.log", if pace == 1.0 { text } else { repaced(&text, start, pace) });
        let report = replay(&log);
        std::fs::remove_file(log).unwrap();
        fault(&report, wanted, start, pace).map(|fault| format!("{case}: {fault}"))
    };
    assert_eq!(cases.into_iter().filter_map(check).collect::<Vec<_>>(), [] as [String; 0]);
}

macro_rules! runs {
    ($($name:ident: $source:literal, $ending:literal, $pace:literal;)*) => {$(
        #[test]
        fn $name() {
            check_all($source, $ending, $pace);
        }
    )*};
}

runs! {
    reviews_as_recorded: "reviews", "reviews.jsonl", 1.0;
    reviews_faster: "reviews", "reviews.jsonl", 0.8;
    reviews_slower: "reviews", "reviews.jsonl", 1.25;
    audit_logs_as_recorded: "audit", "audit.log", 1.0;
    audit_logs_faster: "audit", "audit.log", 0.8;
    audit_logs_slower: "audit", "audit.log", 1.25;
}

#[test]
fn repacing_moves_every_time_and_nothing_else() {
    let text = r#"{"a":"2026-01-01T00:00:10Z","é Z":"at 2026-01-01T00:01:00.5Z, 12Z"}"#;
    let moved = repaced(text, "2026-01-01T00:00:00Z".parse().unwrap(), 2.0);
    assert_eq!(moved, r#"{"a":"2026-01-01T00:00:20Z","é Z":"at 2026-01-01T00:02:01.000000Z, 12Z"}"#);
}

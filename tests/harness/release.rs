//! The files that the first release made, and how to compare today's output with them.

use std::{collections::BTreeSet, fs, io::Read, path::PathBuf};

use serde_json::Value;

/// What lies below these keys comes from the cluster, and is no part of the interface.
const FREE_FORM: [&str; 6] = ["values", "patch", "from", "to", "writesByResource", "rules"];

pub fn path(name: &str) -> PathBuf {
    super::project("tests/fixtures/release").join(name)
}

pub fn text(name: &str) -> String {
    fs::read_to_string(path(name)).unwrap()
}

pub fn json(name: &str) -> Value {
    serde_json::from_str(&text(name)).unwrap()
}

pub fn recorded_reviews() -> Vec<Value> {
    let mut lines = String::new();
    let file = fs::File::open(path("recording.jsonl.gz")).unwrap();
    flate2::read::GzDecoder::new(file).read_to_string(&mut lines).unwrap();
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// The path of every key, such as `.findings.cost.requests`.
pub fn keys(value: &Value) -> BTreeSet<String> {
    let of_member = |(key, member): (&String, &Value)| {
        let below = if FREE_FORM.contains(&key.as_str()) { BTreeSet::new() } else { keys(member) };
        below.iter().map(|rest| format!(".{key}{rest}")).chain([format!(".{key}")]).collect::<Vec<_>>()
    };
    match value {
        Value::Array(items) => items.iter().flat_map(keys).collect(),
        Value::Object(members) => members.iter().flat_map(of_member).collect(),
        _ => BTreeSet::new(),
    }
}

#[track_caller]
pub fn assert_kept(what: &str, released: &BTreeSet<String>, today: &BTreeSet<String>) {
    assert!(!released.is_empty(), "nothing was read of the release's {what}");
    assert_eq!(released.difference(today).collect::<Vec<_>>(), [] as [&str; 0], "gone from {what}");
}

/// Keys may have been added. All else must be equal.
#[track_caller]
pub fn assert_whole(place: &str, released: &Value, today: &Value) {
    match (released, today) {
        (Value::Object(members), Value::Object(_)) => {
            members.iter().for_each(|(key, member)| assert_whole(&format!("{place}.{key}"), member, &today[key]))
        }
        (Value::Array(items), Value::Array(others)) if items.len() == others.len() => {
            items.iter().zip(others).for_each(|(item, other)| assert_whole(place, item, other))
        }
        _ => assert_eq!(released, today, "{place}"),
    }
}

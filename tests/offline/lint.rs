use std::fs;

use serde_json::{Value, json};

use crate::{
    assert_contains,
    harness::{
        churnguard,
        objects::{configmap, workload},
        process::file,
        project, run,
    },
};

fn checks(content: impl AsRef<[u8]>) -> Value {
    let report: Value = serde_json::from_str(
        &run(churnguard().args(["lint", "-o", "json", "-"]).stdin(fs::File::open(file("piped", content)).unwrap()))
            .stdout,
    )
    .unwrap();
    assert_eq!(report["errors"], json!([]));
    report["findings"]
        .as_array()
        .unwrap()
        .iter()
        .map(|problem| json!([problem["check"], problem["locations"][0]["line"]]))
        .collect()
}

#[test]
fn each_kind_of_fight_is_reported_with_both_places() {
    let table = run(churnguard().args(["lint", "tests/fixtures/lint"]));
    assert_eq!(table.code, 1);
    assert!(!table.stdout.contains("-password"));
    // The key of the hashes is new on each run.
    let stable: Vec<_> =
        table.stdout.lines().map(|line| line.split_once("hash:").map_or(line, |(before, _)| before)).collect();
    insta::assert_snapshot!("lint", stable.join("\n"));
    assert_contains!(
        run(churnguard().args(["lint", "-o", "junit", "tests/fixtures/lint"])).stdout,
        r#"tests="8" failures="7""#
    );
}

#[test]
fn saved_forms_give_the_same_problems() {
    let clean = fs::read_to_string(project("tests/fixtures/lint/apps.yaml")).unwrap();
    let utf16: Vec<u8> = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for saved in
        [clean.replace('\n', "\r\n").into_bytes(), format!("\u{feff}{clean}---\n# nothing\n---\n").into_bytes(), utf16]
    {
        assert_eq!(
            checks(saved),
            json!([["replicas-with-autoscaler", 5], ["overlapping-selectors", 6], ["rewritten-quantity", 16]])
        );
    }
}

#[test]
fn json_is_read_as_a_list_an_array_or_a_stream() {
    let twins = [configmap("a", 1), configmap("a", 2)];
    for text in [
        json!({"kind": "List", "items": twins}).to_string(),
        format!("{:#}", json!(twins)).replace("  ", "\t"),
        format!("{:#}\n{:#}\n", twins[0], twins[1]),
    ] {
        assert_eq!(checks(&text)[0][0], "duplicate-object", "{text}");
    }
}

#[test]
fn a_document_without_a_kind_among_manifests_gets_a_note() {
    let path = file("mixed.yaml", format!("{}\n---\napiVersion: v1\nmetadata: {{name: b}}\n", configmap("a", 1)));
    assert_contains!(run(churnguard().arg("lint").arg(path)).stderr, "mixed.yaml:3: a manifest needs");
}

#[test]
fn look_alikes_pass() {
    let elsewhere = |object| crate::harness::objects::in_namespace(object, Some("other"));
    let api = workload("Deployment", "api", "api:1", Some(2));
    assert_eq!(
        checks(
            json!([
                api,
                elsewhere(api.clone()),
                workload("DaemonSet", "agent", "a:1", None),
                crate::harness::objects::autoscaler("web", 2)
            ])
            .to_string()
        ),
        json!([])
    );
}

#[test]
fn a_warning_does_not_fail_the_run_and_broken_yaml_gets_its_place() {
    let quota =
        file("quota.yaml", "{apiVersion: v1, kind: ResourceQuota, metadata: {name: a}, spec: {hard: {cpu: 0.5}}}");
    assert_contains!(run(churnguard().arg("lint").arg(&quota)).success(), "Write 500m");
    fs::write(quota.with_file_name("broken.yaml"), "kind: Pod\nmetadata:\n  name: a\n bad: b\n").unwrap();
    let broken = run(churnguard().arg("lint").arg(quota.parent().unwrap()));
    assert_eq!(broken.code, 2);
    assert_contains!(broken.stderr, "broken.yaml: line 4, column 2");
    assert_contains!(broken.stdout, "Write 500m");
}

#[test]
fn what_is_no_manifest_is_passed_over_with_a_note() {
    let base = file("base.yaml", configmap("a", 1).to_string());
    for (name, content) in [
        ("patch.yaml", &*configmap("a", 2).to_string()),
        ("kustomization.yaml", "patches: [{path: patch.yaml}]"),
        ("values.yaml", "a: 1"),
        ("README.md", "# a: ["),
    ] {
        fs::write(base.with_file_name(name), content).unwrap();
    }
    let run = run(churnguard().arg("lint").arg(base.parent().unwrap()).arg(&base));
    assert_eq!(run.stderr.matches("note: passed over").count(), 4);
    assert_contains!(run.success(), "Checked 1 manifest: 0 errors");
}

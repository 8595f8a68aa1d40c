//! Loops of other kinds, fields and numbers of writers than the recorded ones. Each runs at three periods.

use serde_json::{Value, json};

use crate::{
    assert_contains, findings_of,
    harness::{
        churnguard,
        objects::{configmap, in_namespace, object, policy, with, workload},
        process::file,
        run,
        sim::{Sim, built_in, lines, owned},
    },
};

const ROUNDS: usize = 140;

/// Plays rounds at a third of `period`, at `period` and a third slower. Gives the one cause, then its consequences.
#[track_caller]
fn names(
    pattern: &str,
    period: f64,
    mentions: &[&str],
    round: impl Fn(&mut Sim, usize, &mut Vec<Value>),
) -> Vec<Value> {
    let mut findings = Vec::new();
    for pace in [0.33, 1.33, 1.0] {
        let (mut sim, mut kept) = (Sim::default(), Vec::new());
        for number in 0..ROUNDS {
            round(&mut sim, number, &mut kept);
            // Real periods jitter.
            sim.wait(period * pace * [0.95, 1.0, 1.05][number % 3]);
        }
        findings = findings_of(&sim);
        let causes: Vec<_> = findings
            .iter()
            .filter(|finding| finding["causedBy"].is_null())
            .map(|finding| &finding["pattern"])
            .collect();
        assert_eq!(causes, [pattern], "at pace {pace}: {findings:#?}");
        let gist = with(findings[0].clone(), json!({"evidence": null, "timeline": null})).to_string();
        mentions.iter().for_each(|mention| assert_contains!(gist, *mention));
    }
    findings
}

fn widget(content: Value) -> Value {
    object("example.com/v1", "Widget", "main", content)
}

#[test]
fn noop_on_a_role_every_two_minutes() {
    names("noop", 120.0, &["rbac-sync", "\"storedWrites\":0"], |sim, _, _| {
        _ = sim.put("rbac-sync", object("rbac.authorization.k8s.io/v1", "Role", "reader", json!({"rules": []})))
    });
}

#[test]
fn noop_on_status_every_few_seconds() {
    names("noop", 8.0, &["widget-operator"], |sim, _, _| {
        (0..3).for_each(|_| {
            sim.put_status("widget-operator", widget(json!({"status": {"ready": true}})));
            sim.wait(3.0);
        })
    });
}

#[test]
fn noops_by_two_appliers_that_move_managed_fields_are_one_finding_and_cost_storage() {
    names("noop", 100.0, &["applier-0", "applier-1", "Only managedFields change"], |sim, number, _| {
        let managed =
            json!({"metadata": {"managedFields": [{"manager": format!("applier-{}", number % 2), "time": sim.now()}]}});
        sim.put(&format!("applier-{}", number % 2), with(configmap("shared", 1), managed));
    });
}

#[test]
fn timestamp_inside_a_status_message() {
    names("timestamp", 6.0, &["status.message"], |sim, _, _| {
        _ = sim.put_status("prober", widget(json!({"status": {"message": format!("checked at {}", sim.now())}})))
    });
}

#[test]
fn timestamp_as_a_unix_time_in_an_annotation() {
    names("timestamp", 45.0, &["example.com/synced"], |sim, _, _| {
        _ = sim.put(
            "syncer",
            widget(json!({"metadata": {"annotations": {"example.com/synced": sim.unix_time().to_string()}}})),
        )
    });
}

#[test]
fn timestamp_in_a_pod_template_every_ten_minutes() {
    names("timestamp", 600.0, &["replaces the pods"], |sim, _, _| {
        sim.put(
            "reloader",
            with(
                workload("StatefulSet", "db", "db:1", Some(3)),
                json!({"spec": {"template": {"metadata": {"annotations": {"reloaded": sim.now()}}}}}),
            ),
        );
    });
}

#[test]
fn reorder_of_plain_strings() {
    names("reorder", 900.0, &["spec.hosts"], |sim, number, _| {
        let mut hosts = ["a", "b", "c", "d"];
        hosts.rotate_left(number % 4);
        sim.put("dns-operator", widget(json!({"spec": {"hosts": hosts}})));
    });
}

#[test]
fn reorder_of_two_rules_without_keys_is_no_flap() {
    names("reorder", 30.0, &["\"path\":\"rules\""], |sim, number, _| {
        let mut rules =
            [json!({"resources": ["pods"], "verbs": ["get"]}), json!({"resources": ["secrets"], "verbs": ["list"]})];
        rules.rotate_left(number % 2);
        sim.put(
            "rbac-sync",
            in_namespace(
                object("rbac.authorization.k8s.io/v1", "ClusterRole", "reader", json!({"rules": rules})),
                None,
            ),
        );
    });
}

#[test]
fn fight_of_three_in_rotation() {
    names("fight", 200.0, &["red", "green", "blue", "spec.size"], |sim, number, _| {
        _ = sim.put(["red", "green", "blue"][number % 3], widget(json!({"spec": {"size": number % 3}})))
    });
}

#[test]
fn fight_of_two_managers_under_one_account() {
    names("fight", 60.0, &["\"manager\":\"helm\"", "\"manager\":\"kustomize\""], |sim, number, _| {
        _ = sim.put(["deployer/helm", "deployer/kustomize"][number % 2], configmap("flags", number % 2))
    });
}

#[test]
fn fight_while_counters_and_times_move_too() {
    let findings = names("fight", 40.0, &["spec.tier"], |sim, number, _| {
        sim.put(["a", "b"][number % 2], widget(json!({"spec": {"tier": number % 2}, "metadata": {"annotations": {"pass": number.to_string(), "at": sim.now()}}})));
    });
    assert_eq!((findings[0]["fields"].as_array().unwrap().len(), &findings[0]["count"]), (1, &json!(ROUNDS - 2)));
}

#[test]
fn fight_where_one_side_issues_a_new_value_each_time() {
    names("fight", 500.0, &["injector", "gitops", "caBundle"], |sim, number, _| {
        sim.put("gitops", widget(json!({"spec": {"caBundle": "placeholder"}})));
        sim.put("injector", widget(json!({"spec": {"caBundle": format!("certificate {number}")}})));
    });
}

#[test]
fn fight_over_list_items_whose_names_never_repeat() {
    let findings = names("fight", 800.0, &["mounter", "gitops"], |sim, number, _| {
        sim.put("gitops", widget(json!({"spec": {"volumes": [{"name": "data"}]}})));
        sim.put(
            "mounter",
            widget(json!({"spec": {"volumes": [{"name": format!("token-{number}")}, {"name": "data"}]}})),
        );
    });
    assert_eq!(
        findings[0]["fields"].as_array().unwrap().iter().map(|field| &field["path"]).collect::<Vec<_>>(),
        ["spec.volumes"]
    );
}

#[test]
fn fight_over_an_ingress_s_status() {
    names("fight", 60.0, &["edge-a", "edge-b", "status.loadBalancer"], |sim, number, _| {
        let status = json!({"status": {"loadBalancer": {"ingress": [{"ip": format!("192.0.2.{}", number % 2)}]}}});
        sim.put_status(["edge-a", "edge-b"][number % 2], object("networking.k8s.io/v1", "Ingress", "site", status));
    });
}

#[test]
fn fight_through_two_api_versions() {
    names("fight", 90.0, &["old-client", "new-client"], |sim, number, _| {
        sim.put(["old-client", "new-client"][number % 2], widget(json!({"spec": {"size": number % 2}})));
        let request = &mut sim.reviews.last_mut().unwrap()["request"];
        request["resource"]["version"] = ["v1beta1", "v1"][number % 2].into();
    });
}

#[test]
fn fight_with_scale_to_zero_on_a_custom_replica_path() {
    names("fight", 400.0, &["spec.pool.size", "idler"], |sim, number, _| {
        if number == 0 {
            let versions = json!([{"subresources": {"scale": {"specReplicasPath": ".spec.pool.size"}}}]);
            let spec = json!({"spec": {"group": "example.com", "names": {"plural": "widgets", "kind": "Widget"}, "versions": versions}});
            sim.put(
                "installer",
                object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "widgets.example.com", spec),
            );
        }
        let pool = sim.put("gitops", widget(json!({"spec": {"pool": {"size": 2}}})));
        sim.scale("idler", &pool, "/spec/pool/size", 0);
    });
}

#[test]
fn fight_on_an_owner_drives_its_operator_s_flap_on_the_child() {
    let findings = names("fight", 100.0, &["\"kind\":\"Widget\""], |sim, number, _| {
        let owner = sim.put(["a", "b"][number % 2], widget(json!({"spec": {"size": number % 2}})));
        sim.put("widget-operator", owned(configmap("rendered", number % 2), &owner));
    });
    assert_eq!((&findings[1]["pattern"], &findings[1]["causedBy"]), (&json!("flap"), &findings[0]["id"]));
}

#[test]
fn a_reaction_ends_with_its_cause_though_healthy_scaling_goes_on() {
    let mut sim = Sim::default();
    for number in 0..200 {
        sim.wait(100.0);
        let mut owner = widget(json!({"spec": {"replicas": number % 2}}));
        if number < 30 {
            owner = sim.put(["a", "b"][number % 2], owner);
        } else {
            sim.scale("scaler", &owner, "/spec/replicas", number as u32 % 2);
        }
        sim.put("widget-operator", owned(configmap("rendered", number % 2), &owner));
    }
    assert_eq!(findings_of(&sim).iter().map(|finding| &finding["state"]).collect::<Vec<_>>(), ["resolved"; 2]);
}

#[test]
fn fight_drives_a_bystander_s_writes_to_the_same_object() {
    let findings = names("fight", 20.0, &["spec.size"], |sim, number, _| {
        let object = if number == 0 {
            sim.put("a", widget(json!({"spec": {"size": 0}})))
        } else {
            sim.patch(["a", "b"][number % 2], &widget(json!({})), json!({"spec": {"size": number % 2}}))
        };
        sim.patch("hasher", &object, json!({"metadata": {"annotations": {"checksum": format!("sum-{}", number % 2)}}}));
    });
    assert_eq!(findings.len(), 2);
}

#[test]
fn flap_through_three_values_across_pod_restarts_keeps_one_id() {
    let findings = names("flap", 300.0, &["spec.mode"], |sim, number, _| {
        _ = sim.put(&format!("tuner#tuner-{}", number / 30), widget(json!({"spec": {"mode": number % 3}})))
    });
    assert_eq!(findings.len(), 1);
}

#[test]
fn flap_of_a_condition_several_times_a_minute() {
    names("flap", 5.0, &["status.conditions[type=Ready].status"], |sim, _, _| {
        for ready in ["False", "True"] {
            sim.put_status("checker", widget(json!({"status": {"conditions": [{"type": "Ready", "status": ready, "lastTransitionTime": sim.now()}]}})));
            sim.wait(2.5);
        }
    });
}

#[test]
fn rewrite_of_a_regenerated_certificate_shows_none_of_it() {
    let findings = names("rewrite", 35.0, &["tls.key"], |sim, number, _| {
        let key = format!("private-{number}");
        let copy =
            json!({"kubectl.kubernetes.io/last-applied-configuration": json!({"data": {"tls.key": key}}).to_string()});
        sim.put(
            "chart-operator",
            object("v1", "Secret", "serving", json!({"data": {"tls.key": key}, "metadata": {"annotations": copy}})),
        );
    });
    assert!(!findings[0].to_string().contains("private-"));
}

#[test]
fn recreate_by_a_pruner_and_a_slow_creator() {
    names("recreate", 240.0, &["pruner", "network-operator", "disagree"], |sim, _, _| {
        let policy =
            sim.put("network-operator", object("networking.k8s.io/v1", "NetworkPolicy", "allow-dns", json!({})));
        sim.wait(3.0);
        sim.delete("pruner", &policy);
    });
}

#[test]
fn recreate_of_an_operator_s_own_child() {
    names("recreate", 20.0, &["\"kind\":\"Service\""], |sim, number, kept| {
        if number == 0 {
            kept.push(owned(
                object("v1", "Service", "front", json!({})),
                &sim.put("dev@example.com", widget(json!({}))),
            ));
        } else {
            sim.delete("widget-operator", &kept[0]);
        }
        sim.put("widget-operator", kept[0].clone());
    });
}

#[test]
fn turnover_by_a_descheduler_names_it_and_not_the_controller() {
    let findings = names(
        "turnover",
        360.0,
        &["descheduler", "\"kind\":\"ReplicaSet\"", "eviction policy"],
        |sim, number, kept| {
            if number == 0 {
                kept.push(sim.put("gitops", workload("ReplicaSet", "web", "web:1", Some(1))));
            } else {
                sim.evict("descheduler", &kept.pop().unwrap());
            }
            kept.push(sim.spawn(&built_in("replicaset-controller"), &kept[0], "v1", "Pod"));
        },
    );
    assert_eq!(findings[0]["writers"].as_array().unwrap().len(), 1);
}

#[test]
fn turnover_of_a_stateful_pod_that_keeps_its_name() {
    names("turnover", 150.0, &["watchdog", "\"kind\":\"StatefulSet\""], |sim, number, kept| {
        if number == 0 {
            kept.push(owned(
                object("v1", "Pod", "db-0", json!({})),
                &sim.put("gitops", workload("StatefulSet", "db", "db:1", Some(1))),
            ));
        } else {
            sim.delete("watchdog", &kept[0]);
        }
        sim.put(&built_in("statefulset-controller"), kept[0].clone());
    });
}

#[test]
fn turnover_by_an_operator_that_is_never_content_with_its_pods() {
    names("turnover", 60.0, &["each new Pod that it has made"], |sim, number, kept| {
        if number == 0 {
            kept.push(sim.put("dev@example.com", widget(json!({"spec": {}}))));
        } else {
            sim.delete("widget-operator", &kept.pop().unwrap());
        }
        kept.push(sim.spawn("widget-operator", &kept[0], "v1", "Pod"));
    });
}

#[test]
fn runaway_of_secrets_that_are_never_deleted() {
    names("runaway", 40.0, &["token-operator", "none is ever deleted"], |sim, number, kept| {
        kept.extend((number == 0).then(|| sim.put("dev@example.com", widget(json!({})))));
        (0..3).for_each(|_| _ = sim.spawn("token-operator", &kept[0], "v1", "Secret"));
    });
}

#[test]
fn runaway_of_two_sorts_under_an_owner_that_once_lost_a_child() {
    names("runaway", 40.0, &["none is ever deleted"], |sim, number, kept| {
        if number == 0 {
            kept.push(sim.put("dev@example.com", widget(json!({}))));
            let first = sim.spawn("operator", &kept[0], "v1", "ConfigMap");
            sim.delete("operator", &first);
        }
        for sort in ["settings", "script"] {
            sim.put("operator", owned(configmap(&format!("{sort}-{number}"), sort), &kept[0]));
        }
    });
}

pub fn event(about: &str, kind: &str, reason: &str, count: usize) -> Value {
    let regarding = json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "namespace": "shop", "name": about});
    object(
        "events.k8s.io/v1",
        "Event",
        &format!("{about}.{reason}"),
        json!({"regarding": regarding, "type": kind, "reason": reason, "note": "it happened", "series": {"count": count}}),
    )
}

#[test]
fn event_series_that_warns_for_hours() {
    names("event", 200.0, &["\"reason\":\"FailedMount\"", "it happened"], |sim, number, _| {
        _ = sim.put("reporter", event("agent", "Warning", "FailedMount", number + 1))
    });
}

#[test]
fn event_that_is_normal_but_whose_count_races_between_rare_writes() {
    names("event", 300.0, &["\"count\":2780"], |sim, number, _| {
        _ = sim.put("reporter", event("agent", "Normal", "SuccessfulDelete", 20 * number + 1))
    });
}

#[test]
fn a_finding_resolves_after_a_quiet_that_suits_its_period_and_reopens_under_its_id() {
    let mut sim = Sim::default();
    let mut play = |rounds: usize, then_quiet: f64| {
        for number in 0..rounds {
            sim.wait(900.0);
            sim.put(["a", "b"][number % 2], configmap("flags", number % 2));
        }
        sim.wait(then_quiet);
        sim.put("other", configmap("clock", sim.seconds));
        let findings = findings_of(&sim);
        (findings.len(), findings[0]["id"].clone(), findings[0]["state"].as_str().unwrap().to_owned())
    };
    let (_, id, state) = play(10, 2000.0);
    assert_eq!(state, "open");
    assert_eq!(play(0, 9000.0), (1, id.clone(), "resolved".into()));
    assert_eq!(play(10, 0.0), (1, id, "open".into()));
}

#[test]
fn when_findings_are_at_their_cap_a_new_one_waits_for_one_to_resolve() {
    let policy = file("policy.yaml", policy("budgets: {noop: 0/1m}"));
    let mut sim = Sim::default();
    let repeat = |sim: &mut Sim, name: &str| (0..2).for_each(|_| _ = sim.put(name, configmap(name, 0)));
    (0..2000).for_each(|number| repeat(&mut sim, &format!("map-{number}")));
    repeat(&mut sim, "too-early");
    sim.wait(3600.0);
    ["later", "later-still"].into_iter().for_each(|name| repeat(&mut sim, name));

    let reviews = file("reviews.jsonl", lines(&sim.reviews));
    let report = run(churnguard().args(["replay", "-o", "json", "--policy"]).args([policy, reviews])).json();
    let findings = report["findings"].as_array().unwrap();
    let has = |name: &str| findings.iter().any(|finding| finding["object"]["name"] == name);
    assert_eq!((findings.len(), ["too-early", "later", "later-still"].map(has)), (2000, [false, true, true]));
}

/// The API server removes a Service's Endpoints itself, with no review. The garbage collector may come late.
#[test]
fn what_goes_and_comes_with_a_recreated_service_is_no_cause_of_its_own() {
    for (period, is_collector_late) in [(1.0, true), (60.0, true), (60.0, false)] {
        names("recreate", period, &["gateway-operator"], |sim, _, kept| {
            let collect = |sim: &mut Sim, slice: &Value| sim.delete(&built_in("generic-garbage-collector"), slice);
            if let [service, endpoints, slice] = &kept[..] {
                sim.delete("gateway-operator", service);
                sim.delete("nobody", endpoints);
                sim.reviews.pop();
                (!is_collector_late).then(|| collect(sim, slice));
            }
            let service = sim.put("gateway-operator", object("v1", "Service", "gateway", json!({"spec": {}})));
            kept.last().filter(|_| is_collector_late).into_iter().for_each(|slice| collect(sim, slice));
            let endpoints = sim.put(&built_in("endpoint-controller"), object("v1", "Endpoints", "gateway", json!({})));
            let slice =
                sim.spawn(&built_in("endpointslice-controller"), &service, "discovery.k8s.io/v1", "EndpointSlice");
            *kept = vec![service, endpoints, slice];
        });
    }
}

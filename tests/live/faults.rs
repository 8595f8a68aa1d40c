//! Bad input, bad clients and a bad environment. The right outcome is an allow, a counter and no crash.

use std::{
    io::{Read, Write},
    net::TcpStream,
    os::unix::process::CommandExt,
    process::Stdio,
    thread,
};

use serde_json::{Value, json};

use crate::{
    harness::{
        objects::{configmap, object, policy},
        pinned,
        pki::CA,
        process::{Process, file, free_port, scratch},
        sim::Sim,
        wait_until,
        webhook::{Webhook, serve_with},
    },
    simulated_fight,
};

/// An update of a ConfigMap from `old` to `new`, both JSON text, with the uid last.
fn update(old: &str, new: &str) -> String {
    let body = |data| format!(r#"{{"metadata":{{"name":"odd"}},"data":{data}}}"#);
    format!(
        r#"{{"request":{{"operation":"UPDATE","resource":{{"resource":"configmaps"}},"userInfo":{{"username":"a"}},"object":{},"oldObject":{},"uid":"u1"}}}}"#,
        body(new),
        body(old)
    )
}

fn large(mebibytes: usize) -> String {
    let [old, new] = ["a", "b"].map(|letter| format!(r#"{{"k":"{}"}}"#, letter.repeat((mebibytes << 19) - 200)));
    update(&old, &new)
}

#[track_caller]
fn assert_allowed(webhook: &Webhook, body: &str) {
    let response = webhook.post(body).ok()["response"].take();
    assert_eq!((&response["allowed"], &response["uid"]), (&json!(true), &json!("u1")));
}

fn unexamined(webhook: &Webhook, reason: &str) -> f64 {
    webhook.metric(&format!("churnguard_unexamined_reviews_total{{reason=\"{reason}\""))
}

#[track_caller]
fn assert_still_finds_fights(webhook: &Webhook) {
    webhook.answers(simulated_fight("after", 16));
    assert_eq!(webhook.finding("fight", "after")["count"], 14);
}

#[test]
fn what_is_no_review_gets_400() {
    let webhook = Webhook::standalone("", &[]);
    let bodies = [
        "",
        "hello",
        "[]",
        r#"{"request":{}}"#,
        r#"{"kind":"Pod","request":{"uid":"u1"}}"#,
        r#"{"request":{"uid":"u1""#,
    ];
    assert_eq!(bodies.map(|body| webhook.post(body).code), [400; 6]);
    assert_eq!(webhook.metric("churnguard_bad_requests_total"), 6.0);
}

#[test]
fn what_cannot_be_examined_is_allowed_and_counted() {
    let webhook = Webhook::standalone("", &[]);
    let nested = |depth: usize, leaf: &str| r#"{"a":["#.repeat(depth / 2) + leaf + &"]}".repeat(depth / 2);
    for (reason, body) in [
        ("too_deep", update(&nested(10_000, "1"), &nested(10_000, "2"))),
        ("too_large", large(17)),
        ("unknown_operation", update("1", "2").replace("UPDATE", "TELEPORT")),
        ("unreadable", update("1", "2").replace("oldObject", "other")),
    ] {
        assert_allowed(&webhook, &body);
        assert_eq!(unexamined(&webhook, reason), 1.0, "{reason}");
    }
    assert_allowed(&webhook, &update("1", &format!("[{}0]", "0,".repeat(1 << 22))));
    assert_eq!(unexamined(&webhook, "too_large"), 2.0);
    // These are all examined. Over budget at once, they reach the code that shows values too.
    let webhook = Webhook::standalone(
        "showValues: all\nbudgets: {rewrite: 0/1h}",
        &["--record", scratch("recording").to_str().unwrap()],
    );
    let odd = [
        (r#""\ud800""#, r#""\udfff x""#),
        ("1e999", "123456789012345678901234567890"),
        (r#"{"a":1,"a":2}"#, r#"{"b":0,"a":3,"a":4}"#),
    ];
    for body in odd
        .map(|(old, new)| update(old, new))
        .into_iter()
        .chain([update(&nested(500, "1"), &nested(500, "2")), large(16)])
    {
        assert_allowed(&webhook, &body);
    }
    assert_eq!((webhook.metric("churnguard_reviews_total"), webhook.metric("churnguard_unexamined")), (5.0, 0.0));
}

#[test]
fn many_large_reviews_at_once_are_all_answered_and_small_ones_still_examined() {
    let (body, usual) = (large(12), serve_with(&CA.issue()));
    // SAFETY: it takes no arguments.
    let core = unsafe { libc::sched_getcpu() };
    // With one core, `serve` has another kind of runtime.
    let mut on_one_core = pinned(core as u32, &usual);
    on_one_core.env_clear();
    for mut command in [usual, on_one_core] {
        let webhook = Webhook::start(&mut command);
        thread::scope(|scope| {
            (0..16).for_each(|_| _ = scope.spawn(|| assert_allowed(&webhook, &body)));
            assert_still_finds_fights(&webhook);
        });
        assert!(unexamined(&webhook, "overload") > 0.0);
        assert_eq!(webhook.metric("churnguard_reviews_total") + unexamined(&webhook, "overload"), 32.0);
    }
}

#[test]
fn idle_clients_and_half_handshakes_cannot_use_up_the_file_descriptors() {
    let mut command = serve_with(&CA.issue());
    // SAFETY: `setrlimit` is safe between fork and exec, and reads only the struct given to it.
    unsafe {
        command.pre_exec(|| {
            (libc::setrlimit(libc::RLIMIT_NOFILE, &libc::rlimit { rlim_cur: 64, rlim_max: 64 }) == 0)
                .then_some(())
                .ok_or_else(std::io::Error::last_os_error)
        })
    };
    let webhook = Webhook::start(&mut command);
    let mut idlers: Vec<_> = (0..120).map(|_| TcpStream::connect(&webhook.address).unwrap()).collect();
    idlers.iter_mut().step_by(2).for_each(|idler| _ = idler.write_all(&[0x16, 3, 1, 2, 0, 1]));
    assert_still_finds_fights(&webhook);
    assert!(webhook.metric("churnguard_closed_connections_total{reason=\"crowded\"") > 0.0);
    // Each is closed in the end, so each read returns.
    assert!(idlers.iter_mut().all(|idler| !matches!(idler.read(&mut [0]), Ok(1))));
    assert!(webhook.metric("churnguard_closed_connections_total{reason=\"idle\"") > 0.0);
}

#[test]
fn a_body_that_never_ends_is_given_up_on() {
    let webhook = Webhook::standalone("", &[]);
    let (reader, mut writer) = std::io::pipe().unwrap();
    writer.write_all(&[b' '; 40_000]).unwrap();
    thread::scope(|scope| {
        let request = webhook.agent.post(format!("https://{}/validate", webhook.address));
        scope.spawn(move || request.send(ureq::SendBody::from_owned_reader(reader)));
        assert_still_finds_fights(&webhook);
        wait_until("the deadline", || webhook.metric("churnguard_bad_requests_total") == 1.0);
        drop(writer);
    });
}

#[test]
fn a_blocked_log_pipe_costs_only_log_lines() {
    let (pair, ports) = (CA.issue(), [(); 3].map(|()| format!("127.0.0.1:{}", free_port())));
    let mut command = crate::harness::churnguard();
    command
        .args(["serve", "--listen", &ports[0], "--probe-listen", &ports[1], "--ui-listen", &ports[2], "--tls-cert"])
        .arg(pair.certificate)
        .arg("--tls-key")
        .arg(pair.key);
    command.arg("--policy").arg(file("policy.yaml", policy("budgets: {noop: 0/1h}"))).stderr(Stdio::piped());
    let mut webhook = Webhook::at(
        Process::with_log(&mut command, scratch("unused")),
        &json!({"webhook": ports[0], "probes": ports[1], "ui": ports[2]}),
    );
    webhook.wait_until_ready();
    let mut sim = Sim::default();
    // Each looper opens a finding, and is logged again at ten writes.
    (0..1200 * 11).for_each(|number| {
        _ = sim.put(&format!("user-{}", number / 11), configmap(&format!("map-{}", number / 11), 0))
    });
    webhook.answers(sim.take());
    wait_until("dropped lines", || webhook.metric("churnguard_dropped_effects_total{effect=\"log\"") > 0.0);
    assert_still_finds_fights(&webhook);
    assert!(webhook.process.end(libc::SIGTERM).success());
}

#[test]
fn a_full_disk_costs_only_the_recording() {
    let webhook = Webhook::standalone("", &["--record=/dev/full"]);
    assert_still_finds_fights(&webhook);
    wait_until("dropped reviews", || webhook.metric("churnguard_dropped_effects_total{effect=\"recording\"") == 16.0);
    webhook.wait_for_log("No space left");
}

#[test]
fn a_wall_clock_that_jumps_neither_drains_nor_fills_a_budget() {
    let (offset, mut command) = (file("offset", "+0"), serve_with(&CA.issue()));
    crate::harness::trial::on_clock(&mut command, &offset).env("FAKETIME_DONT_FAKE_MONOTONIC", "1");
    let webhook = Webhook::start(&mut command);
    for (review, jump) in simulated_fight("flags", 16).into_iter().zip(["+400d", "-400d"].into_iter().cycle()) {
        std::fs::write(&offset, jump).unwrap();
        webhook.answers([review]);
    }
    assert_eq!((&webhook.findings()[0]["count"], &webhook.findings()[0]["state"]), (&json!(14), &json!("open")));
    // The log's own times show that the clock did jump.
    webhook.wait_for_log("finding opened");
    let years: Vec<Value> = webhook
        .process
        .log()
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap()["timestamp"].as_str().unwrap()[..4].into())
        .collect();
    assert_ne!(years.first(), years.last());
}

#[test]
fn a_flood_of_objects_and_events_neither_hides_a_new_fight_nor_pushes_out_an_open_one() {
    let webhook = Webhook::standalone("budgets: {fight: 8/1h}", &["--history-size=1Mi"]);
    let (open, new) = (simulated_fight("open", 18), simulated_fight("new", 16));
    webhook.answers(open[..16].to_vec());
    let mut flood = (0..).map(|number| {
        let (mut sim, name) = (Sim::default(), format!("flood-{number}"));
        let event = object(
            "v1",
            "Event",
            &name,
            json!({"involvedObject": {"kind": "Pod", "name": name}, "type": "Warning", "count": 900}),
        );
        sim.put(&name, if number % 3 == 0 { event } else { configmap(&name, 0) });
        sim.reviews.remove(0)
    });
    // More between two writes of the fight than the history holds.
    for review in new {
        webhook.answers(flood.by_ref().take(800).chain([review]));
    }
    webhook.answers(open[16..].to_vec());
    assert!(
        webhook.metric("churnguard_history_evictions_total") > 10_000.0
            && webhook.metric("churnguard_history_bytes") <= f64::from(1 << 20)
    );
    let counts: Vec<_> = webhook
        .findings()
        .iter()
        .map(|finding| json!([finding["objectCount"], finding["count"].as_u64() >= Some(16 + 12)]))
        .collect();
    assert_eq!(counts, [json!([2, true])]);
}

#[test]
fn a_fight_over_more_objects_than_the_history_holds_is_found_and_pushes_out_no_slower_one() {
    let (webhook, mut sim) = (Webhook::standalone("budgets: {fight: 8/1h}", &["--history-size=1Mi"]), Sim::default());
    // The slower one has begun, and is far from its budget.
    (0..4).for_each(|turn| _ = sim.put(["left", "right"][turn % 2], configmap("slow", turn % 2)));
    for round in 0..24 {
        for number in 0..250 {
            sim.put(["gitops", "injector"][round % 2], configmap(&format!("map-{number}"), round % 2));
        }
        if round % 2 == 0 {
            sim.put(["left", "right"][round / 2 % 2], configmap("slow", round / 2 % 2));
        }
        webhook.answers(sim.take());
    }
    let findings = webhook.findings();
    assert!(webhook.metric("churnguard_history_evictions_total") > 500.0);
    assert_eq!(
        (findings.len(), &findings[1]["object"]["name"], &findings[1]["count"]),
        (2, &json!("slow"), &json!(14))
    );
    assert!(findings[0]["objectCount"].as_u64() > Some(20), "{}", findings[0]["objectCount"]);
}

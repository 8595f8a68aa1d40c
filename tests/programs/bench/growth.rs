//! How memory and time grow with the number of objects and with their size.

use std::ops::Range;

use serde_json::{Value, json};

use crate::{
    baseline, churnguard,
    client::Connection,
    harness::{
        objects::{configmap, object, with, workload},
        sim::Sim,
        webhook::Webhook,
    },
    on_load_core,
};

const NUMBER: &str = "99999999";

/// Sends `template` once for each number, and gives the server's CPU time for each in µs.
fn flood(webhook: &Webhook, template: &Value, numbers: Range<usize>) -> f64 {
    const CONNECTIONS: usize = 8;
    let busy = || {
        let stat = std::fs::read_to_string(format!("/proc/{}/stat", webhook.process.child.id())).unwrap();
        // User and system time, in hundredths of a second.
        stat.split(' ').skip(13).take(2).map(|ticks| ticks.parse::<f64>().unwrap() * 1e4).sum::<f64>()
    };
    let (before, template) = (busy(), template.to_string());
    let send = |lane: usize| {
        let mut connection = Connection::to(&webhook.address);
        numbers
            .clone()
            .skip(lane)
            .step_by(CONNECTIONS)
            .for_each(|number| connection.post(&template.replace(NUMBER, &number.to_string())));
    };
    on_load_core(|| std::thread::scope(|scope| (0..CONNECTIONS).for_each(|lane| _ = scope.spawn(move || send(lane)))));
    (busy() - before) / numbers.len() as f64
}

/// The review of a change from `old` to `new`, by a writer of its own.
fn update(old: Value, new: Value) -> Value {
    let mut sim = Sim::default();
    [old, new].into_iter().for_each(|object| _ = sim.put(&format!("writer-{NUMBER}"), object));
    sim.reviews.pop().unwrap()
}

pub fn memory() {
    memory_of(churnguard());
    if let Some(baseline) = baseline() {
        println!("\nThe baseline:");
        memory_of(baseline);
    }
}

fn memory_of(webhook: Webhook) {
    println!("idle: {:.1} MiB", webhook.process.memory("VmRSS"));
    let fight = |name: &str| {
        let mut sim = Sim::default();
        (0..16).for_each(|turn| _ = sim.put(&format!("{name}-{}", turn % 2), configmap(name, turn % 2)));
        sim.reviews
    };
    webhook.answers(fight("open"));
    let [old, new] = ["web:1", "web:2"].map(|image| workload("Deployment", &format!("web-{NUMBER}"), image, Some(2)));
    let event = object(
        "v1",
        "Event",
        &format!("event-{NUMBER}"),
        json!({"involvedObject": {"kind": "Pod", "name": format!("pod-{NUMBER}")}, "type": "Warning", "reason": "BackOff"}),
    );
    let (change, event) = (update(old, new), update(event.clone(), with(event, json!({"count": 2}))));
    let mut new_fight = fight("new").into_iter();
    for (what, template, numbers) in [
        ("objects", &change, 0..20_000),
        ("objects", &change, 20_000..100_000),
        ("objects", &change, 100_000..1_000_000),
        ("Events", &event, 0..500_000),
    ] {
        // The new fight's writes come one at a time, deep inside the floods.
        let pieces = if numbers.len() > 100_000 { 8 } else { 1 };
        let piece = |number: usize| {
            let (length, is_long) = (numbers.len() / pieces, pieces > 1);
            webhook.answers(is_long.then(|| new_fight.next()).flatten());
            flood(&webhook, template, numbers.start + number * length..numbers.start + (number + 1) * length)
        };
        let time = (0..pieces).map(piece).sum::<f64>() / pieces as f64;
        let (peak, history) =
            (webhook.process.memory("VmHWM"), webhook.metric("churnguard_history_bytes") / f64::from(1 << 20));
        println!(
            "after {:>9} {what:<7}: peak {peak:5.1} MiB, history {history:4.1} of 48 MiB, {time:.1} µs a review",
            numbers.end
        );
    }
    let findings: Vec<_> = webhook
        .findings()
        .iter()
        .map(|finding| format!("{} on {}", finding["pattern"], finding["object"]["name"]))
        .collect();
    println!(
        "findings: {}\n/metrics: {} lines",
        findings.join(", "),
        webhook.get(&webhook.probes, "/metrics").text.lines().count()
    );
}

pub fn size() {
    type Shape = fn(usize, usize) -> Value;
    let shapes: [(&str, Shape); 4] = [
        ("bytes in a string", |size, version| json!(format!("{}{version}", "x".repeat(size * 40)))),
        ("keys", |size, version| {
            (0..size)
                .map(|key| (format!("key-{key}"), format!("value {:20}", if key + 1 == size { version } else { 9 })))
                .collect()
        }),
        ("keyed items, reordered", |size, version| {
            (0..size)
                .map(|item| json!({"name": format!("item-{}", (item + version) % size), "value": "same"}))
                .collect()
        }),
        ("plain items, reordered", |size, version| {
            (0..size).map(|item| format!("item {:30}", (item + version) % size)).collect()
        }),
    ];
    println!("µs a review, for objects of about 4 KB, 40 KB and 400 KB:");
    for (name, shape) in shapes {
        let time = |size: usize| {
            let [old, new] = [0, 1].map(|version| {
                object("example.com/v1", "Widget", &format!("widget-{NUMBER}"), json!({"spec": shape(size, version)}))
            });
            flood(&churnguard(), &update(old, new), 0..3_000_000 / size)
        };
        let [usual, tenfold, hundredfold] = [100, 1000, 10_000].map(time);
        println!(
            "  {name:<23} {usual:6.0} {tenfold:6.0} (×{:.1}) {hundredfold:6.0} (×{:.1})",
            tenfold / usual,
            hundredfold / tenfold
        );
    }
}

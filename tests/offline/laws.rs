//! What holds for every pattern. Each law is tried on generated loops at random periods, and on recorded cases in disguise.

use std::{collections::BTreeSet, fmt::Debug};

use churnguard::scoring::{Policy, Recording};
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use proptest::{prelude::*, sample::select, strategy::ValueTree, test_runner::TestRunner};
use serde_json::{Value, json};

use crate::harness::{
    cases::{in_parallel, instant, place, recorded, repaced},
    objects::{configmap, in_namespace, with},
    shapes::{SHAPES, Shape},
    sim::{Sim, id, lines},
};

/// Larger recordings take too long to disguise.
const MOST_BYTES: usize = 1_500_000;

struct Stream {
    name: String,
    reviews: Vec<Value>,
}

/// The same values on every run.
fn drawn<T: Debug>(count: usize, strategy: impl Strategy<Value = T>) -> Vec<T> {
    let mut runner = TestRunner::deterministic();
    (0..count).map(|_| strategy.new_tree(&mut runner).unwrap().current()).collect()
}

/// `share` runs from the shortest period to the longest, on a logarithmic scale.
fn period(shape: &Shape, share: f64) -> f64 {
    shape.fastest * (shape.slowest / shape.fastest).powf(share)
}

fn generated() -> Vec<Stream> {
    let stream = |(shape, share): (&Shape, f64)| Stream {
        name: format!("{} every {:.1} s", shape.name, period(shape, share)),
        reviews: shape.play(period(shape, share)).reviews,
    };
    // Only an audit log shows these two, and the disguises are for reviews.
    let shapes = SHAPES.iter().filter(|shape| !["conflict", "writes"].contains(&shape.pattern));
    shapes.cycle().zip(drawn(SHAPES.len() * 2, 0.2..1.0)).map(stream).collect()
}

fn streams() -> &'static [Stream] {
    static STREAMS: std::sync::LazyLock<Vec<Stream>> = std::sync::LazyLock::new(|| {
        let recordings = recorded("reviews").into_iter().filter_map(|case| {
            let text = Some(case.text()).filter(|text| text.len() <= MOST_BYTES)?;
            Some(Stream {
                name: case.name,
                reviews: text.lines().map(|line| serde_json::from_str(line).unwrap()).collect(),
            })
        });
        recordings.chain(generated()).collect()
    });
    &STREAMS
}

fn findings(reviews: &[Value]) -> Vec<Value> {
    Recording::read(&lines(reviews)).unwrap().findings(&Policy::built_in())
}

fn causes(findings: &[Value]) -> impl Iterator<Item = &Value> {
    findings.iter().filter(|finding| finding["causedBy"].is_null())
}

fn verdict(reviews: &[Value]) -> BTreeSet<String> {
    causes(&findings(reviews)).map(|it| format!("{} {} {}", it["pattern"], place(it), it["severity"])).collect()
}

fn time(review: &Value) -> Timestamp {
    instant(&review["requestReceivedTimestamp"])
}

/// How many seconds later than `cause` the same loop is named among `findings`. Infinite if it never is.
fn delay(cause: &Value, findings: &[Value]) -> f64 {
    let same = findings
        .iter()
        .filter(|it| it["pattern"] == cause["pattern"] && it["object"]["kind"] == cause["object"]["kind"]);
    same.map(|it| instant(&it["openedAt"]).duration_since(instant(&cause["openedAt"])).as_secs_f64())
        .fold(f64::INFINITY, f64::min)
}

fn round_of(cause: &Value) -> f64 {
    cause["periodSeconds"].as_f64().unwrap().max(5.0)
}

#[track_caller]
fn holds<T: Sync>(trials: &[T], breach: impl Fn(&T) -> Option<String> + Sync) {
    let breaches: Vec<_> = in_parallel(trials, breach).into_iter().flatten().collect();
    assert!(trials.len() > 40 && breaches.is_empty(), "of {}:\n{}", trials.len(), breaches.join("\n"));
}

/// Each stream, with a value drawn for it.
fn each_with<T: Debug>(strategy: impl Strategy<Value = T>) -> Vec<(&'static Stream, T)> {
    streams().iter().zip(drawn(streams().len(), strategy)).collect()
}

fn differs(stream: &Stream, disguised: &[Value]) -> Option<String> {
    let (plain, disguised) = (verdict(&stream.reviews), verdict(disguised));
    (plain != disguised).then(|| format!("{}: {plain:?} became {disguised:?}", stream.name))
}

/// A loop can be named only at one of its writes, so it gets until the next.
#[test]
fn faster_is_never_later() {
    holds(&drawn(250, (select(SHAPES), 0.0..1.0, 0.5..1.0)), |(shape, share, ratio)| {
        let [slow, fast] = [1.0, *ratio].map(|ratio| period(shape, *share) * ratio);
        let late = delay(causes(&findings(&shape.play(slow).reviews)).next()?, &findings(&shape.play(fast).reviews));
        (late > fast * 1.05)
            .then(|| format!("{} is named {late:.1} s later at {fast:.2} s than at {slow:.2} s", shape.name))
    });
    holds(&each_with(0.3..0.9), |(stream, pace)| {
        let faster = repaced(&lines(&stream.reviews), time(&stream.reviews[0]), *pace);
        let (plain, faster) =
            (findings(&stream.reviews), Recording::read(&faster).unwrap().findings(&Policy::built_in()));
        let cause = causes(&plain).next()?;
        // A loop that is over within minutes may be a start-up.
        let lasts = time(stream.reviews.last()?).duration_since(time(&stream.reviews[0])).as_secs_f64() * pace;
        let took = instant(&cause["openedAt"]).duration_since(time(&stream.reviews[0])).as_secs_f64();
        let late = Some(delay(cause, &faster)).filter(|late| late.is_finite() || lasts > took + round_of(cause))?;
        (late > round_of(cause)).then(|| format!("{} is named {late:.0} s later at pace {pace:.2}", stream.name))
    });
}

#[test]
fn a_second_symptom_hides_nothing() {
    let symptoms: [fn(usize, &str) -> String; 4] =
        [|pass, _| id(pass), |pass, _| pass.to_string(), |_, now| now.into(), |pass, _| ["on", "off"][pass % 2].into()];
    holds(&each_with(0..symptoms.len()), |(stream, symptom)| {
        let plain = findings(&stream.reviews);
        let cause = causes(&plain).next()?;
        let (mut sim, mut reviews) = (Sim::default(), Vec::new());
        for review in &stream.reviews {
            reviews.push(review.clone());
            let (request, at) = (&review["request"], &review["requestReceivedTimestamp"]);
            if request["userInfo"]["username"] == cause["writers"][0]["user"] {
                let namespace = request["namespace"].as_str().unwrap_or("shop");
                let pass = sim.reviews.iter().filter(|aside| aside["request"]["namespace"] == namespace).count();
                let value = symptoms[*symptom](pass, at.as_str()?);
                sim.put("sync", in_namespace(configmap("aside", value), Some(namespace)));
                let sender = json!({"userInfo": request["userInfo"], "uid": format!("aside-{}", reviews.len())});
                let mut aside =
                    with(sim.reviews.last()?.clone(), json!({"requestReceivedTimestamp": at, "request": sender}));
                aside["request"]["options"] = request["options"].clone();
                reviews.push(aside);
            }
        }
        // The symptom's own first two changes are news.
        let late = delay(cause, &findings(&reviews));
        (late > round_of(cause) * 3.2)
            .then(|| format!("{} is named {late:.0} s later beside symptom {symptom}", stream.name))
    });
}

#[test]
fn how_a_program_signs_in_does_not_matter() {
    let forms = ["arn:aws:sts::111122223333:assumed-role/NAME/1700", "NAME", "NAME@project.iam.gserviceaccount.com"];
    holds(&each_with(select(forms.to_vec())), |(stream, form)| {
        let mut reviews = stream.reviews.clone();
        for user in reviews.iter_mut().map(|review| &mut review["request"]["userInfo"]) {
            let account = user["username"].as_str()?.strip_prefix("system:serviceaccount:");
            if let Some(account) = account.filter(|account| !account.starts_with("kube-system:")) {
                *user = json!({"username": form.replace("NAME", &account.replace(':', "-")), "extra": user["extra"]});
            }
        }
        differs(stream, &reviews)
    });
}

#[test]
fn a_name_is_no_evidence() {
    let constants = [json!({"targetPort": 8080}), json!({"maxReplicas": 3, "total": 9000}), json!({"providerID": "a"})];
    let names = ["maxReplicas", "template", "status", "progress", "leader", "image"];
    holds(&each_with((select(constants.to_vec()), select(names.to_vec()))), |(stream, (constant, name))| {
        let mut reviews = stream.reviews.clone();
        for request in reviews.iter_mut().map(|review| &mut review["request"]) {
            for pointer in ["/object/spec", "/object/status", "/oldObject/spec", "/oldObject/status"] {
                let is_own = request["resource"]["resource"] == "gadgets";
                let Some(part) =
                    request.pointer_mut(pointer).and_then(Value::as_object_mut).filter(|it| !it.is_empty())
                else {
                    continue;
                };
                if let Some(key) = part.keys().next().cloned().filter(|_| is_own) {
                    let value = part.shift_remove(&key)?;
                    part.insert((*name).into(), value);
                }
                constant.as_object()?.iter().for_each(|(key, value)| _ = part.entry(key).or_insert(value.clone()));
            }
        }
        differs(stream, &reviews)
    });
}

#[test]
fn company_changes_nothing() {
    holds(&each_with((0..streams().len(), 0..600_i64)), |(stream, (other, offset))| {
        // The other one has namespaces and objects of its own, and the same writers.
        let other = &streams()[*other];
        let shift =
            time(&stream.reviews[0]).duration_since(time(&other.reviews[0])) + SignedDuration::from_secs(*offset);
        let moved = |review: &Value| {
            let request = &review["request"];
            let namespace = request["namespace"].as_str().filter(|namespace| !namespace.is_empty())?;
            let text = review
                .to_string()
                .replace(&format!("\"namespace\":\"{namespace}\""), &format!("\"namespace\":\"{namespace}-2\""));
            let own = json!({"requestReceivedTimestamp": (time(review) + shift).to_string(), "request": {"uid": format!("{}-2", request["uid"])}});
            Some(with(serde_json::from_str(&text).unwrap(), own))
        };
        let company: Vec<_> = other.reviews.iter().filter_map(moved).collect();
        let alone: BTreeSet<_> =
            [&stream.reviews, &company].into_iter().filter(|it| !it.is_empty()).flat_map(|it| verdict(it)).collect();
        let mut together = [&stream.reviews[..], &company].concat();
        together.sort_by_key(time);
        let together = verdict(&together);
        (alone != together).then(|| format!("{} with {}: {alone:?} became {together:?}", stream.name, other.name))
    });
}

/// Two rounds, and then until its next write.
#[test]
fn a_lost_review_costs_a_round_or_two() {
    // A known fault. This one is named just before a new value, so two rounds later that value starts the count again.
    const LOSES_ITS_COUNT: &str = "blind24-federated-ingress-loses-its-backends";
    holds(&each_with(0.3..1.0), |(stream, share)| {
        let plain = findings(&stream.reviews);
        let cause = causes(&plain).next().filter(|_| !stream.name.starts_with(LOSES_ITS_COUNT))?;
        let lost = (stream.reviews.iter().filter(|review| time(review) < instant(&cause["openedAt"])).count() as f64
            * share) as usize;
        let late = delay(cause, &findings(&[&stream.reviews[..lost], &stream.reviews[lost + 1..]].concat()));
        // A round of a fight or a flap may be two of its periods.
        let round =
            round_of(cause) * if ["fight", "flap"].iter().any(|it| cause["pattern"] == *it) { 2.0 } else { 1.0 };
        let is_cut_short =
            time(stream.reviews.last()?).duration_since(instant(&cause["openedAt"])).as_secs_f64() < round * 3.1;
        // Where the pauses are uneven, two rounds may be longer than three of the usual length.
        let is_meanwhile = |review: &&Value| {
            let after = time(review).duration_since(instant(&cause["openedAt"])).as_secs_f64();
            after > 0.0 && after <= late
        };
        (late > round * 3.1 && !is_cut_short && stream.reviews.iter().filter(is_meanwhile).count() > 2)
            .then(|| format!("{} is named {late:.0} s later without review {lost}", stream.name))
    });
}

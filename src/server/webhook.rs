//! `POST /validate`. Whatever goes wrong on this side, the write is allowed.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    time::Duration,
};

use axum::{
    Router,
    body::Body,
    extract::State,
    http::{HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
    routing::{get, post},
};
use bytes::Bytes;
use tokio::sync::Semaphore;

use super::{
    Guard, Role, Routes, answer,
    body::{self, InFlight, Received},
    pages, relay,
};
use crate::{
    json::{Fault, Index},
    source::review::{Review, UidScanner, Unexamined},
    time::Time,
};

/// How long a large review waits for its turn.
const LARGE_QUEUE: Duration = Duration::from_millis(750);

struct Webhook {
    guard: Arc<Guard>,
    in_flight: InFlight,
    /// Large reviews are examined one at a time, off the threads that serve the small ones.
    large_turn: Arc<Semaphore>,
}

enum Outcome {
    Answer(Bytes),
    Unexamined(Unexamined, Option<String>),
    NotAReview(String),
}

pub fn routes(guard: &Arc<Guard>) -> Routes {
    let webhook = Arc::new(Webhook {
        guard: guard.clone(),
        in_flight: InFlight::default(),
        large_turn: Arc::new(Semaphore::new(1)),
    });
    let public = Router::new().route(
        "/validate",
        post(|State(webhook): State<Arc<Webhook>>, body: Body| async move { webhook.respond(body, false).await }),
    );
    let peers = Router::new()
        .route(
            "/validate",
            post(|State(webhook): State<Arc<Webhook>>, body: Body| async move { webhook.respond(body, true).await }),
        )
        .route(relay::REPORT_PATH, get(|State(webhook): State<Arc<Webhook>>| pages::own_report(webhook.guard.clone())));
    Routes::Tls { public: public.with_state(webhook.clone()), peers: peers.with_state(webhook) }
}

impl Webhook {
    async fn respond(&self, body: Body, is_relayed: bool) -> Response {
        let (guard, metrics) = (&self.guard, &self.guard.metrics);
        if is_relayed && !guard.is_leader() {
            return StatusCode::MISDIRECTED_REQUEST.into_response();
        }
        let outcome = match body::receive(body, &self.in_flight).await {
            Received::Whole(bytes, _share) => {
                let now = guard.clock.now();
                let outcome = if !guard.is_leader() {
                    self.relay(bytes).await
                } else if bytes.len() > body::LARGE {
                    self.examine_large(bytes).await
                } else {
                    contained(&bytes, || examine(guard, &bytes, now))
                };
                if !is_relayed {
                    metrics.latency.observe((guard.clock.now() - now).as_seconds_f64());
                }
                outcome
            }
            Received::Discarded(reason, uid) => Outcome::Unexamined(reason, uid),
            Received::Broken => Outcome::NotAReview("it did not arrive whole within 10 s".into()),
        };
        let problem = match outcome {
            Outcome::Answer(answer) => return json(answer),
            Outcome::Unexamined(reason, Some(uid)) => {
                metrics.unexamined.with_label_values(&[reason.as_str()]).inc();
                return json(answer::allow(&uid).into());
            }
            Outcome::Unexamined(_, None) => "it has no request.uid".into(),
            Outcome::NotAReview(problem) => problem,
        };
        metrics.bad_requests.inc();
        (StatusCode::BAD_REQUEST, format!("the body is not an AdmissionReview: {problem}\n")).into_response()
    }

    async fn relay(&self, bytes: Bytes) -> Outcome {
        let role = self.guard.role.load_full();
        let Role::Follower(Some(leader)) = &*role else { return unexamined(Unexamined::NoLeader, &bytes) };
        match self.guard.relay.review(&self.guard, leader, bytes.clone()).await {
            Some((StatusCode::OK, answer)) => {
                self.guard.metrics.relayed.inc();
                Outcome::Answer(answer)
            }
            Some((StatusCode::BAD_REQUEST, _)) => Outcome::NotAReview("the leader could not read it".into()),
            _ => unexamined(Unexamined::NoLeader, &bytes),
        }
    }

    async fn examine_large(&self, bytes: Bytes) -> Outcome {
        let Ok(Ok(turn)) = tokio::time::timeout(LARGE_QUEUE, self.large_turn.clone().acquire_owned()).await else {
            return unexamined(Unexamined::Overload, &bytes);
        };
        let guard = self.guard.clone();
        let examined = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            contained(&bytes, || examine(&guard, &bytes, guard.clock.now()))
        });
        examined.await.unwrap_or(Outcome::Unexamined(Unexamined::Panic, None))
    }
}

fn examine(guard: &Guard, bytes: &Bytes, now: Time) -> Outcome {
    let text = std::str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Into::into);
    let index = match Index::of(&text) {
        Ok(index) => index,
        Err(Fault::TooManyValues) => return unexamined(Unexamined::TooLarge, bytes),
        Err(fault) => return Outcome::NotAReview(fault.to_string()),
    };
    let Some(review) = Review::of(index.root(&text)) else {
        return Outcome::NotAReview("it has another kind, or no request.uid".into());
    };
    let write = match if index.too_deep() { Err(Unexamined::TooDeep) } else { review.write() } {
        Ok(write) => write,
        Err(reason) => return Outcome::Unexamined(reason, Some(review.uid.into())),
    };
    let verdict = guard.observe(&write, now);
    guard.metrics.count_review(verdict.decision());
    // What the engine passes over includes token reviews, which must not reach a disk.
    if let Some((recorder, writer)) = guard.recorder.as_ref().zip(verdict.writer.clone()) {
        recorder.record(now, bytes, writer, guard.policy.load_full());
    }
    Outcome::Answer(
        verdict.flag.map_or_else(|| answer::allow(review.uid), |flag| answer::flagged(review.uid, &flag)).into(),
    )
}

fn contained(bytes: &[u8], examine: impl FnOnce() -> Outcome) -> Outcome {
    catch_unwind(AssertUnwindSafe(examine)).unwrap_or_else(|_| unexamined(Unexamined::Panic, bytes))
}

fn unexamined(reason: Unexamined, bytes: &[u8]) -> Outcome {
    let mut scanner = UidScanner::default();
    scanner.feed(bytes);
    Outcome::Unexamined(reason, scanner.uid)
}

pub(super) fn json(body: Bytes) -> Response {
    let mut response = Response::new(body.into());
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        engine::{Engine, Settings},
        server::Tls,
    };

    #[test]
    fn a_panic_under_the_engine_s_lock_allows_that_review_and_spares_the_next() {
        let (guard, _) = Guard::new(Engine::new(Settings::default()), Tls::new(false), Role::Leader, None);
        let review =
            Bytes::from(r#"{"request":{"uid":"u1","operation":"DELETE","name":"a","resource":{"resource":"pods"}}}"#);
        let outcome = contained(&review, || {
            let _engine = guard.engine.lock();
            panic!("a bug")
        });
        assert!(matches!(outcome, Outcome::Unexamined(Unexamined::Panic, Some(uid)) if uid == "u1"));
        assert!(matches!(examine(&guard, &review, Time(0)), Outcome::Answer(answer) if answer == answer::allow("u1")));
    }
}

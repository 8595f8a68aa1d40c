//! Writes the AdmissionReview that answers one.

use axum::{
    body::Body,
    http::{HeaderValue, header},
    response::Response,
};
use serde_json::json;

use crate::{finding::Flag, policy::Action, product::PROBE_ANSWER, throttle::Decision, time::Span};

/// `uid` is JSON text without its quotes.
pub fn allow(uid: &str) -> String {
    envelope(uid, r#""allowed":true"#, "")
}

pub fn probed(uid: &str) -> String {
    envelope(uid, &format!(r#""allowed":true,"warnings":["{PROBE_ANSWER}"]"#), "")
}

pub fn flagged(uid: &str, flag: &Flag) -> String {
    if flag.action == Action::Log {
        return allow(uid);
    }
    // The three values are made of safe characters, but an id may have been read back from the cluster.
    let annotations = format!(
        r#","auditAnnotations":{{"pattern":"{}","finding":{},"decision":"{}"}}"#,
        flag.pattern,
        json!(flag.finding),
        flag.decision
    );
    let outcome = match &flag.message {
        // 409 and 422 would make `kubectl apply --force` delete the object.
        message if flag.decision == Decision::Rejected => {
            let mut status = json!({"status": "Failure", "code": 429, "reason": "TooManyRequests", "message": message});
            if let Some(wait) = flag.retry_after {
                status["details"] =
                    json!({"retryAfterSeconds": wait.min(Span::hours(24)).as_seconds_f64().ceil() as u32});
            }
            format!(r#""allowed":false,"status":{status}"#)
        }
        Some(warning) => format!(r#""allowed":true,"warnings":{}"#, json!([warning])),
        None => r#""allowed":true"#.into(),
    };
    envelope(uid, &outcome, &annotations)
}

pub fn json_response(body: impl Into<Body>) -> Response {
    let mut response = Response::new(body.into());
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}

fn envelope(uid: &str, outcome: &str, annotations: &str) -> String {
    [
        r#"{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","response":{"uid":""#,
        uid,
        r#"","#,
        outcome,
        annotations,
        "}}",
    ]
    .concat()
}

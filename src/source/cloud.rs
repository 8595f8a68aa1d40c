//! Unwraps the audit exports of EKS, AKS and GKE, and of log shippers, into native events.

use std::fmt::Write;

use serde_json::json;

use crate::json::{Document, Value};

/// Where an unwrapped event keeps the name of its cluster, if its export gives one.
pub const CLUSTER_KEY: &str = "churnguard.io/cluster";

/// The keys under which exports list their entries.
pub const LISTS: [&str; 6] = ["items", "events", "logEvents", "records", "entries", "results"];

/// Where exports keep the native event, as an object or as a string.
const HOLDERS: [&[&str]; 7] =
    [&["message"], &["@message"], &["properties", "log"], &["log"], &["log_s"], &["jsonPayload"], &["value"]];

/// One layer less. `None` if `entry` is no known wrapping.
pub fn unwrapped(entry: Value<'_>) -> Option<Document> {
    if let Some(payload) = entry.get("protoPayload") {
        return from_gke(entry, payload);
    }
    if entry.get("Verb").is_some() && entry.get("ObjectRef").or(entry.get("AuditId")).is_some() {
        return from_log_analytics(entry);
    }
    HOLDERS
        .iter()
        .find_map(|keys| embedded(entry.at(keys)?))
        .or_else(|| embedded(entry.get("properties").filter(|properties| !properties.is_object())?))
}

fn embedded(holder: Value<'_>) -> Option<Document> {
    let text = holder.as_str().unwrap_or(holder.raw().into());
    text.trim_start().starts_with('{').then(|| Document::parse(text.into_owned()).ok())?
}

fn from_log_analytics(row: Value<'_>) -> Option<Document> {
    let strings = [
        ("AuditId", "auditID"),
        ("_ResourceId", CLUSTER_KEY),
        ("Stage", "stage"),
        ("Verb", "verb"),
        ("RequestUri", "requestURI"),
        ("UserAgent", "userAgent"),
        ("StageReceivedTime", "stageTimestamp"),
        ("RequestReceivedTime", "requestReceivedTimestamp"),
        ("TimeGenerated", "timestamp"),
    ];
    let objects = [
        ("User", "user"),
        ("ImpersonatedUser", "impersonatedUser"),
        ("ObjectRef", "objectRef"),
        ("ResponseStatus", "responseStatus"),
        ("RequestObject", "requestObject"),
        ("ResponseObject", "responseObject"),
    ];
    let head = strings.iter().filter_map(|(column, key)| Some((*key, row.get(column)?.as_str()?))).collect();
    // A body that was too big is the string `skipped-too-big-size-object`, and so counts as missing.
    let bodies: Vec<_> = objects.iter().filter_map(|(column, key)| Some((*key, embedded(row.get(column)?)?))).collect();
    joined(head, bodies.iter().map(|(key, body)| (*key, body.root())))
}

fn from_gke(entry: Value<'_>, payload: Value<'_>) -> Option<Document> {
    let (method, resource_name) = (payload.string("methodName"), payload.string("resourceName"));
    let verb = method.rsplit('.').next().unwrap_or_default();
    let parts: Vec<&str> = resource_name.split('/').collect();
    let part = |parts: &[&str], position: usize| parts.get(position).copied().unwrap_or_default().to_owned();
    let (namespace, rest) = match parts.get(2..).unwrap_or_default() {
        ["namespaces", namespace, rest @ ..] if !matches!(rest, [] | ["status" | "finalize"]) => (*namespace, rest),
        rest => ("", rest),
    };
    // These are gRPC's codes.
    let (code, reason) = match payload.at(&["status", "code"]).and_then(Value::as_i64).unwrap_or(0) {
        0 => (200, ""),
        6 => (409, "AlreadyExists"),
        10 if verb == "create" => (409, "AlreadyExists"),
        10 => (409, "Conflict"),
        _ => (500, ""),
    };
    let is_kubernetes = matches!(&*payload.string("serviceName"), "k8s.io" | "");
    let is_unfinished = entry
        .get("operation")
        .is_some_and(|operation| operation.get("first").is_some() && operation.get("last").is_none());
    let is_dry = payload.at(&["request", "dryRun"]).or(entry.at(&["labels", "command.gke.io/dryRun"])).is_some();
    let group = Some(part(&parts, 0)).filter(|group| group != "core");
    let head = json!({
        "auditID": entry.string("insertId"),
        "stage": if is_kubernetes && !is_unfinished { "ResponseComplete" } else { "RequestReceived" },
        "verb": verb,
        CLUSTER_KEY: entry.string_at(&["resource", "labels", "cluster_name"]),
        "requestURI": if is_dry { "?dryRun=All" } else { "" },
        "stageTimestamp": entry.string("timestamp"),
        "user": {"username": payload.string_at(&["authenticationInfo", "principalEmail"])},
        "userAgent": payload.string_at(&["requestMetadata", "callerSuppliedUserAgent"]),
        "objectRef": {"apiGroup": group, "apiVersion": part(&parts, 1), "namespace": namespace, "resource": part(rest, 0), "name": part(rest, 1), "subresource": part(rest, 2)},
        "responseStatus": {"code": code, "reason": reason},
    });
    joined(head, payload.get("response").map(|response| ("responseObject", response)).into_iter())
}

/// Adds bodies as they are written: they may be too deep for serde_json.
fn joined<'a>(head: serde_json::Value, bodies: impl Iterator<Item = (&'a str, Value<'a>)>) -> Option<Document> {
    let mut text = head.to_string();
    text.pop();
    for (key, body) in bodies {
        _ = write!(text, ",\"{key}\":{}", body.raw());
    }
    Document::parse(text + "}").ok()
}

//! The plain HTTP routes: probes, metrics, the findings API and the page.

use std::{net::IpAddr, sync::Arc};

use axum::{
    Router,
    extract::{Request, State},
    http::{HeaderValue, StatusCode, Uri, header, uri::Authority},
    middleware::{Next, from_fn},
    response::{Html, IntoResponse, Response},
    routing::get,
};

use super::{Guard, Role, Routes, relay::REPORT_PATH, webhook::json};
use crate::report::{Report, html};

pub fn probes(guard: &Arc<Guard>) -> Routes {
    let ready = |State(guard): State<Arc<Guard>>| async move {
        guard.unreadiness().map_or((StatusCode::OK, "ok"), |why| (StatusCode::SERVICE_UNAVAILABLE, why))
    };
    let metrics = |State(guard): State<Arc<Guard>>| async move {
        ([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], guard.render_metrics())
    };
    Routes::Plain(
        Router::new()
            .route("/healthz", get(|| async { "ok" }))
            .route("/readyz", get(ready))
            .route("/metrics", get(metrics))
            .with_state(guard.clone()),
    )
}

pub fn ui(guard: &Arc<Guard>, hosts: Vec<String>) -> Routes {
    let hosts: Arc<[String]> = hosts.into();
    let router = Router::new().route("/", get(page)).route(REPORT_PATH, get(findings));
    Routes::Plain(
        router.layer(from_fn(move |request, next| check_host(hosts.clone(), request, next))).with_state(guard.clone()),
    )
}

/// Another site can point a name of its own at 127.0.0.1 and read the page. It cannot do that with an address.
async fn check_host(hosts: Arc<[String]>, request: Request, next: Next) -> Response {
    let stated = request.headers().get(header::HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    let host = stated.as_ref().or(request.uri().authority()).map_or("", Authority::host);
    let is_known = host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
        || hosts.iter().map(String::as_str).chain(["localhost"]).any(|known| known.eq_ignore_ascii_case(host));
    let mut response = if is_known {
        next.run(request).await
    } else {
        (StatusCode::FORBIDDEN, "this host name is not allowed; use localhost, or add it with --ui-host\n")
            .into_response()
    };
    for (name, value) in [
        (header::CACHE_CONTROL, "no-store"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::X_FRAME_OPTIONS, "DENY"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

pub(super) async fn own_report(guard: Arc<Guard>) -> Response {
    if !guard.is_leader() {
        return StatusCode::MISDIRECTED_REQUEST.into_response();
    }
    rendered(move || json(serde_json::to_vec(&guard.report()).unwrap_or_default().into())).await
}

async fn findings(State(guard): State<Arc<Guard>>) -> Response {
    if guard.is_leader() {
        return own_report(guard).await;
    }
    leader_report(&guard).await.map_or_else(no_leader, json)
}

async fn page(State(guard): State<Arc<Guard>>, uri: Uri) -> Response {
    let opened: Vec<String> =
        form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes()).map(|(_, id)| id.into_owned()).collect();
    let relayed = if guard.is_leader() { None } else { Some(leader_report(&guard).await) };
    rendered(move || {
        let report = match relayed {
            None => Some(guard.report()),
            Some(relayed) => relayed.and_then(|bytes| serde_json::from_slice::<Report>(&bytes).ok()),
        };
        report.map_or_else(no_leader, |report| Html(html::page(&report, Some(&opened))).into_response())
    })
    .await
}

async fn leader_report(guard: &Guard) -> Option<bytes::Bytes> {
    let Role::Follower(Some(leader)) = &*guard.role.load_full() else { return None };
    guard.relay.report(guard, leader).await
}

fn no_leader() -> Response {
    (StatusCode::SERVICE_UNAVAILABLE, [("refresh", "3")], "no leader is answering; this replica's log says why\n")
        .into_response()
}

/// A thousand findings take milliseconds, which the threads that answer reviews should not spend.
async fn rendered(render: impl FnOnce() -> Response + Send + 'static) -> Response {
    tokio::task::spawn_blocking(render).await.unwrap_or_else(|_| StatusCode::INTERNAL_SERVER_ERROR.into_response())
}

//! The client, with a bound on every call and errors worded for the operator.

use std::{fmt::Debug, path::Path, time::Duration};

use futures::StreamExt;
use kube::{
    Api, Client, Config, Resource,
    api::{ApiResource, GroupVersionKind, PatchParams, PostParams},
    config::{KubeConfigOptions, Kubeconfig},
    runtime::watcher,
};
use serde::de::DeserializeOwned;

use super::Cluster;
use crate::{NAME, text::shortened};

const CALL_TIMEOUT: Duration = Duration::from_secs(5);
pub const RETRY: Duration = Duration::from_secs(1);
/// A watch is renewed this often, which bounds how long a dead connection goes unnoticed.
pub const WATCH_SECONDS: u32 = 60;

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    /// The API server's own words name the user, the verb and the resource.
    #[error("{}{}", shortened(.1, 400), if *.0 == 403 { "; grant that in RBAC" } else { "" })]
    Status(u16, String),
    #[error("the API server is unreachable: {0}")]
    Unreachable(String),
}

impl Failure {
    pub fn is(&self, code: u16) -> bool {
        matches!(self, Self::Status(own, _) if *own == code)
    }

    /// Nothing can be created in a namespace that is gone or going, and that is no fault.
    pub fn is_namespace_gone(&self) -> bool {
        matches!(self, Self::Status(403 | 404, message) if message.contains("being terminated") || message.starts_with("namespaces \""))
    }
}

impl From<kube::Error> for Failure {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self::Status(status.code, status.message),
            other => Self::Unreachable(anyhow::Error::from(other).root_cause().to_string()),
        }
    }
}

impl From<watcher::Error> for Failure {
    fn from(error: watcher::Error) -> Self {
        match error {
            watcher::Error::InitialListFailed(error)
            | watcher::Error::WatchStartFailed(error)
            | watcher::Error::WatchFailed(error) => error.into(),
            watcher::Error::WatchError(status) => Self::Status(status.code, status.message),
            other => Self::Unreachable(other.to_string()),
        }
    }
}

/// The cluster that `serve` was pointed at: through `kubeconfig`, or the pod's own. Never one that it happens to find.
pub async fn connect(kubeconfig: Option<&Path>) -> Result<Option<Client>, String> {
    let config = match kubeconfig {
        Some(path) => {
            let problem = |error| format!("cannot use --kubeconfig {}: {error}", path.display());
            Config::from_custom_kubeconfig(Kubeconfig::read_from(path).map_err(problem)?, &KubeConfigOptions::default())
                .await
                .map_err(problem)?
        }
        None if std::env::var_os("KUBERNETES_SERVICE_HOST").is_none() => return Ok(None),
        None => Config::incluster().map_err(|error| {
            format!("cannot use the pod's service account: {error}; mount its token, or give --kubeconfig")
        })?,
    };
    client(config).map(Some)
}

pub fn client(mut config: Config) -> Result<Client, String> {
    config.default_retry = false;
    config.connect_timeout = Some(CALL_TIMEOUT);
    config.read_timeout = Some(Duration::from_secs(u64::from(WATCH_SECONDS) + 10));
    config.headers.push((
        axum::http::header::USER_AGENT,
        axum::http::HeaderValue::from_static(concat!("churnguard/", env!("CARGO_PKG_VERSION"))),
    ));
    Client::try_from(config).map_err(|error| format!("cannot set up the connection to the cluster: {error}"))
}

pub async fn bounded<T>(call: impl Future<Output = kube::Result<T>>) -> Result<T, Failure> {
    Ok(tokio::time::timeout(CALL_TIMEOUT, call)
        .await
        .map_err(|_| Failure::Unreachable(format!("no answer within {CALL_TIMEOUT:?}")))??)
}

pub fn post() -> PostParams {
    PostParams { field_manager: Some(NAME.into()), ..PostParams::default() }
}

pub fn patch() -> PatchParams {
    PatchParams::apply(NAME)
}

pub fn resource(group: &str, version: &str, kind: &str, plural: &str) -> ApiResource {
    ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(group, version, kind), plural)
}

impl Cluster {
    /// Lists and watches for ever, and reports its health as `task`.
    pub(super) async fn follow<K>(
        &self,
        task: &'static str,
        api: Api<K>,
        fields: &str,
        mut handle: impl FnMut(watcher::Event<K>),
    ) where
        K: Resource + Clone + DeserializeOwned + Debug + Send + 'static,
    {
        loop {
            let mut events =
                watcher(api.clone(), watcher::Config::default().fields(fields).timeout(WATCH_SECONDS)).boxed();
            // Starting over after any error lists again, which shows at once that the task has recovered.
            while let Some(event) = events.next().await {
                match event.map_err(Failure::from) {
                    Ok(event) => {
                        if matches!(event, watcher::Event::InitDone) {
                            self.guard.set_health(task, Ok(()));
                        }
                        handle(event);
                    }
                    Err(expired) if expired.is(410) => break,
                    Err(failure) => {
                        self.guard.set_health(task, Err(failure.to_string()));
                        if failure.is(403) {
                            tokio::time::sleep(4 * RETRY).await;
                        }
                        break;
                    }
                }
            }
            tokio::time::sleep(RETRY).await;
        }
    }
}

//! Everything that talks to the API server. None of it is on a review's path.

mod api;
mod authority;
mod certificates;
mod coverage;
mod effects;
mod findings;
mod lease;
mod policy;
pub mod reader;
mod watches;

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

pub use certificates::SelfManaged;
pub use findings::Caps;
use k8s_openapi::api::authentication::v1::SelfSubjectReview;
use kube::{Api, Client, api::PostParams};
use tokio::{
    sync::{Mutex, mpsc, oneshot},
    task::JoinSet,
};
use tokio_util::sync::CancellationToken;

pub use self::api::connect;
use crate::server::{Effect, Guard, Role};

/// How long a new leader waits for the stored findings before it starts examining reviews.
const RESTORE_WAIT: Duration = Duration::from_secs(2);
const LAST_WRITES: Duration = Duration::from_secs(1);

pub struct Settings {
    pub namespace: String,
    /// Of the Service, the Lease and the webhook configuration.
    pub name: String,
    /// A namespace and a name.
    pub policy: Option<(String, String)>,
    pub certificates: Option<SelfManaged>,
    /// Where other replicas reach this one. Set only with leader election.
    pub advertise: Option<String>,
    pub watches_events: bool,
    pub caps: Caps,
}

struct Cluster {
    client: Client,
    guard: Arc<Guard>,
    settings: Settings,
    effects: Mutex<mpsc::Receiver<Effect>>,
}

/// Starts every task. The future ends after `stop`, once the findings are stored and the Lease is free.
pub fn run(
    client: Client,
    guard: Arc<Guard>,
    settings: Settings,
    effects: mpsc::Receiver<Effect>,
    stop: CancellationToken,
) -> impl Future<Output = ()> {
    guard.starting.store(1 + usize::from(settings.policy.is_some()), Relaxed);
    let cluster = Arc::new(Cluster { client, guard, settings, effects: Mutex::new(effects) });
    tokio::spawn(cluster.clone().learn_own_user());
    tokio::spawn(cluster.clone().follow_policy());
    tokio::spawn(cluster.clone().keep_certificates());
    async move {
        match cluster.settings.advertise.clone() {
            Some(address) => cluster.elect(&address, &stop).await,
            None => cluster.lead(&stop, || cluster.started()).await,
        }
    }
}

impl Cluster {
    /// Does what only one replica may, until `stop`. Dropping the future ends it all at once.
    async fn lead(self: &Arc<Self>, stop: &CancellationToken, has_begun: impl FnOnce()) {
        let (mut tasks, mut store, (restored, was_restored)) = (JoinSet::new(), JoinSet::new(), oneshot::channel());
        store.spawn(self.clone().store_findings(restored, stop.clone()));
        _ = tokio::time::timeout(RESTORE_WAIT, was_restored).await;
        self.guard.role.store(Arc::new(Role::Leader));
        tasks.spawn(self.clone().apply_effects());
        tasks.spawn(
            self.clone().watch_webhook_configurations("ValidatingWebhookConfiguration", "watch-validating-webhooks"),
        );
        tasks.spawn(
            self.clone().watch_webhook_configurations("MutatingWebhookConfiguration", "watch-mutating-webhooks"),
        );
        tasks.spawn(self.clone().watch_terminating_namespaces());
        tasks.spawn(self.clone().fetch_definitions());
        tasks.spawn(self.clone().survey_coverage());
        if self.settings.watches_events {
            tasks.spawn(self.clone().watch_events());
        }
        has_begun();
        stop.cancelled().await;
        _ = tokio::time::timeout(LAST_WRITES, store.join_next()).await;
    }

    fn started(&self) {
        self.guard.starting.fetch_sub(1, Relaxed);
    }

    /// So that churnguard never refuses its own writes, whatever account it runs under.
    async fn learn_own_user(self: Arc<Self>) {
        let reviews = Api::<SelfSubjectReview>::all(self.client.clone());
        loop {
            if let Ok(review) =
                api::bounded(reviews.create(&PostParams::default(), &SelfSubjectReview::default())).await
            {
                self.guard.engine.lock().identity_mut().user =
                    review.status.and_then(|status| status.user_info?.username).unwrap_or_default();
                return;
            }
            tokio::time::sleep(Duration::from_secs(30)).await;
        }
    }
}

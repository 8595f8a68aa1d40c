//! Keeps churnguard's own certificates in its Secret, and their CA in the webhook configuration.
//!
//! Every replica does this. Each write names the version that it read, so replicas that start together agree on one.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use k8s_openapi::{
    ByteString,
    api::{admissionregistration::v1::ValidatingWebhookConfiguration, core::v1::Secret},
    jiff::Timestamp,
};
use kube::{Api, api::Patch};
use serde_json::json;

use super::{
    api::{self, Failure, bounded},
    authority::{self, BUNDLE, CERTIFICATE, Data, KEY, Plan},
    context::{Cluster, SelfManaged},
};
use crate::{
    server::{Pem, TlsError, TlsFiles},
    time::Span,
};

const LONGEST_POLL: Span = Span::seconds(10);
/// A bundle counts as known to every API server after this many polls.
const POLLS_TO_SETTLE: u32 = 6;

#[derive(Debug, thiserror::Error)]
enum SecretError {
    #[error(transparent)]
    Read(#[from] Failure),
    #[error("cannot make a certificate: {0}")]
    Make(#[from] rcgen::Error),
    #[error("cannot write the Secret {secret}: {failure}")]
    Write { secret: String, failure: Failure },
    #[error(transparent)]
    Install(#[from] TlsError),
}

#[derive(Default)]
struct Held {
    data: Data,
    /// Since when the webhook configuration has had this bundle.
    published: Option<(String, Instant)>,
}

impl Cluster {
    pub(super) async fn keep_certificates(self: Arc<Self>) {
        let Some(settings) = &self.settings.certificates else { return };
        let (mut held, poll) = (Held::default(), (settings.lifetime / 24).min(LONGEST_POLL).duration());
        loop {
            // Read before the Secret, so that a bundle is never published over a newer one.
            let configuration = bounded(self.webhook_configurations().get(&self.settings.name)).await;
            let secret = self.sync_secret(settings, &mut held, poll * POLLS_TO_SETTLE).await;
            let is_current = matches!(secret, Ok(true));
            self.guard.set_health("certificate", secret.map(drop));
            if is_current {
                let published = async { self.publish_bundle(configuration?, &mut held).await }.await;
                self.guard.set_health(
                    "publish-ca-bundle",
                    published.or_else(|failure| if failure.is(409) { Ok(()) } else { Err(failure) }),
                );
            }
            tokio::time::sleep(if is_current && held.published.is_some() { poll } else { poll.min(api::RETRY) }).await;
        }
    }

    pub(super) fn webhook_configurations(&self) -> Api<ValidatingWebhookConfiguration> {
        Api::all(self.client.clone())
    }

    /// False if another replica wrote first.
    async fn sync_secret(
        &self,
        settings: &SelfManaged,
        held: &mut Held,
        settling: Duration,
    ) -> Result<bool, SecretError> {
        let (service, namespace) = (&self.settings.name, &self.settings.namespace);
        let secrets = Api::<Secret>::namespaced(self.client.clone(), namespace);
        let mut secret = bounded(secrets.get_opt(&settings.secret)).await?.unwrap_or_default();
        let stored: Data = secret
            .data
            .take()
            .into_iter()
            .flatten()
            .map(|(key, value)| (key, String::from_utf8_lossy(&value.0).into_owned()))
            .collect();
        // A Secret that a sync has emptied gets back what the API server already trusts.
        let known = if stored.contains_key(BUNDLE) { &stored } else { &held.data };
        let names = [
            format!("{service}.{namespace}.svc"),
            format!("{service}.{namespace}.svc.cluster.local"),
            "localhost".into(),
            "127.0.0.1".into(),
        ];
        let is_bundle_settled = held
            .published
            .as_ref()
            .is_some_and(|(bundle, since)| known.get(BUNDLE) == Some(bundle) && since.elapsed() >= settling);
        let plan = Plan { names: &names, lifetime: settings.lifetime, now: Timestamp::now().into(), is_bundle_settled };
        let data = authority::advance(known, &plan)?;
        if data != stored {
            secret.data =
                Some(data.iter().map(|(key, value)| (key.clone(), ByteString(value.clone().into_bytes()))).collect());
            let written = match secret.metadata.name.replace(settings.secret.clone()) {
                Some(_) => bounded(secrets.replace(&settings.secret, &api::post(), &secret)).await,
                None => match bounded(secrets.create(&api::post(), &secret)).await {
                    // RBAC can limit a creation to one name only if it is an apply. The next round fills it in.
                    Err(denied) if denied.is(403) => {
                        let empty = Patch::Apply(
                            json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": settings.secret}}),
                        );
                        match bounded(secrets.patch(&settings.secret, &api::patch(), &empty)).await {
                            Ok(_) => return Ok(false),
                            failure => failure,
                        }
                    }
                    created => created,
                },
            };
            match written {
                Err(failure) if failure.is(409) => return Ok(false),
                Err(failure) => {
                    return Err(SecretError::Write { secret: format!("{namespace}/{}", settings.secret), failure });
                }
                Ok(_) => {}
            }
        }
        let part = |key: &str| data.get(key).cloned().unwrap_or_default().into_bytes();
        self.guard.tls.install(Pem {
            certificate: part(CERTIFICATE),
            key: part(KEY),
            issuers: part(BUNDLE),
            client_ca: TlsFiles::read_client_ca(settings.client_ca.as_ref())?,
        })?;
        held.data = data;
        Ok(true)
    }

    /// Cloud providers edit webhook configurations too. Writing only `caBundle`, and only when it differs, starts no fight.
    async fn publish_bundle(
        &self,
        configuration: ValidatingWebhookConfiguration,
        held: &mut Held,
    ) -> Result<(), Failure> {
        let text = held.data.get(BUNDLE).cloned().unwrap_or_default();
        let bundle = ByteString(text.clone().into_bytes());
        let stale = configuration
            .webhooks
            .iter()
            .flatten()
            .filter(|webhook| webhook.client_config.ca_bundle.as_ref() != Some(&bundle));
        let stale: Vec<_> =
            stale.map(|webhook| json!({"name": webhook.name, "clientConfig": {"caBundle": bundle}})).collect();
        held.published.take_if(|(published, _)| *published != text || !stale.is_empty());
        if !stale.is_empty() {
            let patch = Patch::Strategic(
                json!({"metadata": {"resourceVersion": configuration.metadata.resource_version}, "webhooks": stale}),
            );
            bounded(self.webhook_configurations().patch(&self.settings.name, &api::patch(), &patch)).await?;
            tracing::info!("caBundle published");
        }
        held.published.get_or_insert_with(|| (text, Instant::now()));
        Ok(())
    }
}
